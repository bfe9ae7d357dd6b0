//! The volume limits that the operator gives actions.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    config::{Config, Role},
    error::Result,
    input::input,
    model::Rate,
    service::{Call, Operation},
    store::{Script, keys, script},
};

static THROTTLES: Script = script!("execution/throttles", Read).sharing(keys::for_executions);

/// What a script needs for one attempt at an action. Times are microseconds.
#[derive(Serialize)]
pub struct Throttle<'a> {
    rate: Option<&'a Rate>,
    /// Random, so that activities which were throttled together do not come back together.
    retry_in: u64,
    timeout: u64,
}

impl<'a> Throttle<'a> {
    pub fn of(config: &'a Config, action: &str) -> Self {
        let throttle = &config.throttle;
        Self {
            rate: throttle.limit(action),
            retry_in: rand::random_range(throttle.retry_min.get()..=throttle.retry_max.get()).as_micros()
                as u64,
            timeout: throttle.timeout.get().as_micros() as u64,
        }
    }
}

input! {
    pub struct ListThrottles {}
}

#[derive(Serialize, JsonSchema)]
pub struct Throttles {
    actions: Vec<Throttled>,
}

#[derive(Serialize, JsonSchema)]
struct Throttled {
    action: String,
    /// Null for an action without a limit, which only its target holds back.
    rate_limit: Option<String>,
    #[serde(flatten)]
    load: Load,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Load {
    /// Starts within the rolling window.
    used: u64,
    /// Activities that are throttled now.
    throttled: u64,
    /// Throttled without a break for 15 minutes.
    sustained: bool,
}

impl Operation for ListThrottles {
    const NAME: &str = "throttle/list";
    const ABOUT: &str = "List the actions that have a volume limit, and how hard each is throttled";
    const ROLE: Role = Role::Viewer;
    type Reply = Throttles;

    async fn run(self, call: &Call) -> Result<Throttles> {
        let config = &call.service.config;
        let configured = config.actions.keys().map(|name| name.as_ref().as_str());
        let names: BTreeSet<&str> =
            config.throttle.limits.keys().map(String::as_str).chain(configured).collect();
        let mut actions = try_join_all(names.into_iter().map(|action| read(call, action))).await?;
        actions.retain(|action| action.rate_limit.is_some() || action.load.throttled > 0);
        Ok(Throttles { actions })
    }
}

async fn read(call: &Call, action: &str) -> Result<Throttled> {
    let rate = call.service.config.throttle.limit(action);
    let window = keys::throttle(&call.tenant, action);
    let load = call.script(&THROTTLES, vec![window], json!({"action": action, "rate": rate})).await?;
    Ok(Throttled { action: action.to_owned(), rate_limit: rate.map(|rate| rate.text.clone()), load })
}
