//! Judges a history. It reads nothing else: no clock, no Redis, no Weir.

use std::collections::{BTreeMap, BTreeSet};

use super::history::*;
use super::inject::Fault;

/// Replies give times to the millisecond.
const ROUNDING: i64 = 1;
/// Weir promises 3 s. The rest is for a loaded machine.
const SLOWEST_REFUSAL: i64 = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    OneOriginal,
    RetriesAreRecognised,
    EveryCallEnds,
    WaitsAreTruthful,
    NoOverAdmission,
    NoActionLost,
    NoActionRepeated,
    QuotasAreExact,
    RefusalsAreQuick,
    ScriptFlushIsUnseen,
    /// An idle run would keep all of the others.
    EnoughHappened,
}

/// The evidence against each promise that was broken.
#[derive(Debug, Default)]
pub struct Breaches(pub BTreeMap<Promise, Vec<String>>);

impl Breaches {
    fn require(&mut self, promise: Promise, kept: bool, evidence: impl std::fmt::Debug) {
        if !kept {
            self.0.entry(promise).or_default().push(format!("{evidence:?}"));
        }
    }
}

/// `planned` are the faults that the run must have gone through.
pub fn check(history: &History, planned: &[Fault]) -> Breaches {
    let mut breaches = Breaches::default();
    for key in by_key(history).values() {
        claims(key, &mut breaches);
        for wait in &key.waits {
            breaches.require(Promise::WaitsAreTruthful, key.bears_out(wait), wait);
        }
    }
    admissions(history, &mut breaches);
    permits(history, &mut breaches);
    actions(history, &mut breaches);
    failures(history, &mut breaches);
    for Quota { name, used, alive } in &history.quotas {
        breaches.require(
            Promise::QuotasAreExact,
            used == alive,
            format_args!("{name}: {used} used, {alive} alive"),
        );
    }
    coverage(history, planned, &mut breaches);
    breaches
}

/// All that happened under one key.
#[derive(Default)]
struct Key<'a> {
    claims: Vec<&'a Claim>,
    lives: BTreeSet<&'a Life>,
    hand_offs: Vec<&'a Change>,
    deletes: Vec<&'a Change>,
    waits: Vec<&'a Wait>,
    reshards: Vec<Span>,
}

fn by_key(history: &History) -> BTreeMap<&str, Key<'_>> {
    let mut keys = BTreeMap::<&str, Key>::new();
    for claim in &history.claims {
        let key = keys.entry(&claim.life.key).or_default();
        key.claims.push(claim);
        key.lives.insert(&claim.life);
    }
    history.hand_offs.iter().for_each(|each| keys.entry(&each.life.key).or_default().hand_offs.push(each));
    history.deletes.iter().for_each(|each| keys.entry(&each.life.key).or_default().deletes.push(each));
    history.waits.iter().for_each(|each| keys.entry(&each.behind.key).or_default().waits.push(each));
    let reshards = history.faults.iter().filter(|each| each.fault == Fault::Reshard).map(|each| each.span);
    keys.values_mut().for_each(|key| key.reshards.extend(reshards.clone()));
    keys
}

impl Key<'_> {
    /// Redis sends a key to another shard with the time that it has left, so the journey adds to its life.
    fn latest_end(&self, life: &Life) -> i64 {
        let lived = Span { began: life.claimed_at, ended: life.expires_at };
        let journeys = self.reshards.iter().filter(|reshard| reshard.overlaps(lived));
        life.expires_at + journeys.map(|reshard| reshard.length()).sum::<i64>()
    }

    fn may_be_over(&self, life: &Life, at: i64) -> bool {
        let is_deleted = |delete: &&Change| delete.life.is(life) && delete.span.began <= at + ROUNDING;
        life.expires_at <= at + ROUNDING || self.deletes.iter().any(is_deleted)
    }

    /// Whether what happened to the key allows the wait to have ended as it said.
    fn bears_out(&self, wait: &Wait) -> bool {
        let Span { began, ended } = wait.span;
        let deadline = began + wait.timeout;
        let first_is_over = self.may_be_over(&wait.behind, ended);
        // Once the first life is over, the waiter may have followed one that no reply describes.
        let followed_unknown = first_is_over
            && self.claims.iter().any(|claim| {
                let period = claim.life.expires_at - claim.life.claimed_at;
                claim.retried && wait.span.overlaps(Span { ended: claim.span.ended + period, ..claim.span })
            });
        match (wait.reason.as_str(), &wait.metadata) {
            ("metadata", Some(metadata)) => self.hand_offs.iter().any(|Change { life, span }| {
                life.owner == *metadata && wait.span.overlaps(Span { ended: self.latest_end(life), ..*span })
            }),
            ("not_found", None) => first_is_over,
            ("expired", None) => {
                let expired = |life: &&Life| {
                    life.expires_at <= ended + ROUNDING && began - ROUNDING <= self.latest_end(life)
                };
                followed_unknown || first_is_over && self.lives.iter().any(expired)
            }
            ("deleted", None) => {
                followed_unknown || first_is_over && self.deletes.iter().any(|it| it.span.overlaps(wait.span))
            }
            ("timeout", None) => {
                let settled = |life: &Life| {
                    let mut changes = self.hand_offs.iter().chain(&self.deletes);
                    self.latest_end(life) < deadline - ROUNDING
                        || changes.any(|change| change.life.is(life) && change.span.ended < deadline)
                };
                let still_open = self.lives.iter().any(|life| life.claimed_at <= ended && !settled(life));
                deadline <= ended + ROUNDING && (still_open || followed_unknown)
            }
            _ => false,
        }
    }
}

