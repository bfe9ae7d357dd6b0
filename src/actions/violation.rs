//! A violation of a rule: what a dispatch is about.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};

use crate::{
    error::Result,
    input::{Declared, Field, FieldDoc, Fields, Json, Member, Object, input},
    model::Id,
    text::at_most,
};

/// An absent part is empty.
#[derive(Clone, Serialize, Deserialize)]
pub struct Violation {
    pub rule: String,
    /// `v1/Pod` or `apps/v1/Deployment`.
    pub gvk: String,
    pub namespace: String,
    pub name: String,
    pub severity: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// A JSON object, digit for digit as it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<RawValue>>,
}

impl Violation {
    pub fn target(&self) -> String {
        let parts = [self.gvk.as_str(), &self.namespace, &self.name];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    }

    pub fn idempotency_key(&self, action: &str) -> String {
        hex::encode(Sha256::digest([&self.rule, &self.gvk, &self.namespace, &self.name, action].join("|")))
    }
}

/// A part of the idempotency key, in which `|` is the separator.
pub struct Part<const MAY_BE_EMPTY: bool = false>(pub String);

impl<const MAY_BE_EMPTY: bool> Field for Part<MAY_BE_EMPTY> {
    fn expected() -> String {
        "printable text of up to 512 characters, without `|`".into()
    }

    fn schema() -> Value {
        json!({"type": "string", "maxLength": 512})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let text = if MAY_BE_EMPTY { Prose::parse(value)?.0 } else { value.string()?.to_owned() };
        match at_most(&text, 512)?.chars().find(|c| *c == '|' || c.is_control()) {
            Some(stray) => Err(format!("holds {stray:?}")),
            None => Ok(Self(text)),
        }
    }
}

/// Any text, even none.
pub struct Prose(String);

impl Field for Prose {
    fn expected() -> String {
        "text".into()
    }

    fn schema() -> Value {
        json!({"type": "string"})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        match value {
            Json::Text(text) => Ok(Self(text.to_string())),
            other => other.scalar().map(|text| Self(text.to_owned())),
        }
    }
}

pub struct Gvk(String);

impl Field for Gvk {
    fn expected() -> String {
        "`v1/Pod`, `apps/v1/Deployment` or `apps/v1, Kind=Deployment`".into()
    }

    fn schema() -> Value {
        json!({"type": "string", "examples": ["v1/Pod"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let written = Part::<true>::parse(value)?.0;
        // Go prints the core group as nothing, before a slash.
        let gvk = written.trim_start_matches('/').replace(", Kind=", "/").replace(",Kind=", "/");
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        };
        if written.is_empty() || (2..=3).contains(&gvk.split('/').count()) && gvk.split('/').all(is_name) {
            return Ok(Self(gvk));
        }
        Err(value.unexpected())
    }
}

input! {
    pub struct ViolationFields {
        /// The rule that was broken.
        rule: Part,
        /// The target's kind.
        gvk: Option<Gvk>,
        /// The target's namespace.
        namespace: Option<Part<true>>,
        /// The target's name.
        name: Part,
        /// Makes Kubernetes actions fail rather than touch a newer object of that name.
        uid: Option<Id>,
        /// How bad it is.
        severity: Option<Prose>,
        /// What is wrong.
        message: Option<Prose>,
        /// Anything else that a webhook's `body` should be able to read.
        data: Option<Object>,
    }
}

impl Member for Violation {
    fn take(fields: &mut Fields, _: &Declared) -> Result<Self> {
        let ViolationFields { rule, gvk, namespace, name, uid, severity, message, data } = fields.group()?;
        Ok(Self {
            rule: rule.0,
            gvk: gvk.map(|gvk| gvk.0).unwrap_or_default(),
            namespace: namespace.map(|namespace| namespace.0).unwrap_or_default(),
            name: name.0,
            severity: severity.map(|severity| severity.0).unwrap_or_default(),
            message: message.map(|message| message.0).unwrap_or_default(),
            data: data.map(|data| data.0),
            uid: uid.map(|uid| uid.0),
        })
    }

    fn describe(_: &Declared) -> Vec<FieldDoc> {
        FieldDoc::of::<ViolationFields>()
    }
}
