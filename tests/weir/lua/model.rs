//! Random histories of one limiter, judged by when its callers really leave.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::properties::for_all;
use super::{Decision, Limiter, MS, Rate, SECOND};
use crate::support::json;

const EVERY: i64 = 12 * SECOND;

#[derive(Clone, Debug)]
enum Step {
    Wait(i64),
    /// If it is held, the caller first asks for its slot `late`, as after an outage.
    Acquire {
        cost: i64,
        max_wait: i64,
        late: i64,
    },
    Change {
        limit: i64,
    },
    Pause(i64),
    /// Counts back from the newest held caller.
    Cancel(usize),
    Adjust(i64),
    Sync {
        remaining: i64,
        reset_in: Option<i64>,
    },
    Resume,
    Override {
        limit: i64,
        duration: i64,
    },
    ClearOverride,
}

fn steps(late: impl Strategy<Value = i64> + 'static) -> impl Strategy<Value = Vec<Step>> {
    vec(step(late), 1..60)
}

fn step(late: impl Strategy<Value = i64> + 'static) -> impl Strategy<Value = Step> {
    let cost = prop_oneof![3 => Just(1), 1 => 1..=6_i64];
    let max_wait = prop_oneof![1 => Just(0), 1 => 0..3 * EVERY, 3 => Just(100 * EVERY)];
    prop_oneof![
        12 => (cost, max_wait, late).prop_map(|(cost, max_wait, late)| Step::Acquire { cost, max_wait, late }),
        6 => (0..EVERY / 2).prop_map(Step::Wait),
        2 => (0..4 * EVERY).prop_map(Step::Wait),
        1 => (1..=6_i64).prop_map(|limit| Step::Change { limit }),
        2 => (SECOND..2 * EVERY).prop_map(Step::Pause),
        2 => (0..3_usize).prop_map(Step::Cancel),
    ]
}

/// Callers' steps, mixed with corrections of up to `most_refund` and with what the person on call does.
fn steered_steps(most_refund: i64) -> impl Strategy<Value = Vec<Step>> {
    let sync = (0..4_i64, proptest::option::of(-EVERY..2 * EVERY));
    let step = prop_oneof![
        20 => step(Just(0)),
        3 => (-most_refund..9).prop_map(Step::Adjust),
        2 => sync.prop_map(|(remaining, reset_in)| Step::Sync { remaining, reset_in }),
        2 => Just(Step::Resume),
        1 => (1..=6_i64, SECOND..4 * EVERY).prop_map(|(limit, duration)| Step::Override { limit, duration }),
        1 => Just(Step::ClearOverride),
    ];
    vec(step, 1..80)
}

fn rates() -> impl Strategy<Value = Rate> {
    let tolerance = prop_oneof![Just("smooth"), Just("bursty"), Just("strict")];
    (1..=6_i64, tolerance).prop_map(|(limit, tolerance)| Rate { limit, every: EVERY, tolerance })
}

#[derive(Clone, Copy, Debug)]
struct Caller {
    id: usize,
    cost: i64,
    limit: i64,
    /// How many changes of limit came before it.
    era: usize,
    deadline: i64,
}

struct Held {
    caller: Caller,
    promise: Decision,
    late: i64,
}

struct History<'a> {
    limiter: &'a mut Limiter,
    rate: Rate,
    era: usize,
    now: i64,
    paused_until: i64,
    held: Vec<Held>,
    /// Who was promised each slot, on the limiter's own clock.
    promised: BTreeMap<i64, usize>,
    left: Vec<(i64, Caller)>,
    /// When slots were given back, and how many.
    refunds: Vec<(i64, i64)>,
    /// A `strict` limiter refuses a cost over its override's limit.
    most_cost: i64,
}

impl<'a> History<'a> {
    /// Plays the steps until nobody is held, and returns who left when.
    fn play(limiter: &'a mut Limiter, rate: Rate, steps: Vec<Step>) -> Vec<(i64, Caller)> {
        Self::played(limiter, rate, steps).left
    }

