//! Why a try did not succeed.

use std::time::Duration;

use crate::error::Error;

/// Users read the text, so it holds no URL and no secret.
#[derive(Debug)]
pub enum Fault {
    /// Trying again would not help.
    Failed(String),
    /// It may work next time: no connection, or 408, 429 or 5xx.
    Transient(String),
    /// It was sent, and no answer came.
    Unknown(String),
    /// The target's own policy held it back. The text is shown as the throttle's `rate_limit`.
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
    Refused(String),
}

/// Less than the worker's time limit, so that a try that never connected is known to have done nothing.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What an HTTP status other than 2xx means for the next try.
pub fn fault_of(status: u16, text: String) -> Fault {
    match status {
        408 | 429 | 500.. => Fault::Transient(text),
        _ => Fault::Failed(text),
    }
}

/// The innermost cause, such as "Connection refused". The outer ones may quote the URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    anyhow::Chain::new(error).last().unwrap_or(error).to_string()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error.detail)
    }
}
