use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Stored};
use crate::{
    config::Role,
    error::{Error, Result},
    input::{Text, input},
    model::{DAY, Family, Id, Moment, Span, SpanOrZero, Target, millis},
    service::{Call, Operation},
    store::{Script, keys, script},
};

static CLAIM: Script = script!("dedup/claim", Write).sharing(keys::for_dedup);

pub const TEN_YEARS: u64 = 3650 * DAY;

input! {
    pub struct Claim {
        target: Target,
        /// How long later claims are duplicates; 0 is for ever.
        period: SpanOrZero<TEN_YEARS>,
        /// Lets the claim lapse after this long, unless its owner confirms it or sets its metadata.
        lease: Option<Span<TEN_YEARS>>,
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
    lease_ms: Option<u64>,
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
    const DECISIONS: &[&str] = &["original", "duplicate"];
    type Reply = Claimed;

    async fn run(self, call: &Call) -> Result<Claimed> {
        if self.lease.is_some_and(|lease| lease.0 > self.period.0 && !self.period.0.is_zero()) {
            return Err(Error::invalid(
                "lease",
                "is longer than `period`. Send a duration from 1s up to `period`.",
            ));
        }
        let arguments = Arguments {
            execution_id: call.ids.execution_id.clone().unwrap_or_else(Id::random),
            period_ms: millis(self.period.0),
            lease_ms: self.lease.map(|lease| millis(lease.0)),
            quota: call.service.quota(Family::Dedup),
            label: self.label,
            request: call.ids.request(),
        };
        let key = || Family::Dedup.key(&call.tenant, &self.target);
        let Outcome { duplicate, replayed, entry, now } =
            call.script(&CLAIM, vec![key()], arguments).await.map_err(|error| keys::blame(&key(), error))?;
        Ok(Claimed { duplicate, target: self.target, entry: entry.seen_at(now), replayed })
    }

    fn decision(reply: &Claimed) -> Option<&'static str> {
        (!reply.replayed).then_some(if reply.duplicate { "duplicate" } else { "original" })
    }
}
