//! What callers were told during a run, and what was left at its end.
//!
//! Times are milliseconds since the epoch. Redis runs on the same machine, so its times compare with ours.

use std::fmt;

use super::inject::Fault;

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub began: i64,
    pub ended: i64,
}

impl Span {
    pub fn since(began: i64) -> Self {
        Self { began, ended: now() }
    }

    pub fn length(self) -> i64 {
        self.ended - self.began
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.began <= other.ended && other.began <= self.ended
    }
}

/// One stay of an entry under a key, as a reply described it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life {
    /// `<tenant>/<key>`.
    pub key: String,
    pub claimed_at: i64,
    pub expires_at: i64,
    pub owner: String,
}

impl Life {
    /// Whatever the two say of the expiry, which moving to another shard delays.
    pub fn is(&self, other: &Self) -> bool {
        (self.claimed_at, &self.owner) == (other.claimed_at, &other.owner)
    }
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub caller: String,
    pub original: bool,
    pub life: Life,
    /// From the first try to the answer.
    pub span: Span,
    /// A try that got no answer may have made an entry that no reply describes.
    pub retried: bool,
}

/// An owner's `set-metadata` or `delete`. The metadata is always the owner's name.
#[derive(Clone, Debug)]
pub struct Change {
    pub life: Life,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Wait {
    /// The life that made the waiter a duplicate.
    pub behind: Life,
    pub timeout: i64,
    pub reason: String,
    pub metadata: Option<String>,
    /// Of the try that was answered, since a repeated wait starts afresh.
    pub span: Span,
}

/// Every limiter has the same rate, and is named after its tolerance.
pub const LIMIT_PER_SECOND: i64 = 10;
pub const TOLERANCES: [&str; 3] = ["smooth", "bursty", "strict"];

#[derive(Clone, Debug)]
pub struct Admission {
    pub tolerance: &'static str,
    pub slot: i64,
    pub answered: i64,
}

pub const PERMITS: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Action {
    pub tenant: &'static str,
    pub execution_id: String,
    pub idempotent: bool,
    /// What the dispatch answered.
    pub result: String,
    /// The activity's, at the end. Empty if Weir no longer knows it.
    pub status: String,
    pub error: String,
    /// How often the webhook received it.
    pub deliveries: usize,
}

#[derive(Clone, Debug)]
pub struct Quota {
    pub name: String,
    pub used: usize,
    /// Keys found in Redis.
    pub alive: usize,
}

/// A try that ended in a 503 or a broken connection.
#[derive(Clone, Debug)]
pub struct Failure {
    pub span: Span,
    pub may_be_held: bool,
    pub cause: String,
}

#[derive(Clone, Debug)]
pub struct Injected {
    pub fault: Fault,
    /// Until every replica could write for every tenant again.
    pub span: Span,
    /// The part of that after the fault was undone.
    pub recovery: i64,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub claims: Vec<Claim>,
    pub hand_offs: Vec<Change>,
    pub deletes: Vec<Change>,
    pub waits: Vec<Wait>,
    pub admissions: Vec<Admission>,
    /// For each permit, a time during which its holder surely had it.
    pub permits: Vec<Span>,
    pub actions: Vec<Action>,
    pub quotas: Vec<Quota>,
    pub faults: Vec<Injected>,
    pub failures: Vec<Failure>,
    pub answers: usize,
    pub replays: usize,
    /// Calls that were never answered, however often they were repeated.
    pub abandoned: Vec<String>,
}

impl History {
    pub fn originals(&self) -> usize {
        self.claims.iter().filter(|claim| claim.original).count()
    }

    pub fn prompt_failures(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(|failure| !failure.may_be_held)
    }
}

impl fmt::Display for History {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let failed = self.actions.iter().filter(|action| action.status == "failed").count();
        let repeated = self.actions.iter().filter(|action| action.deliveries > 1).count();
        let slowest = self.prompt_failures().map(|failure| failure.span.length()).max();
        let figures = [
            ("faults", self.faults.len()),
            ("calls answered", self.answers),
            ("  as replays", self.replays),
            ("tries failed", self.failures.len()),
            ("  slowest, ms", slowest.unwrap_or(0) as usize),
            ("claims", self.claims.len()),
            ("  originals", self.originals()),
            ("waits", self.waits.len()),
            ("admissions", self.admissions.len()),
            ("permits", self.permits.len()),
            ("actions", self.actions.len()),
            ("  outcome unknown", failed),
            ("  delivered again", repeated),
        ];
        figures.iter().try_for_each(|(name, figure)| writeln!(out, "{name:20}{figure:>8}"))?;
        for fault in Fault::ALL {
            let times = self.faults.iter().filter(|each| each.fault == fault).map(|each| each.recovery);
            writeln!(out, "recovery from {fault:?}, ms: {:?}", times.collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
