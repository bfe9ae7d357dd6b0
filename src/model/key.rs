//! What a call is about: a key within a scope.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::DefinitionId;
use crate::{
    error::{Error, Result},
    expression::{Data, evaluate_key, has_expression},
    input::{Declared, Field, FieldDoc, Fields, Json, Member, Object, input, name},
    text::sha1_hex,
};

name!(Key, most = 150, punctuation = "_-");
name!(Prefix, most = 150, punctuation = "_-");

#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "ScopeName")]
pub enum Scope {
    /// The whole tenant's.
    Cid,
    /// One workflow's own.
    Definition(DefinitionId),
}

/// The form that stands in Redis keys.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cid => f.write_str("cid"),
            Self::Definition(id) => write!(f, "def:{id}"),
        }
    }
}

impl Serialize for Scope {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(if *self == Self::Cid { "cid" } else { "definition" })
    }
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub enum ScopeName {
    Definition,
    Cid,
}

impl Field for ScopeName {
    fn expected() -> String {
        "`definition` or `cid`".into()
    }

    fn schema() -> Value {
        json!({"type": "string", "enum": ["definition", "cid"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        match value.scalar()? {
            word if word.eq_ignore_ascii_case("cid") => Ok(Self::Cid),
            word if word.eq_ignore_ascii_case("definition") => Ok(Self::Definition),
            word if word.eq_ignore_ascii_case("workflow") => {
                Err("is `workflow`, which is only the console's label for `definition`".into())
            }
            _ => Err(value.unexpected()),
        }
    }
}

input! {
    pub struct ScopeField {
        /// Whose key this is: one workflow's own, or the whole tenant's.
        scope: ScopeName = "definition",
    }
}

impl Scope {
    /// The scope of the caller's own workflow.
    pub fn of_caller(fields: &mut Fields) -> Result<Self> {
        DefinitionId::of_caller(fields).map(Self::Definition).ok_or_else(|| {
            let fix = "Send the workflow's id, or `\"scope\": \"cid\"` to share the key across the tenant.";
            Error::invalid("definition_id", format!("is missing, and `scope` is `definition`. {fix}"))
        })
    }
}

impl Member for Scope {
    fn take(fields: &mut Fields, _: &Declared) -> Result<Self> {
        match fields.group::<ScopeField>()?.scope {
            ScopeName::Cid => Ok(Self::Cid),
            ScopeName::Definition => Self::of_caller(fields),
        }
    }

    fn describe(_: &Declared) -> Vec<FieldDoc> {
        FieldDoc::of::<ScopeField>()
    }
}

/// Hashing this many takes a few milliseconds.
const MOST_PARTS: usize = 50_000;

/// The key that `key_from` hashes to.
pub struct Hashed(Key);

impl Field for Hashed {
    fn expected() -> String {
        format!(
            "a string, or a list of up to {MOST_PARTS} strings, numbers and booleans that are not all empty"
        )
    }

    fn schema() -> Value {
        json!({"type": ["string", "array"], "maxItems": MOST_PARTS, "items": {"type": ["string", "number", "boolean"]}})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let Json::List(_) = value else {
            return Key::new(&sha1_hex(value.string()?)).map(Self);
        };
        let mut parts = Vec::new();
        for item in value.items(MOST_PARTS)? {
            parts.push(match Json::of(item)? {
                Json::Text(text) => text,
                Json::Number(text) | Json::Bool(text) => text.into(),
                other => return Err(format!("holds {other} at position {}", parts.len())),
            });
        }
        // Every item whose fields are all unset would share this one key.
        if parts.iter().all(|part| part.is_empty()) {
            return Err("holds nothing to tell one item from another".into());
        }
        Key::new(&sha1_hex(&serde_json::to_string(&parts).expect("texts are JSON"))).map(Self)
    }
}

/// A key as the caller wrote it.
pub enum KeyText {
    Literal(Key),
    Template(String),
}

impl Field for KeyText {
    fn expected() -> String {
        let key = Key::expected();
        format!(
            "{key}, or text with `${{...}}` expressions that gives such a key (`key_from` takes any text)"
        )
    }

    fn schema() -> Value {
        json!({"type": "string", "minLength": 1, "examples": ["alert-42"]})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let text = value.string()?;
        Key::new(text).map(Self::Literal).or_else(|complaint| {
            if has_expression(text) { Ok(Self::Template(text.to_owned())) } else { Err(complaint) }
        })
    }
}

fn evaluate(template: &str, data: &Object) -> Result<Key> {
    let data = Data::read(&data.0)
        .map_err(|complaint| Error::invalid("data", format!("{complaint}. Send only what the key needs.")))?;
    let key = evaluate_key(template, data).map_err(|complaint| Error::invalid("key", complaint))?;
    Key::new(&key).map_err(|complaint| {
        let fix = format!("Make it give {}, as `cs.hash.sha1` does, or send `key_from`.", Key::expected());
        Error::invalid("key", format!("{complaint} once it is evaluated. {fix}"))
    })
}

input! {
    pub struct KeyFields {
        /// The key. Give either this or `key_from`.
        key: Option<KeyText>,
        /// What to hash into the key, with SHA-1.
        key_from: Option<Hashed>,
        /// What the expressions in `key` read.
        data: Option<Object>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Target {
    /// The key's final value.
    pub key: Key,
    pub scope: Scope,
}

impl Member for Target {
    fn take(fields: &mut Fields, _: &Declared) -> Result<Self> {
        let KeyFields { key, key_from, data } = fields.group()?;
        let key = match (key, key_from) {
            (Some(KeyText::Literal(key)), None) | (None, Some(Hashed(key))) => key,
            (Some(KeyText::Template(template)), None) => evaluate(&template, &data.unwrap_or_default())?,
            (Some(_), Some(_)) => {
                return Err(Error::invalid("key", "and `key_from` are both given. Send only one."));
            }
            (None, None) => {
                return Err(Error::invalid("key", format!("is missing. Send {}.", KeyText::expected())));
            }
        };
        Ok(Self { key, scope: fields.group()? })
    }

    fn describe(_: &Declared) -> Vec<FieldDoc> {
        FieldDoc::of::<Scope>().into_iter().chain(FieldDoc::of::<KeyFields>()).collect()
    }
}
