use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{
    entry::{Snapshot, Stored},
    watcher::{Reading, Watcher},
};
use crate::{
    config::Role,
    error::{Error, Result},
    input::{choice, input},
    model::{Family, MINUTE, Seconds, SpanOrZero, Target},
    service::{Call, Operation},
};

input! {
    pub struct Wait {
        target: Target,
        /// How long to wait.
        timeout: SpanOrZero<{ 30 * MINUTE }, 1> = "30m",
    }
}

choice! {
    pub enum Reason {
        Metadata = "metadata",
        NotFound = "not_found",
        Expired = "expired",
        LeaseExpired = "lease_expired",
        Deleted = "deleted",
        Timeout = "timeout",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Waited {
    /// Why the wait ended.
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<String>,
    /// False only when there was no entry to wait for.
    existed_during_wait: bool,
    waited: Seconds,
    #[serde(flatten)]
    target: Target,
}

type Ending = (Reason, Option<String>);

impl Operation for Wait {
    const NAME: &str = "dedup/wait";
    const ABOUT: &str = "Wait until the original sets the entry's metadata";
    const ROLE: Role = Role::Viewer;
    const HOLDS: bool = true;
    const DECISIONS: &[&str] = &["metadata", "not_found", "expired", "lease_expired", "deleted", "timeout"];
    type Reply = Waited;

    async fn run(self, call: &Call) -> Result<Waited> {
        let began = Instant::now();
        let key = Family::Dedup.key(&call.tenant, &self.target);
        let mut waited = Seconds::default();
        let (reason, metadata) = match Snapshot::read(&call.service.store, &call.tenant, &key).await?.entry {
            None => (Reason::NotFound, None),
            Some(Stored { metadata: Some(metadata), .. }) => (Reason::Metadata, Some(metadata)),
            Some(_) if self.timeout.0.is_zero() => (Reason::Timeout, None),
            Some(claim) => {
                let ending = call.hold(|| follow(call, &key, claim, began + self.timeout.0)).await?;
                waited = began.elapsed().into();
                ending
            }
        };
        Ok(Waited {
            reason,
            metadata,
            existed_during_wait: reason != Reason::NotFound,
            waited,
            target: self.target,
        })
    }

    fn decision(reply: &Waited) -> Option<&'static str> {
        Some(reply.reason.as_str())
    }
}

/// Follows the claim that the caller first saw, to its end or to the deadline.
async fn follow(call: &Call, key: &str, mut claim: Stored, deadline: Instant) -> Result<Ending> {
    let (store, joined) = (&call.service.store, Instant::now());
    let watcher = call.service.groups.join(key, || Watcher::start(store, &call.tenant, key));
    let mut readings = watcher.readings.subscribe();
    readings.mark_changed();
    while timeout_at(deadline, readings.changed()).await.is_ok() {
        let Some(Reading { began, snapshot }) = readings.borrow_and_update().clone() else { continue };
        let snapshot = match snapshot {
            _ if began >= joined => snapshot?,
            // A reading from before this waiter joined may be older than the waiter's own first read.
            Ok(Snapshot { entry: Some(entry), .. }) if entry.is_like(&claim) => continue,
            _ => call.ride_out(deadline, || Snapshot::read(store, &call.tenant, key)).await?,
        };
        if let Some(ending) = ending(&mut claim, snapshot) {
            return Ok(ending);
        }
    }
    // Answering `timeout` claims that no metadata came. So Redis is read once more, and if it is away, Weir says so.
    let last = Snapshot::read(store, &call.tenant, key).await.map_err(|error| match error.is_outage() {
        true => Error::outage("Redis did not answer when the wait ran out"),
        false => error,
    })?;
    Ok(ending(&mut claim, last).unwrap_or((Reason::Timeout, None)))
}

/// How the wait ends, if it does. Otherwise `claim` is brought up to date.
fn ending(claim: &mut Stored, snapshot: Snapshot) -> Option<Ending> {
    match snapshot.entry {
        Some(entry) if entry.is_same_claim(claim) => {
            *claim = entry;
            claim.metadata.take().map(|metadata| (Reason::Metadata, Some(metadata)))
        }
        _ if claim.expires_at().is_some_and(|expiry| expiry <= snapshot.now) => {
            Some((if claim.is_leased() { Reason::LeaseExpired } else { Reason::Expired }, None))
        }
        _ => Some((Reason::Deleted, None)),
    }
}
