//! Takes a violation, and queues those of its actions that should run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    actions::{Job, Violation},
    config::Role,
    error::{Code, Error, Result},
    execution,
    input::{Many, Object, choice, input},
    model::{Id, Rate, Seconds},
    service::{Call, Operation},
    store::{Script, keys, script},
    text::sha1_hex,
};

static ADMIT: Script = script!("dispatch/admit", Write).sharing(keys::for_executions).at_most(4);

choice! {
    pub enum Per {
        Target = "target",
        Rule = "rule",
    }
}

// `rateLimit` is how policy engines spell it, so the field must too.
#[allow(non_snake_case)]
mod wanted {
    use super::*;

    input! {
        pub struct Wanted {
            /// The action's name in the config file.
            r#type: Id,
            /// The action's own settings.
            params: Option<Object>,
            /// Refuses what is over this rate. To delay rather than refuse, use the throttle.
            rateLimit: Option<Rate>,
            /// Another spelling of `rateLimit`.
            rate_limit: Option<Rate>,
            /// Whether `rateLimit` counts for each target, or over all of the rule's.
            per: Per = "target",
        }
    }
}
use wanted::Wanted;

input! {
    pub struct Dispatch {
        violation: Violation,
        /// What to do about it.
        actions: Many<Wanted, 1, 32>,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Dispatched {
    /// One for each action, in order.
    results: Vec<Decided>,
    /// Present if any action was queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    execution_id: Option<String>,
    replayed: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Decided {
    r#type: String,
    result: Admission,
    idempotency_key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity_id: Option<String>,
    /// Why it was not queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Admission {
    Unknown,
    Duplicate,
    Ratelimited,
    Dropped,
    Queued,
}

/// Checks one action. Gives its rate window's key, and its arguments for the script.
fn prepare(call: &Call, violation: &Violation, execution_id: &Id, wanted: Wanted) -> Result<(String, Value)> {
    if wanted.rateLimit.is_some() && wanted.rate_limit.is_some() {
        return Err(Error::invalid("rate_limit", "and `rateLimit` are both given. Send only one."));
    }
    let Id(action) = wanted.r#type;
    let idempotency_key = violation.idempotency_key(&action);
    let rate = wanted.rateLimit.or(wanted.rate_limit);
    let counted = match wanted.per {
        Per::Target => idempotency_key.clone(),
        Per::Rule => sha1_hex(&format!("{}|{action}", violation.rule)),
    };
    let window =
        keys::rate_window(&call.tenant, &counted, rate.as_ref().map_or(0, |rate| rate.every / 1_000_000));
    let mut arguments = json!({"type": action, "idempotency_key": idempotency_key, "rate": rate});

    if let Some(configured) = call.service.actions.get(&action, &call.tenant) {
        if call.grant.actions().is_some_and(|listed| !listed.contains(&action)) {
            return Err(Error::new(
                Code::Forbidden,
                format!("This token does not list the action `{action}`."),
            ));
        }
        let job = Job {
            tenant: call.tenant.clone(),
            activity_id: format!("{action}-{}", Id::random().0),
            r#type: action,
            execution_id: execution_id.0.clone(),
            violation: violation.clone(),
            params: wanted.params.unwrap_or_default().0,
        };
        configured.action.check(&job)?;
        arguments["input"] = serde_json::to_string(&job).map_err(Error::outage)?.into();
        arguments["activity_id"] = job.activity_id.into();
        arguments["idempotent"] = configured.idempotent.into();
    }
    Ok((window, arguments))
}

impl Operation for Dispatch {
    const NAME: &str = "actions/dispatch";
    const ABOUT: &str = "Have Weir respond to a violation of a rule";
    const ROLE: Role = Role::Runner;
    const MOST_BYTES: usize = 16 * 1024;
    type Reply = Dispatched;

    async fn run(self, call: &Call) -> Result<Dispatched> {
        let violation = &self.violation;
        let execution_id = call.ids.execution_id.clone().unwrap_or_else(Id::random);
        let (mut keys, mut actions) = (vec![keys::execution(&call.tenant, &execution_id.0)], Vec::new());
        for (position, wanted) in self.actions.0.into_iter().enumerate() {
            let (window, action) = prepare(call, violation, &execution_id, wanted).map_err(|error| {
                let of_action = |field: &String| field.starts_with("params") || field == "rate_limit";
                if error.field.as_ref().is_some_and(of_action) {
                    error.within(&format!("actions[{position}]"))
                } else {
                    error
                }
            })?;
            keys.push(window);
            actions.push(action);
        }
        let arguments = json!({
            "execution_id": execution_id,
            "execution_given": call.ids.execution_id.is_some(),
            "definition_id": call.ids.definition_id,
            "rule": violation.rule,
            "target": violation.target(),
            "actions": actions,
            "queue": call.service.config.dispatch.queue.get(),
            "token": call.grant.name,
            "replay_id": call.replay_id(&violation.idempotency_key("")),
        });
        call.service.agenda.register(&call.tenant).await?;
        execution::write(&call.service, &ADMIT, &call.tenant, keys, arguments).await
    }
}

input! {
    pub struct ListActions {}
}

#[derive(Serialize, JsonSchema)]
pub struct Offered {
    actions: Vec<OfferedAction>,
}

#[derive(Serialize, JsonSchema)]
struct OfferedAction {
    r#type: String,
    idempotent: bool,
    /// How long after it starts the same action on the same target is a duplicate.
    window: Seconds,
}

impl Operation for ListActions {
    const NAME: &str = "actions/list";
    const ABOUT: &str = "List the actions that are configured for the tenant";
    const ROLE: Role = Role::Viewer;
    type Reply = Offered;

    async fn run(self, call: &Call) -> Result<Offered> {
        let actions = call.service.actions.of(&call.tenant).map(|action| OfferedAction {
            r#type: action.name.clone(),
            idempotent: action.idempotent,
            window: action.window.into(),
        });
        Ok(Offered { actions: actions.collect() })
    }
}
