//! The one error type. `http::problem` turns it into a response.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    QuotaExceeded,
    Unavailable,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    /// What was wrong, and what to do instead.
    pub detail: String,
    pub field: Option<String>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), field: None }
    }

    /// Bad input. `complaint` continues a sentence that begins with the field's name.
    pub fn invalid(field: &str, complaint: impl fmt::Display) -> Self {
        Self {
            field: Some(field.to_owned()),
            ..Self::new(Code::InvalidInput, format!("`{field}` {complaint}"))
        }
    }

    /// The same complaint about a field that lies inside `parent`.
    pub fn within(self, parent: &str) -> Self {
        let Some(field) = &self.field else { return self };
        let detail = self.detail.replacen('`', &format!("`{parent}."), 1);
        Self { code: self.code, detail, field: Some(format!("{parent}.{field}")) }
    }

    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(Code::Unavailable, format!("{cause}. Repeat the call with the same `request_id`."))
    }

    pub fn is_unavailable(&self) -> bool {
        self.code == Code::Unavailable
    }

    pub fn status(&self) -> u16 {
        match self.code {
            Code::InvalidInput => 400,
            Code::Unauthorized => 401,
            Code::Forbidden => 403,
            Code::NotFound => 404,
            Code::MethodNotAllowed => 405,
            Code::Conflict => 409,
            Code::TooLarge => 413,
            Code::QuotaExceeded => 429,
            Code::Unavailable => 503,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}
