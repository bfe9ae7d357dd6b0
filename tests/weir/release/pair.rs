//! A replica of each build on one Redis.

use super::builds::{Build, ConfinedRedis};
use crate::support::*;

/// Reply fields that count down, and so differ between two reads of the same state.
const COUNTDOWNS: [&str; 2] = ["period_remaining", "retry_after"];

pub struct Pair {
    pub first: Replica,
    pub second: Replica,
    pub first_build: Build,
    pub second_build: Build,
    pub redis: ConfinedRedis,
}

/// Runs `test` with the release as `first`, and again with it as `second`, each time on a new Redis.
pub async fn both_ways(config: &str, test: impl AsyncFn(&Pair)) {
    for (first_build, second_build) in [(Build::Released, Build::Current), (Build::Current, Build::Released)]
    {
        eprintln!("first: {first_build:?}, second: {second_build:?}");
        let redis = ConfinedRedis::start().await;
        let first = first_build.serve(&redis, config).await;
        let second = second_build.serve(&redis, config).await;
        let pair = Pair { first, second, first_build, second_build, redis };
        test(&pair).await;
        pair.redis.assert_sound().await;
    }
}

impl Pair {
    /// Reads through both replicas, asserts that ours says all that the release says, and returns that.
    pub async fn agreed(&self, operation: &str, input: Value) -> Value {
        let (released, current) = match self.first_build {
            Build::Released => (&self.first, &self.second),
            Build::Current => (&self.second, &self.first),
        };
        let mut reply = released.call(operation, input.clone()).await;
        remove_countdowns(&mut reply);
        assert_has(&current.call(operation, input).await, reply.clone());
        reply
    }

    /// Makes a call through `first`, asserts that `second` replays its repeat, and returns both replies.
    pub async fn replayed(&self, operation: &str, input: Value) -> [Value; 2] {
        let input = with(&input, json!({"request_id": operation}));
        let reply = self.first.call(operation, input.clone()).await;
        let repeat = self.second.call(operation, input).await;
        assert_has(&reply, json!({"replayed": false}));
        assert_has(&repeat, json!({"replayed": true}));
        [reply, repeat]
    }

    /// As [`Self::replayed`], where both replies must have the `expected` fields.
    pub async fn assert_replays(&self, operation: &str, input: Value, expected: Value) {
        for reply in self.replayed(operation, input).await {
            assert_has(&reply, expected.clone());
        }
    }

    /// Makes the same call `times` times through each replica, all at once.
    pub async fn race(&self, operation: &str, input: Value, times: usize) -> Vec<Value> {
        let inputs = vec![input; times];
        let (of_first, of_second) = tokio::join!(
            self.first.call_all(operation, inputs.clone()),
            self.second.call_all(operation, inputs)
        );
        [of_first, of_second].concat()
    }
}

fn remove_countdowns(reply: &mut Value) {
    match reply {
        Value::Object(fields) => {
            fields.retain(|name, _| !COUNTDOWNS.contains(&name.as_str()));
            fields.values_mut().for_each(remove_countdowns);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_countdowns),
        _ => {}
    }
}

/// An input that names `key` in the tenant's shared scope, with more `fields`.
pub fn at(key: &str, fields: Value) -> Value {
    with(&json!({"scope": "cid", "key": key}), fields)
}

/// An input that only names `key`.
pub fn key(key: &str) -> Value {
    at(key, json!({}))
}

/// An input that names a runner's activity, with more `fields`.
pub fn step(activity_id: &str, fields: Value) -> Value {
    with(&json!({"execution_id": "run", "activity_id": activity_id}), fields)
}

/// A violation by the Pod `name`, which asks for one `action`.
pub fn violation(name: &str, action: Value) -> Value {
    json!({
        "rule": "privileged", "gvk": "v1/Pod", "namespace": "prod", "name": name, "uid": "uid-1",
        "severity": "high", "message": "runs as root", "definition_id": "triage", "actions": [action],
    })
}

/// The ids of the activity that a dispatch queued.
#[track_caller]
pub fn queued(reply: &Value) -> Value {
    assert_has(reply, json!({"results": [{"result": "queued"}]}));
    json!({"execution_id": reply["execution_id"], "activity_id": reply["results"][0]["activity_id"]})
}

/// The config section of a webhook action. More of its keys may follow.
pub fn webhook(name: &str, hook: &Hook) -> String {
    format!("[actions.{name}]\nkind = 'webhook'\ntenants = ['*']\nwindow = '1h'\nurl = '{}'\n", hook.url)
}
