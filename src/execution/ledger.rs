//! Calls the scripts that change executions, and sees to what they leave for the replica.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::audit::Event;
use crate::{
    model::{Code, Error, Result, Tenant, sha1_hex},
    service::Service,
    store::{Script, keys, script},
};

static DISCARD: Script = script!("execution/discard", Chore).sharing(keys::ledger);

/// How the ledger's sets name an activity.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Reference {
    pub action: String,
    pub execution_id: String,
    pub activity_id: String,
}

impl TryFrom<String> for Reference {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts: Vec<_> = text.split('\t').map(str::to_owned).collect();
        let [action, execution_id, activity_id] = parts.try_into().map_err(|_| "no activity's reference")?;
        Ok(Self { action, execution_id, activity_id })
    }
}

/// The signal that wakes an activity's held caller.
pub fn topic(tenant: &Tenant, execution_id: &str, activity_id: &str) -> String {
    sha1_hex(&format!("{tenant}\t{execution_id}\t{activity_id}"))
}

#[derive(Deserialize)]
struct Written<T> {
    result: Option<T>,
    /// Of a call that made some room, but not enough.
    refusal: Option<(Code, String)>,
    events: Vec<Event>,
    evicted: Vec<String>,
}

/// Runs a script that is built on `ledger.each`. It is a task of its own, so that its audit lines are
/// printed even if the caller has hung up.
pub async fn write<T: DeserializeOwned + Send + 'static>(
    service: &Arc<Service>,
    script: &'static Script,
    tenant: &Tenant,
    keys: Vec<String>,
    arguments: Value,
) -> Result<T> {
    let (tasks, service, tenant) = (&service.tasks, service.clone(), tenant.clone());
    let task = tasks.spawn(async move {
        let Written { result, refusal, events, evicted } =
            service.store.call(script, &tenant, keys, arguments).await?;
        events.iter().for_each(|event| event.publish(&service));
        // One that is missed here still has its expiry.
        let discard = |id: &String| {
            service.store.call::<()>(
                &DISCARD,
                &tenant,
                vec![keys::execution(&tenant, id)],
                json!({"execution_id": id}),
            )
        };
        join_all(evicted.iter().map(discard)).await;
        match (result, refusal) {
            (_, Some((code, detail))) => Err(Error::new(code, detail)),
            (Some(result), _) => Ok(result),
            (None, None) => T::deserialize(Value::Null).map_err(Error::unavailable),
        }
    });
    task.await.map_err(Error::unavailable)?
}