    fn played(limiter: &'a mut Limiter, rate: Rate, steps: Vec<Step>) -> Self {
        let (held, promised, left, refunds) = Default::default();
        let mut history = Self {
            limiter,
            rate,
            era: 0,
            now: 0,
            paused_until: 0,
            held,
            promised,
            left,
            refunds,
            most_cost: i64::MAX,
        };
        for (id, step) in steps.into_iter().enumerate() {
            match step {
                Step::Wait(span) => history.advance(history.now + span),
                Step::Acquire { cost, max_wait, late } => history.acquire(id, cost, max_wait, late),
                Step::Change { limit } => (history.rate.limit, history.era) = (limit, history.era + 1),
                Step::Pause(duration) => history.pause(duration),
                Step::Cancel(back) => history.cancel(back),
                Step::Adjust(by) => history.adjust(by),
                Step::Sync { remaining, reset_in } => history.sync(remaining, reset_in),
                Step::Resume => history.resume(),
                Step::Override { limit, duration } => history.set_override(limit, duration),
                Step::ClearOverride => drop(history.limiter.run(history.now, "clear_override", [json!({})])),
            }
        }
        history.advance(i64::MAX);
        history
    }

    fn acquire(&mut self, id: usize, cost: i64, max_wait: i64, late: i64) {
        let Rate { limit, tolerance, .. } = self.rate;
        let caller = Caller {
            id,
            cost: cost.min(limit).min(self.most_cost),
            limit,
            era: self.era,
            deadline: self.now + max_wait,
        };
        let answer =
            self.limiter.acquire(self.now, self.rate.within(max_wait).costing(caller.cost).named(id));
        if let Some(shift) = answer.reply["shift"].as_i64().filter(|_| tolerance != "strict") {
            assert_eq!(self.promised.insert(answer.slot - shift, id), None, "a slot was promised twice");
        }
        self.follow(caller, answer, late);
    }

    fn follow(&mut self, caller: Caller, answer: Decision, late: i64) {
        assert_eq!(answer.shed, answer.slot > caller.deadline, "{caller:?} got {answer:?}");
        if answer.shed {
            return;
        }
        if answer.slot > self.now {
            self.held.push(Held { caller, promise: answer, late });
        } else {
            assert!(self.now >= self.paused_until, "{caller:?} left during a pause");
            self.left.push((self.now, caller));
        }
    }

    fn advance(&mut self, until: i64) {
        let wakes = |held: &Held| held.promise.slot + held.late;
        while let Some((at, next)) = self.held.iter().map(wakes).zip(0..).min().filter(|(at, _)| *at <= until)
        {
            self.now = at;
            let Held { caller, promise, late } = self.held.remove(next);
            // Half of the callers have no replay_id, as when they send no `request_id`.
            let replay_id = (caller.id % 2 == 0).then(|| caller.id.to_string());
            let answer = self.limiter.check_slot(at, &promise, replay_id.as_deref(), late > 0);
            self.follow(caller, answer, 0);
        }
        self.now = until;
    }

    fn pause(&mut self, duration: i64) {
        if self.limiter.pause(self.now, duration) {
            self.paused_until = self.paused_until.max(self.now + duration);
        }
    }

    fn adjust(&mut self, by: i64) {
        let answer = self.limiter.adjust(self.now, by);
        if by < 0 && answer["adjusted"] == true {
            assert_ne!(self.rate.tolerance, "strict");
            self.refunds.push((self.now, -by));
            // A slot that was given back may be promised again.
            self.promised.clear();
        }
    }

    fn sync(&mut self, remaining: i64, reset_in: Option<i64>) {
        let before = self.limiter.adjust(self.now, 0)["remaining"].as_i64();
        let after = self.limiter.sync(self.now, remaining, reset_in.map(|span| self.now + span));
        let Some(before) = before else { return };
        let is_stale = reset_in.is_some_and(|span| span <= 0);
        assert_eq!(after["remaining"], if is_stale { before } else { before.min(remaining) });
        if let (0, Some(span)) = (remaining, reset_in) {
            self.paused_until = self.paused_until.max(self.now + span);
        }
    }

