//! The inputs that most tests send, in the `cid` scope. Vary one with [`super::with`].

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub fn key(key: &str) -> Value {
    json!({"scope": "cid", "key": key})
}

pub fn claim(key: &str, period: u32) -> Value {
    json!({"scope": "cid", "key": key, "period": period})
}

pub fn metadata(key: &str, metadata: &str) -> Value {
    json!({"scope": "cid", "key": key, "metadata": metadata})
}

/// An acquire that is shed unless a slot is free.
pub fn rate(key: &str, tolerance: &str, limit: u32, every: &str) -> Value {
    json!({"scope": "cid", "key": key, "tolerance": tolerance, "limit": limit, "every": every, "max_wait": 0})
}

/// An acquire that books its slot, however distant, and returns at once.
pub fn booking(rate: &Value) -> Value {
    super::with(rate, json!({"max_wait": "24h", "block": false}))
}

/// What names an activity.
pub fn ids(execution: &str, activity: &str) -> Value {
    json!({"execution_id": execution, "activity_id": activity})
}

/// An `activities/start` that returns at once, even if it is throttled.
pub fn start(execution: &str, activity: &str, action: &str) -> Value {
    super::with(&ids(execution, activity), json!({"action": action, "block": false}))
}

/// Where Redis keeps the default tenant's entry for `key`.
pub fn entry_key(key: &str) -> String {
    format!("weir:{{default}}:dedup:cid:{key}")
}

pub fn limiter_key(key: &str) -> String {
    format!("weir:{{default}}:ratelimit:cid:{key}")
}

/// The config block for a token whose secret is `<name>-secret`.
pub fn token(name: &str, role: &str, tenants: &[&str]) -> String {
    let sha256 = hex::encode(Sha256::digest(format!("{name}-secret")));
    format!("[[tokens]]\nname = {name:?}\nsha256 = {sha256:?}\nrole = {role:?}\ntenants = {tenants:?}\n")
}
