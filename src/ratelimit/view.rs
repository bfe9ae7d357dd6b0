//! Reading limiters, which spends nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limit::Tolerance;
use crate::{
    config::Role,
    model::{Result, Seconds, Target, input},
    quota::{Keyed, Listing, PageEnd},
    service::{Call, Operation},
    store::{Script, keys::Family, script},
};

static VIEW: Script = script!("ratelimit/view", Read);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Limiter {
    limit: u64,
    every: Seconds,
    tolerance: Tolerance,
    /// How many calls would pass at once.
    remaining: u64,
    /// The time to the next slot.
    retry_after: Seconds,
}

async fn read(call: &Call, key: String) -> Result<Option<Limiter>> {
    call.script(&VIEW, vec![key], ()).await
}

input! {
    pub struct View {
        target: Target,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Viewed {
    exists: bool,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    limiter: Option<Limiter>,
}

impl Operation for View {
    const NAME: &str = "ratelimit/view";
    const ABOUT: &str = "Read a limiter, and spend nothing";
    const ROLE: Role = Role::Viewer;
    type Reply = Viewed;

    async fn run(self, call: &Call) -> Result<Viewed> {
        let limiter = read(call, Family::Ratelimit.key(&call.tenant, &self.target)).await?;
        Ok(Viewed { exists: limiter.is_some(), target: self.target, limiter })
    }
}

input! {
    pub struct List {
        listing: Listing,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Limiters {
    /// Sorted by key.
    limiters: Vec<Keyed<Limiter>>,
    #[serde(flatten)]
    end: PageEnd,
}

impl Operation for List {
    const NAME: &str = "ratelimit/list";
    const ABOUT: &str = "List a scope's limiters";
    const ROLE: Role = Role::Viewer;
    type Reply = Limiters;

    async fn run(self, call: &Call) -> Result<Limiters> {
        let (limiters, end) = self.listing.page(call, Family::Ratelimit, |key| read(call, key)).await?;
        Ok(Limiters { limiters, end })
    }
}