    fn resume(&mut self) {
        if self.limiter.run(self.now, "resume", [json!({})])[0]["done"] == true {
            self.paused_until = self.now;
            for Held { caller, promise, late } in std::mem::take(&mut self.held) {
                let answer = self.limiter.check_slot(self.now, &promise, Some(&caller.id.to_string()), false);
                self.follow(caller, answer, late);
            }
        }
    }

    fn set_override(&mut self, limit: i64, duration: i64) {
        let rate = json!({"limit": limit, "every": EVERY, "duration": duration, "most_strict": 100});
        self.limiter.run(self.now, "override", [rate]);
        if self.rate.tolerance == "strict" {
            self.most_cost = self.most_cost.min(limit);
        }
    }

    fn cancel(&mut self, back: usize) {
        self.held.sort_by_key(|held| held.caller.id);
        let Some(place) = self.held.len().checked_sub(back + 1) else { return };
        let replay_id = self.held[place].caller.id.to_string();
        if self.limiter.cancel(self.now, &replay_id) {
            assert_eq!(back, 0, "only the last reservation can be cancelled");
            let Held { caller, promise, .. } = self.held.remove(place);
            assert!(self.limiter.check_slot(self.now, &promise, Some(&replay_id), false).shed);
            self.promised.retain(|_, id| *id != caller.id);
        }
    }
}

/// Checks every span between two departures.
fn assert_within_rate(rate: Rate, left: &[(i64, Caller)]) {
    assert_within_rate_and_refunds(rate, left, &[]);
}

fn assert_within_rate_and_refunds(rate: Rate, left: &[(i64, Caller)], refunds: &[(i64, i64)]) {
    let limit = rate.limit;
    for (first, (start, _)) in left.iter().enumerate() {
        let mut units = 0;
        for (end, last) in &left[first..] {
            units += last.cost;
            // Slots are rounded up to the microsecond.
            let regained = (end - start + 2) * limit / EVERY;
            let allowed = match rate.tolerance {
                "smooth" => last.cost + regained,
                "bursty" => limit + regained,
                _ => limit * (1 + (end - start) / EVERY),
            };
            let refunded: i64 = refunds.iter().filter(|(at, _)| at <= end).map(|(_, slots)| slots).sum();
            assert!(units <= allowed + refunded, "{units} units from {start} to {end} in {left:?}");
        }
    }
}

#[test]
fn punctual_callers_leave_in_order_and_within_the_limit_that_they_named() {
    for_all((rates(), steps(Just(0))), |limiter, (rate, steps)| {
        let highest = highest_limit(rate, &steps);
        let mut left = History::play(limiter, rate, steps);
        left.sort_by_key(|(at, caller)| (*at, caller.id));
        prop_assert!(left.is_sorted_by_key(|(_, caller)| caller.id), "out of order: {left:?}");
        assert_within_rate(highest, &left);
        for era in left.chunk_by(|(_, one), (_, next)| one.era == next.era) {
            assert_within_rate(Rate { limit: era[0].1.limit, ..rate }, era);
        }
        Ok(())
    });
}

#[test]
fn callers_who_miss_their_slots_never_crowd_a_span() {
    let late = prop_oneof![2 => Just(0), 1 => 1..500 * MS, 2 => 1..3 * EVERY];
    for_all((rates(), steps(late)), |limiter, (rate, steps)| {
        assert_within_rate(highest_limit(rate, &steps), &History::play(limiter, rate, steps));
        Ok(())
    });
}

#[test]
fn no_mix_of_corrections_resumes_and_overrides_mints_a_slot() {
    // Without refunds the bound is tight, so no other step can hide behind one.
    for most_refund in [0, 3] {
        for_all((rates(), steered_steps(most_refund)), |limiter, (rate, steps)| {
            let highest = highest_limit(rate, &steps);
            let History { left, refunds, .. } = History::played(limiter, rate, steps);
            assert_within_rate_and_refunds(highest, &left, &refunds);
            Ok(())
        });
    }
}

fn highest_limit(rate: Rate, steps: &[Step]) -> Rate {
    let limits = steps.iter().filter_map(|step| match step {
        Step::Change { limit } | Step::Override { limit, .. } => Some(*limit),
        _ => None,
    });
    Rate { limit: limits.fold(rate.limit, i64::max), ..rate }
}
