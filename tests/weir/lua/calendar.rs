//! Calendar limiters on an injected clock. The test plays the replica, and sends a period only when it is asked for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;

use super::properties::for_all;
use super::{DAY, Decision, EPOCH, HOUR, Limiter, MINUTE, SECOND, clock};
use crate::support::{Value, json, with};

/// A limiter, and the boundaries of its calendar.
struct Budget<'a> {
    limiter: &'a mut Limiter,
    limit: i64,
    boundaries: Vec<i64>,
}

impl<'a> Budget<'a> {
    fn per_minute(limiter: &'a mut Limiter, limit: i64) -> Self {
        Self { limiter, limit, boundaries: (0..2000).map(|minutes| minutes * MINUTE).collect() }
    }

    fn run(&mut self, now: i64, verb: &str, arguments: Value) -> Value {
        let mut periods = vec![];
        loop {
            let reply =
                self.limiter.run(now, verb, [with(&arguments, json!({"periods": periods}))]).remove(0);
            let Some(at) = reply["needs_period"].as_i64() else { return reply };
            let next = self.boundaries.partition_point(|boundary| EPOCH + boundary <= at);
            let boundaries = [EPOCH + self.boundaries[next - 1], EPOCH + self.boundaries[next]];
            periods.push(json!({"calendar": "day UTC", "boundaries": boundaries}));
        }
    }

    fn acquire(&mut self, now: i64, cost: i64, max_wait: i64, more: Value) -> Decision {
        let call = json!({"calendar": "day UTC", "limit": self.limit, "cost": cost, "max_wait": max_wait, "quota": 10});
        self.run(now, "acquire", with(&call, more)).into()
    }

    /// The slot and `remaining` of a call that waits as long as it takes.
    fn take(&mut self, now: i64, cost: i64) -> (i64, i64) {
        let answer = self.acquire(now, cost, 40 * DAY, json!({}));
        (answer.slot, answer.remaining)
    }

    fn check(&mut self, now: i64, held: &Decision, cost: i64) -> Decision {
        self.run(now, "check_slot", json!({"promised": with(&held.reply, json!({"cost": cost}))})).into()
    }

    fn pause_until(&mut self, now: i64, ends: i64) -> bool {
        self.run(now, "pause", json!({"ends": {"at": EPOCH + ends}}))["paused"] == true
    }

    fn adjust(&mut self, now: i64, by: i64) -> Value {
        self.run(now, "adjust", json!({"by": by}))["remaining"].clone()
    }
}

fn at(instant: &str) -> i64 {
    instant.parse::<Timestamp>().unwrap().as_microsecond() - EPOCH
}

#[test]
fn a_period_of_any_length_resets_whole_and_not_a_microsecond_early() {
    let mut limiter = Limiter::start();
    for (opens, length) in [
        (at("2100-03-14T00:00-08:00"), 23 * HOUR),
        (at("2100-11-07T00:00-07:00"), 25 * HOUR),
        (at("2100-10-03T02:30+11:00"), 30 * MINUTE),
        (at("2104-02-01T00:00Z"), 29 * DAY),
    ] {
        limiter.reset();
        let ends = opens + length;
        let mut budget =
            Budget { limiter: &mut limiter, limit: 3, boundaries: vec![opens, ends, ends + DAY] };
        assert_eq!(budget.take(opens, 3), (opens, 0));
        let shed = budget.acquire(ends - 1, 1, 0, json!({}));
        assert!(shed.shed && shed.slot == ends && shed.reply["resets_at"] == EPOCH + ends, "{shed:?}");
        assert_eq!(budget.take(ends, 1), (ends, 2));
    }
}

#[test]
fn a_reservation_counts_in_the_period_of_its_slot() {
    let mut limiter = Limiter::start();
    let mut budget = Budget::per_minute(&mut limiter, 5);
    let slots = [4, 3, 1, 2, 4].map(|cost| budget.take(SECOND, cost).0);
    assert_eq!(slots, [SECOND, MINUTE, SECOND, MINUTE, 2 * MINUTE]);
    assert_eq!(budget.adjust(MINUTE, 0), 0);
    assert_eq!(budget.adjust(2 * MINUTE, 0), 1);

    budget.acquire(2 * MINUTE, 5, HOUR, json!({"replay_id": "a"}));
    assert_eq!(budget.run(2 * MINUTE, "cancel", json!({"replay_id": "a"}))["done"], true);
    assert_eq!(budget.take(3 * MINUTE, 1), (3 * MINUTE, 4));
}

#[test]
fn debt_ends_with_the_period_and_a_refund_stops_at_the_limit() {
    let mut limiter = Limiter::start();
    let mut budget = Budget::per_minute(&mut limiter, 5);
    budget.take(0, 1);
    assert_eq!([-9, 99, -90, -5].map(|by| budget.adjust(SECOND, by)), [5, 0, 0, 1]);
    budget.adjust(SECOND, 1_000_000_000_000_000);
    assert_eq!(budget.take(MINUTE, 1), (MINUTE, 4));
    assert_eq!(budget.run(MINUTE, "sync", json!({"remaining": 2}))["remaining"], 2);
    assert_eq!(budget.take(2 * MINUTE, 1), (2 * MINUTE, 4));
}

