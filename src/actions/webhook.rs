//! Posts the violation to the operator's own service.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use sha2::Sha256;

use super::{
    action::{Action, Done, Job},
    fault::Fault,
    post::{Endpoint, send},
    violation::Violation,
};
use crate::{error::Result, model::Tenant};

pub struct Webhook {
    endpoint: Endpoint,
    signer: Option<Hmac<Sha256>>,
}

#[derive(Serialize)]
struct Body<'a> {
    tenant: &'a Tenant,
    r#type: &'a str,
    execution_id: &'a str,
    activity_id: &'a str,
    #[serde(flatten)]
    violation: &'a Violation,
    params: &'a RawValue,
}

impl Webhook {
    pub fn new(endpoint: Endpoint, signing_key: Option<&[u8]>) -> anyhow::Result<Self> {
        Ok(Self { endpoint, signer: signing_key.map(Hmac::new_from_slice).transpose()? })
    }
}

impl Action for Webhook {
    /// Only the receiver knows what its `params` mean.
    fn check(&self, _: &Job) -> Result<()> {
        Ok(())
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move {
            let Job { tenant, r#type, execution_id, activity_id, violation, params, .. } = job;
            let body = Body { tenant, r#type, execution_id, activity_id, violation, params };
            let body = serde_json::to_string(&body).map_err(|error| Fault::Failed(error.to_string()))?;
            let mut request = self.endpoint.post(body.clone()).header("idempotency-key", activity_id);
            if let Some(signer) = &self.signer {
                let now = Timestamp::now().as_second();
                request = request
                    .header("webhook-id", activity_id)
                    .header("webhook-timestamp", now)
                    .header("webhook-signature", signature(signer, activity_id, now, &body));
            }
            send(request, "the webhook").await.map(|()| Done::default())
        })
    }
}

/// The scheme of Standard Webhooks.
fn signature(signer: &Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    let digest = signer.clone().chain_update(format!("{id}.{timestamp}.{body}")).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(digest.into_bytes()))
}
