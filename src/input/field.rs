//! How one value is read, and described to people and to OpenAPI.

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::{Value, json};

use super::Json;

pub trait Field: Sized {
    /// What to send, to complete "Send ...".
    fn expected() -> String;

    fn schema() -> Value;

    /// The error says what is wrong, as in "is empty".
    fn parse(value: &Json) -> Result<Self, String>;

    /// As `parse`, with the fix added to the complaint.
    fn read(value: &Json) -> Result<Self, String> {
        Self::parse(value).map_err(|complaint| format!("{complaint}. Send {}.", Self::expected()))
    }
}

/// Reads a field from the config file by the same rules as from a request.
pub fn deserialize_field<'de, D: Deserializer<'de>, T: Field>(from: D) -> Result<T, D::Error> {
    let raw = serde_json::value::to_raw_value(&Value::deserialize(from)?).map_err(D::Error::custom)?;
    Json::of(&raw)
        .and_then(|value| T::parse(&value))
        .map_err(|complaint| D::Error::custom(format!("the value {complaint}; use {}", T::expected())))
}

impl Field for bool {
    fn expected() -> String {
        "true or false".into()
    }

    fn schema() -> Value {
        json!({"type": "boolean"})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        value.scalar()?.to_ascii_lowercase().parse().map_err(|_| value.unexpected())
    }
}

/// A whole number in a range.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Field for Count<MIN, MAX> {
    fn expected() -> String {
        format!("a whole number from {MIN} to {MAX}")
    }

    fn schema() -> Value {
        json!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }

    fn parse(value: &Json) -> Result<Self, String> {
        // Some tools have only floats, and send 10 as 10.0.
        match value.scalar()?.parse::<f64>() {
            Ok(number) if number.fract() == 0.0 && (MIN as f64..=MAX as f64).contains(&number) => {
                Ok(Self(number as u64))
            }
            _ => Err(value.unexpected()),
        }
    }
}

/// Declares an enum that is read in any case, and written and documented by its words.
macro_rules! choice {
    ($(#[$meta:meta])* pub enum $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl $crate::input::Field for $name {
            fn expected() -> String {
                format!("one of {}", [$(concat!("`", $word, "`")),+].join(", "))
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({"type": "string", "enum": [$($word),+]})
            }

            fn parse(value: &$crate::input::Json) -> Result<Self, String> {
                let word = value.scalar()?;
                let found = Self::ALL.iter().find(|choice| choice.as_str().eq_ignore_ascii_case(word));
                found.copied().ok_or_else(|| value.unexpected())
            }
        }
    };
}
pub(crate) use choice;