fn claims(key: &Key, breaches: &mut Breaches) {
    for (life, next) in key.lives.iter().zip(key.lives.iter().skip(1)) {
        let only_moved = life.is(next) && next.expires_at <= key.latest_end(life);
        breaches.require(
            Promise::OneOriginal,
            only_moved || key.may_be_over(life, next.claimed_at),
            (life, next),
        );
    }
    // Callers have unique names, so a life has one original if only its owner is told so.
    for claim in &key.claims {
        let owns = claim.caller == claim.life.owner;
        breaches.require(Promise::OneOriginal, owns || !claim.original, claim);
        breaches.require(Promise::RetriesAreRecognised, claim.original || !owns, claim);
    }
}

fn admissions(history: &History, breaches: &mut Breaches) {
    for admission in &history.admissions {
        breaches.require(
            Promise::NoOverAdmission,
            admission.slot <= admission.answered + ROUNDING,
            admission,
        );
    }
    for tolerance in TOLERANCES {
        let granted = history.admissions.iter().filter(|admission| admission.tolerance == tolerance);
        let mut slots: Vec<_> = granted.map(|admission| admission.slot).collect();
        slots.sort_unstable();
        let most_in = |span: i64| match tolerance {
            "smooth" => 1 + span * LIMIT_PER_SECOND / 1000,
            "bursty" => LIMIT_PER_SECOND + span * LIMIT_PER_SECOND / 1000,
            _ => LIMIT_PER_SECOND * (1 + span / 1000),
        };
        for (index, first) in slots.iter().enumerate() {
            let mut spans = slots[index..].iter().zip(1..);
            let excess = spans.find(|(last, count)| *count > most_in(*last - first + ROUNDING));
            breaches.require(Promise::NoOverAdmission, excess.is_none(), (tolerance, first, excess));
        }
    }
}

fn permits(history: &History, breaches: &mut Breaches) {
    for permit in &history.permits {
        let holders = history.permits.iter().filter(|it| (it.began..it.ended).contains(&permit.began));
        breaches.require(Promise::NoOverAdmission, holders.count() <= PERMITS, ("permit", permit));
    }
}

fn actions(history: &History, breaches: &mut Breaches) {
    for action in &history.actions {
        // Each violation has a target of its own, so only its own retry could be its duplicate.
        breaches.require(Promise::RetriesAreRecognised, action.result != "duplicate", action);
        let accounted_for = match (action.result.as_str(), action.status.as_str()) {
            ("queued", "succeeded") => action.deliveries > 0,
            ("queued", "failed") => action.error.contains("outcome unknown"),
            ("queued", _) => false,
            _ => true,
        };
        breaches.require(Promise::NoActionLost, accounted_for, action);
        let most = match (action.result.as_str(), action.idempotent) {
            ("dropped", _) => 0,
            (_, true) => 3,
            (_, false) => 1,
        };
        breaches.require(Promise::NoActionRepeated, action.deliveries <= most, action);
    }
}

fn failures(history: &History, breaches: &mut Breaches) {
    breaches.require(Promise::EveryCallEnds, history.abandoned.is_empty(), &history.abandoned);
    for failure in history.prompt_failures() {
        breaches.require(Promise::RefusalsAreQuick, failure.span.length() <= SLOWEST_REFUSAL, failure);
    }
    for flush in history.faults.iter().filter(|each| each.fault == Fault::FlushScripts) {
        for Failure { span, cause, .. } in &history.failures {
            let within = flush.span.began <= span.began && span.ended < flush.span.ended;
            breaches.require(Promise::ScriptFlushIsUnseen, !within, (span, cause));
        }
    }
}

fn coverage(history: &History, planned: &[Fault], breaches: &mut Breaches) {
    let mut need = |what: &str, least: usize, found: usize| {
        breaches.require(Promise::EnoughHappened, found >= least, format_args!("{what}: {found} of {least}"));
    };
    need("originals", 20, history.originals());
    need("duplicates", 20, history.claims.len() - history.originals());
    need("replays", 1, history.replays);
    need("permits", 10, history.permits.len());
    need("quotas in use", 2, history.quotas.iter().filter(|quota| quota.alive > 0).count());
    for reason in ["metadata", "expired", "deleted", "timeout"] {
        need(reason, 1, history.waits.iter().filter(|wait| wait.reason == reason).count());
    }
    for tolerance in TOLERANCES {
        need(tolerance, 20, history.admissions.iter().filter(|each| each.tolerance == tolerance).count());
    }
    for (kind, idempotent) in [("idempotent actions", true), ("other actions", false)] {
        let succeeded = history.actions.iter().filter(|action| action.status == "succeeded");
        need(kind, 20, succeeded.filter(|action| action.idempotent == idempotent).count());
    }
    for &fault in planned {
        let was_felt = |span| history.failures.iter().any(|failure| failure.span.overlaps(span));
        let injected = history.faults.iter().filter(|each| each.fault == fault);
        let counted = injected.filter(|each| !fault.is_an_outage() || was_felt(each.span));
        need(&format!("{fault:?}"), 1, counted.count());
    }
}
