//! Raises the violation as an alert in Prometheus's Alertmanager.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde_json::json;
use url::Url;

use super::{
    action::{Action, Done, Job},
    fault::Fault,
    params::no_params,
    post::{Endpoint, send},
};
use crate::error::Result;

/// A violation that lasts is sent once a window. Its alert outlives a missed one, and so does not flap.
const WINDOWS_FIRING: u32 = 3;

pub struct Alertmanager {
    endpoint: Endpoint,
    lifetime: Duration,
}

impl Alertmanager {
    pub fn new(mut url: Url, window: Duration) -> anyhow::Result<Self> {
        url.set_path(&format!("{}/api/v2/alerts", url.path().trim_end_matches('/')));
        Ok(Self { endpoint: Endpoint::new(url)?, lifetime: window * WINDOWS_FIRING })
    }
}

impl Action for Alertmanager {
    fn check(&self, job: &Job) -> Result<()> {
        no_params(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        let (violation, now) = (&job.violation, Timestamp::now());
        let alerts = json!([{
            "labels": present(&[
                ("alertname", &violation.rule),
                ("tenant", job.tenant.as_str()),
                ("gvk", &violation.gvk),
                ("namespace", &violation.namespace),
                ("name", &violation.name),
                ("severity", &violation.severity),
            ]),
            "annotations": present(&[("message", &violation.message), ("execution_id", &job.execution_id)]),
            // Without it, Alertmanager takes the alert to start at its end.
            "startsAt": format!("{now:.3}"),
            "endsAt": format!("{:.3}", now + self.lifetime),
        }]);
        Box::pin(async move {
            send(self.endpoint.post(alerts.to_string()), "Alertmanager").await.map(|()| Done::default())
        })
    }
}

fn present<'a>(pairs: &[(&'a str, &'a str)]) -> BTreeMap<&'a str, &'a str> {
    pairs.iter().copied().filter(|(_, value)| !value.is_empty()).collect()
}
