//! What the dispatcher needs of an action.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{fault::Fault, violation::Violation};
use crate::{config::Tenants, error::Result, model::Tenant};

pub trait Action: Send + Sync {
    /// Refuses, before anything is stored, what could never run: bad `params`, a target that does not
    /// suit the action, or a namespace that is not the tenant's.
    fn check(&self, job: &Job) -> Result<()>;

    /// One try. The worker sets its time limit. Success may say what was done.
    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Option<String>, Fault>>;
}

/// An action as the config file names it.
pub struct Configured {
    pub name: String,
    pub tenants: Tenants,
    pub idempotent: bool,
    /// How long after it starts the same action on the same target is a duplicate.
    pub window: Duration,
    pub action: Box<dyn Action>,
}

/// One action on one target. It waits in Redis as JSON.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub tenant: Tenant,
    pub r#type: String,
    pub execution_id: String,
    /// Unique across tenants, and the same on every try.
    pub activity_id: String,
    pub violation: Violation,
    /// A JSON object, digit for digit as it was sent.
    pub params: Box<RawValue>,
}
