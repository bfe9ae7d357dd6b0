//! What a receiver's reply says.

use std::time::Duration;

use jiff::civil::DateTime;
use reqwest::{
    Response, StatusCode,
    header::{DATE, HeaderMap, RETRY_AFTER},
};
use tokio::time::timeout;

use super::{
    fault::{Fault, fault_of},
    post::Deadline,
};

const MOST_BYTES: usize = 256 * 1024;
/// How long a reply's body may take after its status.
const PATIENCE: Duration = Duration::from_secs(5);
/// HTTP's form of a date, and the two older ones that a client must still read.
const DATE_FORMATS: [&str; 3] =
    ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"];

/// None for a 2xx.
pub fn fault_of_reply(reply: &Response, receiver: &str) -> Option<Fault> {
    let status = reply.status();
    let answered = format!("{receiver} answered {status}");
    match status {
        _ if status.is_success() => None,
        _ if status.is_redirection() => {
            Some(Fault::Failed(format!("{answered}, and Weir follows no redirect; configure the final URL")))
        }
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            Some(Fault::Away(format!("the proxy answered {status}").into()))
        }
        _ => Some(fault_of(status.as_u16(), answered, retry_after(reply.headers()))),
    }
}

/// A date counts from the reply's own `Date`, so the receiver's clock need not agree with ours.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let wanted = header(RETRY_AFTER)?;
    if !wanted.is_empty() && wanted.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(wanted.parse().unwrap_or(u64::MAX))).filter(|wait| !wait.is_zero());
    }
    let date = |text: &str| DATE_FORMATS.iter().find_map(|format| DateTime::strptime(format, text).ok());
    let now = header(DATE)
        .and_then(date)
        .unwrap_or_else(|| jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()));
    Duration::try_from(date(wanted)?.duration_since(now)).ok().filter(|wait| !wait.is_zero())
}

pub enum Body {
    Whole(String),
    /// The beginning of a body that is too long.
    Beginning(String),
    /// It stalled or broke off.
    Unfinished,
}

impl Body {
    pub async fn read(mut reply: Response, deadline: Deadline) -> Self {
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').trim().to_owned();
        let reading = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = reply.chunk().await.ok()? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > MOST_BYTES {
                    return Some(Self::Beginning(text(&bytes[..MOST_BYTES])));
                }
            }
            Some(Self::Whole(text(&bytes)))
        };
        timeout(deadline.spare(PATIENCE), reading).await.ok().flatten().unwrap_or(Self::Unfinished)
    }

    pub fn whole(self) -> Result<String, String> {
        match self {
            Self::Whole(text) => Ok(text),
            Self::Beginning(_) => Err(format!("the reply is over {} KiB", MOST_BYTES / 1024)),
            Self::Unfinished => Err("the reply stalled or broke off".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_any_http_date() {
        for (written, seconds) in [
            ("8", Some(8)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(37)),
            ("Sunday, 06-Nov-94 08:49:37 GMT", Some(37)),
            ("Sun Nov  6 08:49:37 1994", Some(37)),
            ("Sun, 06 Nov 1994 08:48:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("soon", None),
            ("", None),
        ] {
            let headers = [(DATE, "Sun, 06 Nov 1994 08:49:00 GMT"), (RETRY_AFTER, written)];
            let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
            assert_eq!(retry_after(&headers), seconds.map(Duration::from_secs), "{written}");
        }
    }
}
