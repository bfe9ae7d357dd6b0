use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Stored};
use crate::{
    config::Role,
    model::{DAY, Id, Moment, Result, SpanOrZero, Target, Text, input},
    service::{Call, Operation},
    store::{Script, keys::Family, script},
};

static CLAIM: Script = script!("dedup/claim", Write).sharing(super::shared_keys);

const TEN_YEARS: u64 = 3650 * DAY;

input! {
    pub struct Claim {
        target: Target,
        /// How long later claims are duplicates; 0 is for ever.
        period: SpanOrZero<TEN_YEARS>,
        /// Tells people what a hashed key is.
        label: Option<Text<250>>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Claimed {
    /// False for exactly one of any number of racing claims.
    duplicate: bool,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    entry: Entry,
    /// Whether this repeats an earlier call with the same `request_id`.
    replayed: bool,
}

#[derive(Serialize)]
struct Arguments {
    execution_id: Id,
    period_ms: u64,
    quota: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Text<250>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<String>,
}

#[derive(Deserialize)]
struct Outcome {
    duplicate: bool,
    replayed: bool,
    entry: Stored,
    now: Moment,
}

impl Operation for Claim {
    const NAME: &str = "dedup/claim";
    const ABOUT: &str = "Claim a key; every claim after the first is a duplicate";
    const ROLE: Role = Role::Runner;
    type Reply = Claimed;

    async fn run(self, call: &Call) -> Result<Claimed> {
        let arguments = Arguments {
            execution_id: call.ids.execution_id.clone().unwrap_or_else(Id::random),
            period_ms: (self.period.0.as_micros() as u64).div_ceil(1000),
            quota: call.service.config.quota(Family::Dedup),
            label: self.label,
            request: call.ids.request(),
        };
        let key = Family::Dedup.key(&call.tenant, &self.target);
        let Outcome { duplicate, replayed, entry, now } = call.script(&CLAIM, vec![key], arguments).await?;
        Ok(Claimed { duplicate, target: self.target, entry: entry.seen_at(now), replayed })
    }

    fn decision(reply: &Claimed) -> Option<&'static str> {
        (!reply.replayed).then_some(if reply.duplicate { "duplicate" } else { "original" })
    }
}
