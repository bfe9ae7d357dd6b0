//! Free text of a bounded length, and names from a fixed alphabet.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Field, Json};
use crate::text::at_most;

/// Any Unicode text of 1 to `MAX` characters.
#[derive(Clone, Debug, Serialize)]
pub struct Text<const MAX: usize>(pub String);

impl<const MAX: usize> Field for Text<MAX> {
    fn expected() -> String {
        format!("text of 1-{MAX} characters")
    }

    fn schema() -> Value {
        json!({"type": "string", "minLength": 1, "maxLength": MAX})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        Ok(Self(at_most(value.string()?, MAX)?.to_owned()))
    }
}

/// Declares a name of ASCII letters, digits and some punctuation, which is safe inside a Redis key.
macro_rules! name {
    ($(#[$meta:meta])* $name:ident, most = $most:literal, punctuation = $punctuation:literal) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema)]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn new(text: &str) -> Result<Self, String> {
                let allowed = |c: char| c.is_ascii_alphanumeric() || $punctuation.contains(c);
                match $crate::text::at_most(text, $most)?.chars().find(|c| !allowed(*c)) {
                    Some(stray) => Err(format!("is {:?}, which holds {stray:?}", $crate::text::excerpt(text))),
                    None if text.is_empty() => Err("is empty".into()),
                    None => Ok(Self(text.into())),
                }
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::input::deserialize_field(from)
            }
        }

        impl $crate::input::Field for $name {
            fn expected() -> String {
                format!("1-{} characters of A-Za-z0-9{}", $most, $punctuation)
            }

            fn schema() -> serde_json::Value {
                let pattern = format!("^[A-Za-z0-9{}]{{1,{}}}$", $punctuation, $most);
                serde_json::json!({"type": "string", "pattern": pattern})
            }

            fn parse(value: &$crate::input::Json) -> Result<Self, String> {
                Self::new(value.string()?)
            }
        }
    };
}
pub(crate) use name;
