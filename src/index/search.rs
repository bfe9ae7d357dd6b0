//! Finding a substring in any case.

use serde_json::Value;

use crate::input::{Field, Json, Text};

type Typed = Text<250>;

pub struct Search(String);

/// Lower case alone leaves `ς` apart from `σ`, and `ß` from `SS`.
fn fold(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

impl Search {
    pub fn is_in(&self, text: &str) -> bool {
        fold(text).contains(&self.0)
    }
}

impl Field for Search {
    fn expected() -> String {
        Typed::expected()
    }

    fn schema() -> Value {
        Typed::schema()
    }

    fn parse(value: &Json) -> Result<Self, String> {
        Ok(Self(fold(&Typed::parse(value)?.0)))
    }
}
