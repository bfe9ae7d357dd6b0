use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::limit::{Limit, Tolerance};
use crate::{
    config::Role,
    model::{DAY, Moment, Result, Seconds, Span, SpanOrZero, Target, input},
    service::{Call, Operation},
    store::{Script, keys::Family, ride_out, script},
};

static ACQUIRE: Script = script!("ratelimit/acquire", Write).sharing(super::shared_keys);

input! {
    pub struct Acquire {
        limit: Limit,
        /// The longest wait for a slot. A call that would wait longer is shed at once.
        max_wait: SpanOrZero<DAY>,
        /// False reserves the slot and returns at once, for runners with timers of their own.
        block: bool = "true",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Acquired {
    /// True only when the caller may act now.
    admitted: bool,
    /// True when the call was shed, and spent nothing.
    exceeded_wait_timeout: bool,
    waited: Seconds,
    /// The time to the reserved slot or, when shed, the wait that it would have been.
    retry_after: Seconds,
    /// How many more calls would pass at once.
    remaining: u64,
    /// The caller's slot. Absent when shed.
    #[serde(skip_serializing_if = "Option::is_none")]
    admit_at: Option<Moment>,
    #[serde(flatten)]
    target: Target,
    replayed: bool,
}

#[derive(Serialize)]
struct Arguments {
    limit: u64,
    every: Span<DAY>,
    tolerance: Tolerance,
    max_wait: u64,
    quota: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<String>,
}

#[derive(Deserialize)]
struct Offer {
    slot: Moment,
    now: Moment,
    remaining: u64,
    reserved_at: Option<Moment>,
    #[serde(default)]
    shed: bool,
    #[serde(default)]
    replayed: bool,
}

impl Operation for Acquire {
    const NAME: &str = "ratelimit/acquire";
    const ABOUT: &str = "Take a slot, waiting for it if need be";
    const ROLE: Role = Role::Runner;
    const HOLDS: bool = true;
    type Reply = Acquired;

    async fn run(self, call: &Call) -> Result<Acquired> {
        self.limit.check()?;
        let Limit { target, limit, every, tolerance } = self.limit;
        let (began, max_wait) = (Instant::now(), self.max_wait.0);
        // A replica that cannot hold the request must not reserve a slot that nobody will use.
        let no_room = if self.block && !max_wait.is_zero() { call.may_hold().err() } else { None };

        let key = Family::Ratelimit.key(&call.tenant, &target);
        let arguments = Arguments {
            limit: limit.0,
            every,
            tolerance,
            max_wait: if no_room.is_some() { 0 } else { max_wait.as_micros() as u64 },
            quota: call.service.config.quota(Family::Ratelimit),
            record: call.record(&key),
        };
        let mut offer: Offer = call.script(&ACQUIRE, vec![key], arguments).await?;
        if let Some(error) = no_room.filter(|_| offer.shed && offer.wait() <= max_wait) {
            return Err(error);
        }
        if self.block && !offer.shed && !offer.wait().is_zero() {
            call.hold(|| offer.wait_for_slot(call, began + max_wait)).await?;
        }
        Ok(Acquired {
            admitted: !offer.shed && offer.wait().is_zero(),
            exceeded_wait_timeout: offer.shed,
            waited: offer
                .reserved_at
                .filter(|_| self.block)
                .map(|since| offer.slot - since)
                .unwrap_or_default(),
            retry_after: offer.slot - offer.now,
            remaining: offer.remaining,
            admit_at: (!offer.shed).then(|| offer.slot.rounded_up()),
            target,
            replayed: offer.replayed,
        })
    }

    fn decision(reply: &Acquired) -> Option<&'static str> {
        (!reply.replayed).then_some(match reply {
            Acquired { exceeded_wait_timeout: true, .. } => "shed",
            Acquired { admitted: false, .. } => "reserved",
            _ if reply.waited > Seconds::default() => "waited",
            _ => "admitted",
        })
    }
}

impl Offer {
    fn wait(&self) -> Duration {
        (self.slot - self.now).duration()
    }

    /// This machine's timer only says when to ask. Redis's clock says whether the slot has come.
    async fn wait_for_slot(&mut self, call: &Call, deadline: Instant) -> Result<()> {
        while !self.wait().is_zero() {
            sleep(self.wait()).await;
            self.now = ride_out(deadline, || call.service.store.time(&call.tenant)).await?;
        }
        Ok(())
    }
}
