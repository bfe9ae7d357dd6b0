//! Renewing and releasing a permit.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::{
    config::Role,
    error::Result,
    input::input,
    model::{DAY, Family, Id, Span, Target, millis},
    service::{Call, Done, Operation},
    store::{Script, keys, script},
};

static RENEW: Script = script!("concurrency/renew", Write).sharing(keys::for_concurrency).at_most(25);
pub static RELEASE: Script = script!("concurrency/release", Write).sharing(keys::for_concurrency).at_most(25);

input! {
    pub struct Permit {
        target: Target,
        /// As `acquire` gave it.
        permit: Id,
    }
}

impl Permit {
    async fn change(&self, call: &Call, script: &'static Script, lease_ms: Option<u64>) -> Result<Done> {
        let keys = Family::Concurrency.keys(&call.tenant, &self.target);
        let replay_id = call.replay_id(&format!("{} {}", keys[0], self.permit.0));
        call.script(
            script,
            keys,
            json!({"permit": self.permit, "lease_ms": lease_ms, "replay_id": replay_id}),
        )
        .await
    }
}

input! {
    pub struct Renew {
        permit: Permit,
        /// How long from now the permit lasts.
        lease: Span<DAY>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Renewed {
    /// False if the permit has lapsed or was released. Stop the work.
    renewed: bool,
    #[serde(flatten)]
    target: Target,
    replayed: bool,
}

impl Operation for Renew {
    const NAME: &str = "concurrency/renew";
    const ABOUT: &str = "Extend a permit's lease";
    const ROLE: Role = Role::Runner;
    type Reply = Renewed;

    async fn run(self, call: &Call) -> Result<Renewed> {
        let Done { done, replayed } = self.permit.change(call, &RENEW, Some(millis(self.lease.0))).await?;
        Ok(Renewed { renewed: done, target: self.permit.target, replayed })
    }
}

input! {
    pub struct Release {
        permit: Permit,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Released {
    released: bool,
    #[serde(flatten)]
    target: Target,
    replayed: bool,
}

impl Operation for Release {
    const NAME: &str = "concurrency/release";
    const ABOUT: &str = "Give back a permit, and let the next caller in";
    const ROLE: Role = Role::Runner;
    type Reply = Released;

    async fn run(self, call: &Call) -> Result<Released> {
        let Done { done, replayed } = self.permit.change(call, &RELEASE, None).await?;
        Ok(Released { released: done, target: self.permit.target, replayed })
    }
}
