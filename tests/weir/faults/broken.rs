//! The checker can fail: a sound history, broken in one way at a time.

use super::checker::Promise::{self, *};
use super::checker::check;
use super::history::*;
use super::inject::Fault;

const PLANNED: [Fault; 2] = [Fault::FlushScripts, Fault::FreezeRedis];

fn span(began: i64, ended: i64) -> Span {
    Span { began, ended }
}

/// One key lives every 10 s, for 2 s, and its waiters end in each way by turns.
fn sound() -> History {
    let mut history = History { replays: 1, ..History::default() };
    for n in 0..20 {
        let at = n * 10_000;
        let owner = format!("run-{n}");
        let life = Life { key: "acme/k".into(), claimed_at: at, expires_at: at + 2000, owner: owner.clone() };
        for (caller, original) in [(owner.clone(), true), (format!("late-{n}"), false)] {
            let life = life.clone();
            history.claims.push(Claim { caller, original, life, span: span(at, at + 5), retried: false });
        }
        let endings =
            [("metadata", 3000, 110), ("deleted", 3000, 110), ("expired", 3000, 2010), ("timeout", 500, 520)];
        let (reason, timeout, took) = endings[n as usize % 4];
        let change = Change { life: life.clone(), span: span(at + 100, at + 105) };
        match reason {
            "metadata" => history.hand_offs.push(change),
            "deleted" => history.deletes.push(change),
            _ => {}
        }
        let (metadata, span) = ((reason == "metadata").then(|| owner.clone()), span(at + 10, at + took));
        history.waits.push(Wait { behind: life, timeout, reason: reason.into(), metadata, span });

        // Each limiter is used to the full.
        let slots = [n * 100, (n - 9).max(0) * 100, n / 10 * 1000];
        let admit = |(tolerance, slot)| Admission { tolerance, slot, answered: slot };
        history.admissions.extend(TOLERANCES.into_iter().zip(slots).map(admit));
        history.permits.push(Span { began: n * 100, ended: n * 100 + 200 });
        history.actions.extend([false, true].map(|idempotent| Action {
            idempotent,
            result: "queued".into(),
            status: "succeeded".into(),
            deliveries: 1 + usize::from(idempotent),
            ..Action::default()
        }));
    }
    history.quotas = ["dedup", "ratelimit"].map(|name| Quota { name: name.into(), used: 3, alive: 3 }).into();
    let inject = |(fault, span)| Injected { fault, span, recovery: 0 };
    history.faults = PLANNED.into_iter().zip([span(0, 1000), span(2000, 5000)]).map(inject).collect();
    history.failures.push(failure(2000, 4000));
    history
}

fn failure(began: i64, ended: i64) -> Failure {
    Failure { span: span(began, ended), may_be_held: false, cause: "503".into() }
}

/// Asserts that the damage breaks this promise and no other.
#[track_caller]
fn breaks(promise: Promise, damage: impl FnOnce(&mut History)) {
    let mut history = sound();
    damage(&mut history);
    let breaches = check(&history, &PLANNED).0;
    assert!(breaches.keys().eq([&promise]), "{breaches:#?}");
}

/// A new original, some time into the life that `history.claims[index]` began.
fn usurp(history: &mut History, index: usize, after: i64) {
    let mut claim = history.claims[index].clone();
    claim.life.claimed_at += after;
    (claim.caller, claim.life.owner) = ("usurper".into(), "usurper".into());
    history.claims.push(claim);
}

/// Adds a copy of the wait at `index`, which ends in another way.
fn misreport(history: &mut History, index: usize, reason: &str, metadata: Option<&str>) {
    let wait = history.waits[index].clone();
    history.waits.push(Wait { reason: reason.into(), metadata: metadata.map(String::from), ..wait });
}

#[test]
fn a_sound_history_passes_and_so_does_a_claim_after_a_delete() {
    let mut history = sound();
    usurp(&mut history, 2, 200);
    let breaches = check(&history, &PLANNED).0;
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn a_second_original_is_caught() {
    breaks(OneOriginal, |history| history.claims.push(Claim { original: true, ..history.claims[1].clone() }));
    breaks(OneOriginal, |history| usurp(history, 0, 1990));
    breaks(OneOriginal, |history| usurp(history, 2, 50));
}

#[test]
fn only_a_reshard_excuses_a_later_expiry() {
    breaks(OneOriginal, |history| history.claims[1].life.expires_at += 50);
    let mut history = sound();
    history.claims[1].life.expires_at += 50;
    history.faults.push(Injected { fault: Fault::Reshard, span: span(1000, 1100), recovery: 0 });
    assert!(check(&history, &PLANNED).0.is_empty());
}

#[test]
fn a_retry_that_is_its_own_duplicate_is_caught() {
    breaks(RetriesAreRecognised, |history| history.claims[1].caller = "run-0".into());
    breaks(RetriesAreRecognised, |history| {
        history.actions.push(Action { result: "duplicate".into(), ..Action::default() });
    });
}

#[test]
fn a_waiter_that_hangs_or_is_misled_is_caught() {
    breaks(EveryCallEnds, |history| history.abandoned.push("dedup/wait".into()));
    breaks(WaitsAreTruthful, |history| misreport(history, 4, "metadata", Some("run-0")));
    breaks(WaitsAreTruthful, |history| misreport(history, 0, "metadata", Some("run-4")));
    breaks(WaitsAreTruthful, |history| misreport(history, 1, "expired", None));
    breaks(WaitsAreTruthful, |history| misreport(history, 2, "deleted", None));
    breaks(WaitsAreTruthful, |history| misreport(history, 3, "not_found", None));
    breaks(WaitsAreTruthful, |history| history.waits[3].span.ended -= 100);
    breaks(WaitsAreTruthful, |history| {
        history.hand_offs.push(Change { life: history.waits[3].behind.clone(), span: span(30_100, 30_105) });
    });
}

#[test]
fn one_admission_too_many_or_too_early_is_caught() {
    for tolerance in TOLERANCES {
        breaks(NoOverAdmission, |it| it.admissions.push(Admission { tolerance, slot: 950, answered: 950 }));
    }
    breaks(NoOverAdmission, |history| history.admissions[3].answered -= 10);
    breaks(NoOverAdmission, |history| history.permits.push(span(150, 160)));
}

#[test]
fn a_lost_or_repeated_action_is_caught() {
    breaks(NoActionLost, |history| history.actions[0].deliveries = 0);
    for status in ["", "queued", "in_progress", "failed"] {
        let action = Action { result: "queued".into(), status: status.into(), ..Action::default() };
        breaks(NoActionLost, |history| history.actions.push(action));
    }
    breaks(NoActionRepeated, |history| history.actions[0].deliveries = 2);
    breaks(NoActionRepeated, |history| history.actions[1].deliveries = 4);
    breaks(NoActionRepeated, |history| history.actions[1].result = "dropped".into());
}

#[test]
fn a_drifting_quota_and_a_slow_or_needless_refusal_are_caught() {
    breaks(QuotasAreExact, |history| history.quotas[0].used += 1);
    breaks(RefusalsAreQuick, |history| history.failures.push(failure(2000, 9000)));
    breaks(ScriptFlushIsUnseen, |history| history.failures.push(failure(10, 20)));
}

#[test]
fn a_run_in_which_too_little_happened_is_caught() {
    breaks(EnoughHappened, |history| *history = History::default());
    breaks(EnoughHappened, |history| history.waits.retain(|wait| wait.reason != "deleted"));
    breaks(EnoughHappened, |history| history.faults.truncate(1));
    breaks(EnoughHappened, |history| history.failures.clear());
}
