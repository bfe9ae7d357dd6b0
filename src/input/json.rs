//! One JSON value as it was written, so that a number keeps every digit.

use std::{borrow::Cow, fmt};

use serde::{Deserializer, de};
use serde_json::value::RawValue;

use crate::text::excerpt;

pub enum Json<'a> {
    Null,
    Bool(&'a str),
    Number(&'a str),
    Text(Cow<'a, str>),
    List(&'a str),
    Object(&'a RawValue),
}

impl<'a> Json<'a> {
    pub fn of(raw: &'a RawValue) -> Result<Self, String> {
        let text = raw.get();
        Ok(match text.as_bytes()[0] {
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text),
            b'[' => Self::List(text),
            b'{' => Self::Object(raw),
            b'"' if !text.contains('\\') => Self::Text(Cow::Borrowed(&text[1..text.len() - 1])),
            b'"' => Self::Text(Cow::Owned(serde_json::from_str(text).map_err(|_| "is not valid Unicode")?)),
            _ => Self::Number(text),
        })
    }

    pub fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text))
    }

    /// A string, number or boolean as text: low-code tools quote all three.
    pub fn scalar(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) if text.is_empty() => Err(self.unexpected()),
            Self::Text(text) => Ok(text),
            Self::Bool(text) | Self::Number(text) => Ok(text),
            _ => Err(self.unexpected()),
        }
    }

    /// A string that is not empty, or a whole number that stands for one.
    pub fn string(&self) -> Result<&str, String> {
        match self {
            Self::Number(digits) if !digits.contains(['.', 'e', 'E']) => Ok(digits),
            Self::Text(_) => self.scalar(),
            _ => Err(self.unexpected()),
        }
    }

    /// The items of a list. Reading stops at the first one too many.
    pub fn items(&self, most: usize) -> Result<Vec<&'a RawValue>, String> {
        let Self::List(list) = self else { return Err(self.unexpected()) };
        let items = serde_json::Deserializer::from_str(list).deserialize_seq(Items { most });
        items.map_err(|_| format!("has over {most} items"))
    }

    /// The complaint about a value that is not what its field takes.
    pub fn unexpected(&self) -> String {
        format!("is {self}")
    }
}

struct Items {
    most: usize,
}

impl<'de> de::Visitor<'de> for Items {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    /// The deserializer fails if any item is left unread.
    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).take(self.most).collect()
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(text) | Self::Number(text) => f.write_str(&excerpt(text)),
            Self::Text(text) if text.is_empty() => f.write_str("empty"),
            Self::Text(text) => write!(f, "{:?}", excerpt(text)),
            Self::List(_) => f.write_str("a list"),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}
