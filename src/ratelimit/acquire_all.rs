use std::{cmp::Reverse, time::Duration};

use futures_util::future::select_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::MutexGuard,
    time::{Instant, sleep_until},
};

use super::{
    acquire::Admission,
    limit::{Limit, Rate},
    line::Line,
};
use crate::{
    config::Role,
    error::{Error, Result},
    input::{Many, input},
    model::{DAY, Family, Id, Key, Moment, Seconds, SpanOrZero, Target},
    service::{Call, Membership, Operation},
    store::{Bell, Script, keys, script},
};

static ACQUIRE_ALL: Script = script!("ratelimit/acquire_all", Write).sharing(keys::for_ratelimit).at_most(12);

input! {
    pub struct AcquireAll {
        /// The limits that must all be free.
        limits: Many<Limit, 2, 8>,
        /// The longest wait. The call is shed as soon as it cannot be met.
        max_wait: SpanOrZero<DAY, 1>,
        /// False never waits: the call is admitted or shed.
        block: bool = "true",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct AcquiredAll {
    #[serde(flatten)]
    admission: Admission,
    /// The key that held it longest, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    limited_by: Option<Key>,
    /// In the order of the request.
    limits: Vec<Headroom>,
}

#[derive(Serialize, JsonSchema)]
struct Headroom {
    #[serde(flatten)]
    target: Target,
    remaining: u64,
    /// When a calendar limiter's current period ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    resets_at: Option<Moment>,
    /// Present while an override sets the rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    overridden: Option<bool>,
}

#[derive(Deserialize)]
struct Outcome {
    now: Moment,
    limits: Vec<OfLimit>,
    #[serde(default)]
    replayed: bool,
}

#[derive(Deserialize)]
struct OfLimit {
    wait: Seconds,
    remaining: u64,
    resets_at: Option<Moment>,
    overridden: Option<bool>,
}

impl Outcome {
    fn wait(&self) -> Duration {
        self.limits.iter().map(|limit| limit.wait.duration()).max().unwrap_or_default()
    }

    /// That of the calendar limit with the longest wait or, among equals, the least left.
    fn resets_at(&self) -> Option<Moment> {
        let calendars = self.limits.iter().filter(|limit| limit.resets_at.is_some());
        calendars.min_by_key(|limit| (Reverse(limit.wait), limit.remaining))?.resets_at
    }

    /// The position of the limit that causes the wait.
    fn slowest(&self) -> usize {
        self.limits.iter().position(|limit| limit.wait.duration() == self.wait()).unwrap_or_default()
    }
}

/// Which of a call's lines it is first in.
type Front<'a> = Option<(usize, MutexGuard<'a, ()>)>;

/// Waits until it is worth asking Redis again: when the call is first in the line of its slowest limiter,
/// and all of its limiters should be free. `earliest` is when its own last answer said that they would be.
/// The first in a line also asks once a limiter has `changed`: it was resumed, overridden or deleted.
async fn wait_to_ask<'a>(
    lines: &'a [Membership<'a, Line>],
    changed: &mut [Bell],
    mut front: Front<'a>,
    earliest: Instant,
    deadline: Instant,
) -> Front<'a> {
    loop {
        let (free_at, slowest) = lines.iter().map(|line| line.free_at()).zip(0..).max()?;
        if free_at > deadline {
            // Another call's cost may have misled the line, so only Redis may shed this one.
            return None;
        } else if front.is_some() && free_at.max(earliest) <= Instant::now() {
            return front;
        } else if front.as_ref().is_some_and(|(line, _)| *line == slowest) {
            tokio::select! {
                () = sleep_until(free_at.max(earliest)) => {}
                _ = select_all(changed.iter_mut().map(|bell| Box::pin(bell.rung()))) => return front,
            }
        } else {
            drop(front);
            front = Some((slowest, lines[slowest].reach_front(deadline).await?));
        }
    }
}

impl AcquireAll {
    /// Costs within a factor of two share a line, so that a light call does not wait behind a much heavier one.
    fn line_names(&self, call: &Call) -> Vec<String> {
        let name = |limit: &Limit| {
            format!("{} {}", Family::Ratelimit.key(&call.tenant, &limit.target), limit.cost.0.ilog2())
        };
        self.limits.0.iter().map(name).collect()
    }

    fn rates(&self) -> Result<Vec<Rate>> {
        let limits = &self.limits.0;
        let rate = |(position, limit): (usize, &Limit)| {
            let repeated = limits[..position].iter().any(|earlier| earlier.target == limit.target);
            let twice =
                || Err(Error::invalid("key", "is that of an earlier limit. Give each a key of its own."));
            if repeated { twice() } else { limit.rate() }
                .map_err(|error| error.within(&format!("limits[{position}]")))
        };
        limits.iter().enumerate().map(rate).collect()
    }
}

