//! The sliding window behind `strict`.

use proptest::collection::vec;
use proptest::prelude::*;
use redis::Commands;

use super::properties::for_all;
use super::{EPOCH, Limiter, MINUTE, MS, SECOND, WINDOW, WINDOW_COUNTS, smooth, strict};

#[test]
fn every_slot_is_the_earliest_that_a_count_of_all_calls_allows() {
    let gap = prop_oneof![Just(0), Just(1), (0..8_i64).prop_map(|n| n * 10 * SECOND), 0..20 * SECOND];
    let arrival = (gap, prop_oneof![Just(1), 1..6_i64, 1..40_i64], prop_oneof![Just(0), 0..3 * MINUTE]);
    for_all((1..40_i64, vec(arrival, 1..80)), |limiter, (limit, arrivals)| {
        let (mut now, mut taken) = (0, Vec::<(i64, i64)>::new());
        let used = |taken: &[(i64, i64)], at: i64| -> i64 {
            taken.iter().filter(|(slot, _)| at - slot < MINUTE).map(|(_, cost)| cost).sum()
        };
        for (gap, cost, max_wait) in arrivals {
            now += gap;
            let (cost, from) = (cost.min(limit), taken.last().map_or(now, |(slot, _)| now.max(*slot)));
            let openings = taken.iter().map(|(slot, _)| from.max(slot + MINUTE)).chain([from]);
            let slot = openings.filter(|at| used(&taken, *at) + cost <= limit).min().unwrap();

            let decision = limiter.acquire(now, strict(limit, MINUTE).within(max_wait).costing(cost));
            prop_assert_eq!((decision.slot, decision.shed), (slot, slot > now + max_wait));
            taken.extend((!decision.shed).then_some((slot, cost)));
            let queued = taken.last().is_some_and(|(slot, _)| *slot > now);
            prop_assert_eq!(decision.remaining, if queued { 0 } else { limit - used(&taken, now) });
        }
        Ok(())
    });
}

#[test]
fn a_tenants_windows_hold_a_million_calls_and_make_room_as_they_pass() {
    let (mut limiter, call) = (Limiter::start(), strict(10, MINUTE).at_once());
    let () = limiter.redis.hset(WINDOW_COUNTS, (EPOCH + 10 * SECOND) / MS, 999_999).unwrap();
    let replies = limiter.run(0, "acquire", [call.arguments(), call.arguments()]);
    assert_eq!(
        (replies[0]["remaining"].as_i64(), replies[1]["refused"].as_str()),
        (Some(9), Some("quota_exceeded"))
    );
    assert_eq!(limiter.run(10 * SECOND, "acquire", [call.arguments()])[0]["refused"], "quota_exceeded");
    assert_eq!(limiter.redis.zcard(WINDOW), Ok(1));
    assert_eq!(limiter.acquire(11 * SECOND, call).remaining, 8);

    limiter.reset();
    let () = limiter.redis.hset(WINDOW_COUNTS, (EPOCH + MINUTE) / MS, 1_000_000).unwrap();
    assert!(!limiter.acquire(0, smooth(1, MINUTE).at_once()).shed, "only windows are capped");
}
