//! The seven actions, each checked at the service that it acts on.

#[cfg(feature = "kubernetes")]
mod admission_webhook;
mod alertmanager;
#[cfg(feature = "kubernetes")]
mod api_server;
mod config;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg(feature = "kubernetes")]
mod kubernetes_faults;
#[cfg(feature = "kubernetes")]
mod kubernetes_input;
#[cfg(feature = "kubernetes")]
mod kubernetes_policy;
#[cfg(feature = "kubernetes")]
mod kubernetes_proxy;
mod webhook;

use crate::support::*;

/// A dispatch of one action, under a rule of its own so that it is never a duplicate.
fn violation(target: &Value, action: &str, params: Value) -> Value {
    let rule = format!("rule-{}", rand::random::<u64>());
    with(&json!({"rule": rule, "actions": [{"type": action, "params": params}]}), target.clone())
}

fn pod(name: &str) -> Value {
    json!({"gvk": "v1/Pod", "namespace": "prod", "name": name})
}

/// Waits until the only activity of a dispatch is neither queued nor running, and returns it.
async fn outcome(weir: &Client, dispatched: &Value) -> Value {
    assert_has(dispatched, json!({"results": [{"result": "queued"}]}));
    let mut activity = Value::Null;
    eventually("the action has been tried", async || {
        activity = weir.execution(&dispatched["execution_id"]).await["activities"][0].take();
        !["queued", "in_progress"].contains(&text(&activity["status"]))
    })
    .await;
    activity
}

async fn perform(weir: &Client, violation: Value) -> Value {
    outcome(weir, &weir.call("actions/dispatch", violation).await).await
}

async fn succeeds(weir: &Client, violation: Value) {
    assert_has(&perform(weir, violation).await, json!({"status": "succeeded"}));
}

/// Asserts that the action fails for `reason`, and returns the whole error.
async fn fails(weir: &Client, violation: Value, reason: &str) -> String {
    let activity = perform(weir, violation).await;
    assert_has(&activity, json!({"status": "failed"}));
    assert!(text(&activity["error"]).contains(reason), "expected {reason:?} in {activity}");
    text(&activity["error"]).into()
}
