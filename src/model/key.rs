//! What a call is about: a key within a scope.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::{
    Declared, DefinitionId, Error, Field, FieldDoc, Fields, Json, Member, Result, input, text::name,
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

impl Member for Scope {
    fn take(fields: &mut Fields, _: &Declared) -> Result<Self> {
        match fields.group::<ScopeField>()?.scope {
            ScopeName::Cid => Ok(Self::Cid),
            ScopeName::Definition => fields.definition.clone().map(Self::Definition).ok_or_else(|| {
                let fix =
                    "Send the workflow's id, or `\"scope\": \"cid\"` to share the key across the tenant.";
                Error::invalid("definition_id", format!("is missing, and `scope` is `definition`. {fix}"))
            }),
        }
    }

    fn describe(_: &Declared) -> Vec<FieldDoc> {
        FieldDoc::of::<ScopeField>()
    }
}

pub fn sha1_hex(text: &str) -> String {
    hex::encode(Sha1::digest(text))
}

/// The key that `key_from` hashes to.
pub struct Hashed(Key);

impl Field for Hashed {
    fn expected() -> String {
        "a string, or a list of strings, numbers and booleans that are not all empty".into()
    }

    fn schema() -> Value {
        json!({"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        let Json::List(_) = value else {
            return Key::new(&sha1_hex(value.string()?)).map(Self);
        };
        let mut parts = Vec::new();
        for item in value.items()? {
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
        Key::new(&sha1_hex(&json!(parts).to_string())).map(Self)
    }
}

/// A key as the caller wrote it.
pub struct Written(Key);

impl Field for Written {
    fn expected() -> String {
        format!("{}, or any text as `key_from`", Key::expected())
    }

    fn schema() -> Value {
        Key::schema()
    }

    fn parse(value: &Json) -> Result<Self, String> {
        Key::parse(value).map(Self)
    }
}

input! {
    pub struct KeyFields {
        /// The key. Give either this or `key_from`.
        key: Option<Written>,
        /// What to hash into the key, with SHA-1.
        key_from: Option<Hashed>,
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
        let KeyFields { key, key_from } = fields.group()?;
        let key = match (key, key_from) {
            (Some(Written(key)), None) | (None, Some(Hashed(key))) => key,
            (Some(_), Some(_)) => {
                return Err(Error::invalid("key", "and `key_from` are both given. Send only one."));
            }
            (None, None) => {
                return Err(Error::invalid("key", format!("is missing. Send {}.", Written::expected())));
            }
        };
        Ok(Self { key, scope: fields.group()? })
    }

    fn describe(_: &Declared) -> Vec<FieldDoc> {
        FieldDoc::of::<Scope>().into_iter().chain(FieldDoc::of::<KeyFields>()).collect()
    }
}