#[test]
fn a_pause_moves_no_boundary_and_a_slot_pushed_out_of_its_period_is_booked_anew() {
    let mut limiter = Limiter::start();
    let mut budget = Budget::per_minute(&mut limiter, 2);
    budget.take(0, 2);
    let held = budget.acquire(0, 1, HOUR, json!({}));
    budget.pause_until(0, 70 * SECOND);
    let held = budget.check(MINUTE, &held, 1);
    assert_eq!((held.slot, &held.reply["resets_at"]), (70 * SECOND, &json!(EPOCH + 2 * MINUTE)));

    budget.pause_until(MINUTE, 130 * SECOND);
    let held = budget.check(70 * SECOND, &held, 1);
    assert_eq!(held.slot, 130 * SECOND);
    assert_eq!(budget.adjust(130 * SECOND, 0), 1);
}

#[test]
fn a_resume_brings_a_held_caller_into_the_current_period_and_frees_its_booking() {
    let mut limiter = Limiter::start();
    let mut budget = Budget::per_minute(&mut limiter, 3);
    budget.take(0, 1);
    budget.pause_until(0, MINUTE);
    let held = budget.acquire(0, 1, HOUR, json!({}));
    let firm = json!({"firm": true, "replay_id": "firm"});
    budget.acquire(0, 1, HOUR, firm.clone());
    budget.run(SECOND, "resume", json!({}));
    assert_eq!(budget.check(SECOND, &held, 1).slot, SECOND);
    assert_eq!(budget.acquire(SECOND, 1, HOUR, firm).slot, MINUTE);
    assert_eq!([SECOND, MINUTE].map(|now| budget.adjust(now, 0)), [1, 2]);
}

#[test]
fn the_doctor_moves_a_count_from_a_period_that_has_not_begun() {
    let (mut limiter, now) = (Limiter::start(), clock::now());
    let boundaries = (-1..4).map(|days| now + days * DAY + 12 * HOUR).collect();
    let mut budget = Budget { limiter: &mut limiter, limit: 5, boundaries };
    budget.take(now + DAY, 3);
    budget.pause_until(now + DAY, now + DAY + MINUTE);
    budget.limiter.heal();
    let answer = budget.acquire(now + 5 * MINUTE, 1, 0, json!({}));
    assert_eq!((answer.remaining, &answer.reply["resets_at"]), (1, &json!(EPOCH + now + 12 * HOUR)));

    assert_eq!(budget.take(now, 5).0, now + 12 * HOUR);
    budget.limiter.doctor(&["--repair"], 0, "ok clock");
}

#[derive(Clone, Debug)]
enum Step {
    Wait(i64),
    Acquire { cost: i64, max_wait: i64, late: i64 },
    Pause(i64),
    Resume,
    Adjust(i64),
    Sync(i64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (max_wait, late) =
        (prop_oneof![0..3 * MINUTE, Just(5 * HOUR)], prop_oneof![3 => Just(0), 1 => 0..3 * MINUTE]);
    let step = prop_oneof![
        12 => (1..=4_i64, max_wait, late).prop_map(|(cost, max_wait, late)| Step::Acquire { cost, max_wait, late }),
        5 => (0..MINUTE).prop_map(Step::Wait),
        2 => (1..4 * MINUTE).prop_map(Step::Pause),
        2 => Just(Step::Resume),
        2 => (-2..6_i64).prop_map(Step::Adjust),
        1 => (0..4_i64).prop_map(Step::Sync),
    ];
    vec(step, 1..60)
}

#[test]
fn no_period_is_over_admitted() {
    for_all((4..9_i64, steps()), |limiter, (limit, mut steps)| {
        let mut budget = Budget::per_minute(limiter, limit);
        let (mut now, mut paused_until) = (0, 0);
        // By minute: the cost of those who left, less refunds.
        let mut used = BTreeMap::<i64, i64>::new();
        // When each caller will ask, its cost and its last answer.
        let mut held: Vec<(i64, i64, Decision)> = vec![];
        steps.push(Step::Wait(6 * HOUR));
        for step in steps {
            let mut until = now;
            match step {
                Step::Wait(span) => until += span,
                Step::Acquire { cost, max_wait, late } => {
                    match budget.acquire(now, cost, max_wait, json!({})) {
                        answer if answer.shed => prop_assert!(answer.slot > now + max_wait),
                        answer if answer.slot > now => held.push((answer.slot + late, cost, answer)),
                        _ => {
                            prop_assert!(now >= paused_until);
                            *used.entry(now / MINUTE).or_default() += cost;
                        }
                    }
                }
                Step::Pause(span) if budget.pause_until(now, now + span) => {
                    paused_until = paused_until.max(now + span);
                }
                Step::Pause(_) => {}
                Step::Resume => {
                    budget.run(now, "resume", json!({}));
                    paused_until = now;
                    held.iter_mut().for_each(|(asks_at, ..)| *asks_at = now);
                }
                Step::Adjust(by) => {
                    budget.adjust(now, by);
                    *used.entry(now / MINUTE).or_default() += by.min(0);
                }
                Step::Sync(remaining) => drop(budget.run(now, "sync", json!({"remaining": remaining}))),
            }
            while let Some((at, next)) =
                held.iter().map(|held| held.0).zip(0..).min().filter(|(at, _)| *at <= until)
            {
                let (_, cost, promise) = held.remove(next);
                match budget.check(at, &promise, cost) {
                    answer if answer.shed => {}
                    answer if answer.slot > at => held.push((answer.slot, cost, answer)),
                    _ => {
                        prop_assert!(at >= paused_until);
                        *used.entry(at / MINUTE).or_default() += cost;
                    }
                }
            }
            now = until;
            prop_assert!(used.values().all(|used| *used <= limit), "{used:?}");
        }
        prop_assert!(held.is_empty());
        Ok(())
    });
}
