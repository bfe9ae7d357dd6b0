//! A rate written as `<N>/<unit>`.

use serde::Serialize;
use serde_json::{Value, json};

use super::time::unit_seconds;
use crate::input::{Field, Json};

/// At most `limit` in any span of `every` microseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub limit: u64,
    pub every: u64,
    /// As people are shown it, such as `4/min`.
    pub text: String,
}

impl Field for Rate {
    fn expected() -> String {
        "a rate such as \"5/min\": 1 to 100000 per `s`, `min` or `hour`".into()
    }

    fn schema() -> Value {
        json!({"type": "string", "examples": ["5/min"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let read = |text: &str| {
            let (limit, unit) = text.split_once('/')?;
            let limit = limit.trim().parse().ok().filter(|limit| (1..=100_000).contains(limit))?;
            let unit = unit.trim().to_ascii_lowercase();
            Some(Self { limit, every: unit_seconds(&unit)? * 1_000_000, text: format!("{limit}/{unit}") })
        };
        read(value.scalar()?).ok_or_else(|| value.unexpected())
    }
}
