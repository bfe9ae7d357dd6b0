//! What `label` and `annotate` share.

use serde_json::{Value, json};

use super::Cluster;
use crate::{
    actions::{
        action::{Done, Job},
        fault::Fault,
    },
    input::{Field, Json, input},
};

input! {
    pub struct Entry {
        key: Key,
        value: Scalar = "true",
    }
}

/// An annotation's key. A label's is the same, but its prefix has no capitals.
pub struct Key(pub String);

impl Field for Key {
    fn expected() -> String {
        format!("{NAME_RULE}, after any prefix such as `example.com/`")
    }

    fn schema() -> Value {
        json!({"type": "string"})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let key = value.string()?;
        let is_domain = |prefix: &str| {
            let is_part = |part: &str| is_word(part, "-");
            prefix.len() <= 253 && prefix.split('.').all(is_part)
        };
        let valid =
            key.split_once('/').map_or(is_name(key), |(prefix, name)| is_domain(prefix) && is_name(name));
        valid.then(|| Self(key.into())).ok_or_else(|| value.unexpected())
    }
}

pub struct Scalar(pub String);

impl Field for Scalar {
    fn expected() -> String {
        "text, a number or a boolean".into()
    }

    fn schema() -> Value {
        json!({"type": ["string", "number", "boolean"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        match value {
            Json::Text(text) if text.is_empty() => Ok(Self(String::new())),
            _ => value.scalar().map(|text| Self(text.into())),
        }
    }
}

pub const NAME_RULE: &str = "1-63 characters of A-Za-z0-9_.- that begin and end with a letter or digit";

pub fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "_.-")
}

/// Letters and digits, with any of the `punctuation` between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || punctuation.contains(c))
}

impl Entry {
    /// A merge patch: server-side apply would remove the entry that Weir set before, and create a missing target.
    pub async fn set(self, section: &str, cluster: &Cluster, job: &Job) -> Result<Done, Fault> {
        let mut patch = json!({"metadata": {section: {self.key.0: self.value.0}}});
        if let Some(uid) = &job.violation.uid {
            // A uid cannot change, so the server refuses this patch on any other object.
            patch["metadata"]["uid"] = uid.as_str().into();
        }
        cluster.api.merge(&cluster.locate(job).await?, &patch).await.map(|()| Done::default())
    }
}
