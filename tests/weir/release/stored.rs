//! Describes what a Redis holds, in words that are the same on every run of the same calls.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::builds::Facts;
use crate::support::*;

/// Hash fields whose values depend on the clock, or on how much more a build stores.
const VARYING: [&str; 4] = ["shift_us", "spent", "bytes", "<milliseconds>"];

/// Replaces each instant with its unit, so that a change of unit still shows.
fn without_instants(text: &str) -> String {
    static MICROSECONDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[12]\d{15}\b").unwrap());
    static MILLISECONDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[12]\d{12}\b").unwrap());
    MILLISECONDS.replace_all(&MICROSECONDS.replace_all(text, "<microseconds>"), "<milliseconds>").into()
}

/// Adds a fact for each member of `value`, at any depth, with its type.
pub fn describe_json(place: &str, value: &Value, facts: &mut Facts) {
    let kind = match value {
        Value::Object(members) => {
            members
                .iter()
                .for_each(|(name, member)| describe_json(&format!("{place}.{name}"), member, facts));
            "an object".into()
        }
        Value::Array(items) => {
            items.iter().for_each(|item| describe_json(&format!("{place}[]"), item, facts));
            "a list".into()
        }
        Value::Number(number) => match without_instants(&number.to_string()) {
            unit if unit.starts_with('<') => unit,
            _ => "a number".into(),
        },
        Value::String(_) => "text".into(),
        Value::Bool(_) | Value::Null => value.to_string(),
    };
    facts.insert(format!("{place} is {kind}"));
}

fn describe_field(key: &str, field: &str, value: &str, facts: &mut Facts) {
    let field = without_instants(field);
    let place = format!("{key} has the field {field}");
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(value) {
        describe_json(&place, &object, facts);
    } else if VARYING.contains(&field.as_str()) {
        facts.insert(place);
    } else {
        facts.insert(format!("{place} = {value}"));
    }
}

/// Every key with its type, whether it expires, and its fields or members.
pub async fn describe_redis(redis: &RedisServer) -> Facts {
    let mut facts = Facts::new();
    let mut connection = redis.connect().await;
    let mut ask = async |words: &[&str]| -> redis::Value {
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await.unwrap()
    };
    // A probe is one replica's note to itself, under a random name.
    let keys: Vec<String> = read(ask(&["KEYS", "*"]).await);
    for key in keys.iter().filter(|key| !key.starts_with("weir:probe:")) {
        let kind: String = read(ask(&["TYPE", key]).await);
        let expires = read::<i64>(ask(&["PTTL", key]).await) >= 0;
        facts.insert(format!("{key} is a {kind} that {}", if expires { "expires" } else { "stays" }));
        match kind.as_str() {
            "string" => {
                facts.insert(format!("{key} = {}", read::<String>(ask(&["GET", key]).await)));
            }
            "hash" => {
                let fields: BTreeMap<String, String> = read(ask(&["HGETALL", key]).await);
                fields.iter().for_each(|(field, value)| describe_field(key, field, value, &mut facts));
            }
            "set" => {
                let members: Vec<String> = read(ask(&["SMEMBERS", key]).await);
                facts.extend(members.iter().map(|member| format!("{key} has {member}")));
            }
            "zset" => {
                let members: Vec<(String, f64)> = read(ask(&["ZRANGE", key, "0", "-1", "WITHSCORES"]).await);
                facts.extend(members.iter().map(|(member, score)| format!("{key} has {member} at {score}")));
            }
            "stream" => {
                let entries: Vec<redis::Value> = read(ask(&["XRANGE", key, "-", "+"]).await);
                for (_, fields) in entries.into_iter().map(read::<(String, BTreeMap<String, String>)>) {
                    fields.iter().for_each(|(field, value)| describe_field(key, field, value, &mut facts));
                }
            }
            // The release stores no other type, so this key is an addition.
            _ => {}
        }
    }
    facts.iter().map(|fact| without_instants(fact)).collect()
}

fn read<T: redis::FromRedisValue>(reply: redis::Value) -> T {
    redis::from_redis_value(reply).unwrap()
}
