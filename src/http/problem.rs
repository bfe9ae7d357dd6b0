//! Errors as RFC 9457 problem documents.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Code, Error};

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    status: u16,
    title: &'static str,
    /// What was wrong, and what to send instead.
    detail: String,
    code: Code,
    /// For bad input, where it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

fn status(error: &Error) -> StatusCode {
    StatusCode::from_u16(error.status()).expect("every code has a valid status")
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let title = status(&error).canonical_reason().unwrap_or_default();
        Self { status: error.status(), title, detail: error.detail, code: error.code, field: error.field }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code) = (status(&self), self.code);
        let body = serde_json::json!(Problem::from(self)).to_string();
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body).into_response();
        let (name, value) = match code {
            Code::Unavailable => (header::RETRY_AFTER, "1"),
            Code::Unauthorized => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
