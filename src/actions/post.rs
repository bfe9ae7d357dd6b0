//! One POST to a configured URL.

use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE, redirect, retry};
use url::Url;

use super::fault::{CONNECT_TIMEOUT, Fault, fault_of, root_cause};

pub struct Endpoint {
    client: Client,
    url: Url,
}

impl Endpoint {
    pub fn new(url: Url) -> anyhow::Result<Self> {
        let client = Client::builder()
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(redirect::Policy::none())
            // Only the dispatcher knows whether an action may be repeated.
            .retry(retry::never())
            .build()?;
        Ok(Self { client, url })
    }

    pub fn post(&self, json: String) -> RequestBuilder {
        self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(json)
    }
}

/// The reply's body is never read: tenants see the fault, and the receiver is the operator's.
pub async fn send(request: RequestBuilder, receiver: &str) -> Result<(), Fault> {
    let response = request.send().await.map_err(|error| match error.without_url() {
        error if error.is_connect() => {
            Fault::Away(format!("cannot connect to {receiver}: {}", root_cause(&error)).into())
        }
        error => Fault::Unknown(format!("{receiver} did not answer: {}", root_cause(&error))),
    })?;
    match response.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => Err(Fault::Failed(format!(
            "{receiver} answered {status}, and Weir follows no redirect; configure the final URL"
        ))),
        status => Err(fault_of(status.as_u16(), format!("{receiver} answered {status}"), None)),
    }
}
