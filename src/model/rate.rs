//! A rate, as people write it: `500/day`, `100/10s` or `1000 per hour`.

use serde::Serialize;
use serde_json::{Value, json};

use super::time::{YEAR, seconds, unit_seconds};
use crate::input::{Field, Json};

/// At most `limit` in any span of `every` microseconds, which is a whole number of seconds.
#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    pub limit: u64,
    pub every: u64,
    /// As people are shown it, such as `4/min`. It has no spaces.
    pub text: String,
}

/// Longer text is no rate that anyone writes, and `Rate::text` is stored.
const MOST_SPAN_BYTES: usize = 40;

fn read(text: &str) -> Option<Rate> {
    let (limit, span) = text.split_once('/').or_else(|| {
        let at = text.to_ascii_lowercase().find(" per ")?;
        Some((&text[..at], &text[at + " per ".len()..]))
    })?;
    let limit = limit.trim().parse().ok().filter(|limit| (1..=100_000).contains(limit))?;
    let span = span.trim();
    let unit = span.to_ascii_lowercase();
    let (every, span) = match unit_seconds(&unit) {
        Some(every) => (every as f64, unit),
        // `100/10` has lost its unit, and could mean any.
        None if span.parse::<f64>().is_ok() || span.len() > MOST_SPAN_BYTES => return None,
        None => (seconds(span)?, span.split_whitespace().collect()),
    };
    let every = (every * 1e6).round() as u64;
    (every.is_multiple_of(1_000_000) && (1..=YEAR).contains(&(every / 1_000_000))).then(|| Rate {
        limit,
        every,
        text: format!("{limit}/{span}"),
    })
}

impl Field for Rate {
    fn expected() -> String {
        "a rate such as \"5/min\", \"100/10s\" or \"500 per day\": 1 to 100000 in whole seconds from 1s to 366d"
            .into()
    }

    fn schema() -> Value {
        json!({"type": "string", "examples": ["5/min"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        read(value.scalar()?).ok_or_else(|| value.unexpected())
    }
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn rates_are_read_or_refused() {
        for (written, limit, seconds, shown) in [
            (" 5 / MIN ", 5, 60, "5/min"),
            ("500/day", 500, 86_400, "500/day"),
            ("100/10s", 100, 10, "100/10s"),
            ("1000 per hour", 1000, 3600, "1000/hour"),
            ("3 Per 1h 30m", 3, 5400, "3/1h30m"),
            ("2/PT1H", 2, 3600, "2/PT1H"),
            ("1/366d", 1, 366 * 86_400, "1/366d"),
        ] {
            let rate = read(written).unwrap();
            assert_eq!((rate.limit, rate.every, rate.text.as_str()), (limit, seconds * 1_000_000, shown));
            assert_eq!(read(shown).unwrap().every, rate.every);
        }
        for written in
            ["5", "5/", "100/10", "0/s", "5/0s", "5/500ms", "5/1.5s", "5/367d", "5/month", "5/1M", "5/-PT1H"]
        {
            assert!(read(written).is_none(), "{written}");
        }
    }
}
