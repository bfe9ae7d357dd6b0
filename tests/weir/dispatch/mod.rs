//! The dispatcher, with webhooks standing for every action.

mod access;
mod admission;
mod audit;
mod load;
mod workers;

use crate::support::*;

/// `settings`, and two webhooks: `safe` is idempotent and `once` is not.
fn config(hook: &Hook, settings: &str) -> String {
    format!("{settings}\n{}idempotent = true\n{}", webhook(hook, "safe", "*"), webhook(hook, "once", "*"))
}

fn webhook(hook: &Hook, name: &str, tenant: &str) -> String {
    format!("[actions.{name}]\nkind = 'webhook'\ntenants = ['{tenant}']\nurl = '{}/{name}'\n", hook.url)
}

/// A service with the two webhooks, whose receiver gives these answers.
async fn dispatcher(settings: &str, answers: impl Into<Vec<Answer>>) -> (Service, Hook) {
    let hook = Hook::answering(answers).await;
    (Service::with_config(&config(&hook, settings)).await, hook)
}

fn ok() -> Answer {
    Answer::status(200)
}

fn violation(name: impl ToString, actions: &[&str]) -> Value {
    let actions: Value = actions.iter().map(|action| json!({"type": action})).collect();
    json!({"rule": "privileged", "gvk": "v1/Pod", "namespace": "prod", "name": name.to_string(), "actions": actions})
}

/// Dispatches a violation, and returns each action's result.
async fn results(weir: &Client, violation: Value) -> Value {
    column(&weir.call("actions/dispatch", violation).await["results"], "result")
}

/// Dispatches one action that must be queued, and returns the ids of its activity.
async fn queue(weir: &Client, name: &str, action: &str) -> Value {
    let reply = weir.call("actions/dispatch", violation(name, &[action])).await;
    assert_has(&reply, json!({"results": [{"result": "queued"}]}));
    json!({"execution_id": reply["execution_id"], "activity_id": reply["results"][0]["activity_id"]})
}

async fn audit_log(weir: &Client) -> Vec<Value> {
    weir.all_pages("audit/list", "events", json!({"page_size": 1000})).await
}
