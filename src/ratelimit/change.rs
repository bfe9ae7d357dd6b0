//! Changes to a limiter that exists.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::{
    config::Role,
    model::{Result, Target, input},
    service::{Call, Done, Operation},
    store::{Script, keys::Family, script},
};

static DELETE: Script = script!("ratelimit/delete", Write).sharing(super::shared_keys);

input! {
    pub struct Delete {
        target: Target,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: bool,
    #[serde(flatten)]
    target: Target,
    replayed: bool,
}

impl Operation for Delete {
    const NAME: &str = "ratelimit/delete";
    const ABOUT: &str = "Delete a limiter, so that the next call starts afresh";
    const ROLE: Role = Role::Runner;
    type Reply = Deleted;

    async fn run(self, call: &Call) -> Result<Deleted> {
        let key = Family::Ratelimit.key(&call.tenant, &self.target);
        let arguments = json!({"record": call.record(&key)});
        let Done { done, replayed } = call.script(&DELETE, vec![key], arguments).await?;
        Ok(Deleted { deleted: done, target: self.target, replayed })
    }
}