impl Operation for AcquireAll {
    const NAME: &str = "ratelimit/acquire-all";
    const ABOUT: &str = "Take a slot of several limits at once, or of none";
    const ROLE: Role = Role::Runner;
    const HOLDS: bool = true;
    const DECISIONS: &[&str] = &["admitted", "waited", "shed"];
    type Reply = AcquiredAll;

    async fn run(self, call: &Call) -> Result<AcquiredAll> {
        let (rates, began) = (self.rates()?, Instant::now());
        let deadline = began + if self.block { self.max_wait.0 } else { Duration::ZERO };
        let keys: Vec<_> = self
            .limits
            .0
            .iter()
            .flat_map(|limit| Family::Ratelimit.keys(&call.tenant, &limit.target))
            .collect();
        let calendars: Vec<_> = rates.iter().filter_map(|rate| rate.calendar.clone()).collect();
        let ask = |replay_id: Option<&str>, again: bool| {
            let quota = call.service.quota(Family::Ratelimit);
            call.script_with_calendars::<Outcome>(
                &ACQUIRE_ALL,
                &keys,
                json!({"limits": rates, "quota": quota, "again": again, "replay_id": replay_id}),
                &calendars,
            )
        };
        let worth_waiting =
            |outcome: &Outcome| !outcome.wait().is_zero() && Instant::now() + outcome.wait() <= deadline;

        // Older replicas begin the id with this key, and a repeat may go to either.
        let replay_id = call.replay_id(&format!("{} {}", keys::window_counts(&call.tenant), keys.join(" ")));
        // Listening begins before the first answer, which a change could otherwise outdate unheard.
        let main_keys = keys.iter().step_by(2).filter(|_| deadline > began);
        let mut changed: Vec<_> = main_keys.map(|key| call.service.store.listen(key)).collect();
        let mut outcome = ask(replay_id.as_deref(), false).await?;
        let (replayed, mut waited) = (outcome.replayed, Seconds::default());
        let mut held_by = vec![Duration::ZERO; rates.len()];
        if worth_waiting(&outcome) {
            // Weir's own retries need a record too, or one whose reply was lost would be charged twice.
            let replay_id = replay_id.unwrap_or_else(|| Id::random().0);
            let ask_again = || call.ride_out(deadline, || ask(Some(&replay_id), true));
            let stand_in_line = async {
                let names = self.line_names(call);
                let lines: Vec<_> =
                    names.iter().map(|name| call.service.groups.join(name, Line::default)).collect();
                let mut front = None;
                loop {
                    let asked = Instant::now();
                    for (line, limit) in lines.iter().zip(&outcome.limits) {
                        line.learn(asked + limit.wait.duration());
                    }
                    if !worth_waiting(&outcome) {
                        return Ok(());
                    }
                    let slowest = outcome.slowest();
                    front = wait_to_ask(&lines, &mut changed, front.take(), asked + outcome.wait(), deadline)
                        .await;
                    held_by[slowest] += asked.elapsed();
                    outcome = ask_again().await?;
                }
            };
            call.hold(|| stand_in_line).await?;
            waited = began.elapsed().into();
        }
        held_by[outcome.slowest()] += outcome.wait();

        let (admitted, limits) = (outcome.wait().is_zero(), self.limits.0);
        let longest =
            held_by.iter().zip(&limits).filter(|(held, _)| !held.is_zero()).max_by_key(|(held, _)| **held);
        Ok(AcquiredAll {
            admission: Admission {
                admitted,
                exceeded_wait_timeout: !admitted,
                waited,
                retry_after: outcome.wait().into(),
                remaining: outcome.limits.iter().map(|limit| limit.remaining).min().unwrap_or(0),
                admit_at: admitted.then(|| outcome.now.rounded_up()),
                resets_at: outcome.resets_at(),
                overridden: outcome.limits.iter().find_map(|limit| limit.overridden),
                replayed,
            },
            limited_by: longest.map(|(_, limit)| limit.target.key.clone()),
            limits: (limits.into_iter().zip(outcome.limits))
                .map(|(limit, OfLimit { remaining, resets_at, overridden, .. })| Headroom {
                    target: limit.target,
                    remaining,
                    resets_at,
                    overridden,
                })
                .collect(),
        })
    }

    fn decision(reply: &AcquiredAll) -> Option<&'static str> {
        reply.admission.decision()
    }
}
