//! Polling, and assertions on JSON replies.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::Value;

/// How long a test waits for something that should be prompt. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `holds` is true, and fails the test, naming `what`, if it never is.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(0.025).await;
    }
}

pub async fn sleep(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// `base` with the fields of `changes` added or replaced.
pub fn with(base: &Value, changes: Value) -> Value {
    let mut merged = base.as_object().expect("an object").clone();
    merged.extend(changes.as_object().expect("an object").clone());
    merged.into()
}

/// Asserts that `actual` has every field of `expected`, at any depth. `0` and `0.0` are equal.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(has(actual, &expected), "expected {expected}\n      in {actual}");
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(name, wanted)| actual.get(name).is_some_and(|found| has(found, wanted)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| has(a, e))
        }
        (Value::Number(actual), Value::Number(expected)) => actual.as_f64() == expected.as_f64(),
        _ => actual == expected,
    }
}

#[track_caller]
pub fn assert_between(actual: &Value, range: RangeInclusive<f64>) {
    assert!(range.contains(&number(actual)), "{actual} is outside {range:?}");
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// An RFC 3339 instant as milliseconds since the epoch.
#[track_caller]
pub fn millis(instant: &Value) -> i64 {
    text(instant).parse::<jiff::Timestamp>().expect("an RFC 3339 instant").as_millisecond()
}

/// One field of each item in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    items.iter().map(|item| item[field].clone()).collect()
}

/// How many of the replies have `field` set to true.
pub fn count(replies: &[Value], field: &str) -> usize {
    replies.iter().filter(|reply| reply[field] == true).count()
}
