//! Rate limits, shared between the two builds. The rates are so slow that no slot opens during a test.

use super::builds::{Build, ConfinedRedis};
use super::pair::*;
use crate::support::*;

const TOLERANCES: [&str; 3] = ["smooth", "bursty", "strict"];

/// A call, which does not wait, to the limiter that is named after its tolerance.
fn acquire(tolerance: &str, limit: u32) -> Value {
    at(tolerance, json!({"tolerance": tolerance, "limit": limit, "every": "1h", "max_wait": 0}))
}

/// A call that books a slot of a limit of one an hour.
fn reserve(tolerance: &str, request_id: &str) -> Value {
    with(&acquire(tolerance, 1), json!({"max_wait": "24h", "block": false, "request_id": request_id}))
}

/// Asserts that `later` has the slot `seconds` after that of `earlier`. Each is rounded to the millisecond.
#[track_caller]
fn assert_slots_apart(earlier: &Value, later: &Value, seconds: i64) {
    let apart = millis(&later["admit_at"]) - millis(&earlier["admit_at"]);
    assert!((apart - seconds * 1000).abs() <= 1, "{apart} ms from {earlier} to {later}");
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn together_they_share_one_limit() {
    both_ways("", async |pair| {
        for (tolerance, at_once) in [("smooth", 1), ("bursty", 10), ("strict", 10)] {
            let replies = pair.race("ratelimit/acquire", acquire(tolerance, 10), 20).await;
            assert_eq!(count(&replies, "admitted"), at_once, "{tolerance}");
            let limiter = pair.agreed("ratelimit/view", key(tolerance)).await;
            assert_has(&limiter, json!({"limit": 10, "every": 3600, "tolerance": tolerance, "remaining": 0}));

            pair.assert_replays("ratelimit/delete", key(tolerance), json!({"deleted": true})).await;
            let afresh = pair.second.call("ratelimit/acquire", acquire(tolerance, 10)).await;
            assert_has(&afresh, json!({"admitted": true, "remaining": at_once - 1}));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_cost_is_charged_once_and_outlasts_a_change_of_rate_by_the_other() {
    both_ways("", async |pair| {
        let costly = |tolerance| with(&acquire(tolerance, 10), json!({"cost": 3}));
        let mut limits = [costly("bursty"), costly("strict")];
        for limit in &mut limits {
            pair.assert_replays(
                "ratelimit/acquire",
                limit.clone(),
                json!({"admitted": true, "remaining": 7}),
            )
            .await;
            limit.as_object_mut().unwrap().remove("max_wait");
        }
        let charged = json!({"admitted": true, "limits": [{"remaining": 4}, {"remaining": 4}]});
        pair.assert_replays("ratelimit/acquire-all", json!({"limits": limits, "max_wait": 0}), charged).await;

        // A bucket keeps its 4 slots in hand. A window counts its 6 calls against the new limit.
        for (tolerance, remaining) in [("bursty", 3), ("strict", 1)] {
            pair.second.call("ratelimit/acquire", acquire(tolerance, 8)).await;
            let limiter = pair.agreed("ratelimit/view", key(tolerance)).await;
            assert_has(&limiter, json!({"limit": 8, "remaining": remaining}));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_reservation_is_resumed_and_cancelled_by_the_other() {
    both_ways("", async |pair| {
        for tolerance in TOLERANCES {
            let passed = pair.second.call("ratelimit/acquire", acquire(tolerance, 1)).await;
            let booked = pair.first.call("ratelimit/acquire", reserve(tolerance, "booking")).await;
            assert_slots_apart(&passed, &booked, 3600);
            let resumed = pair.second.call("ratelimit/acquire", reserve(tolerance, "booking")).await;
            assert_has(
                &resumed,
                json!({"admitted": false, "replayed": true, "admit_at": booked["admit_at"]}),
            );

            let cancel = at(tolerance, json!({"request_id": "booking"}));
            for (replica, replayed) in [(&pair.second, false), (&pair.first, true)] {
                let reply = replica.call("ratelimit/cancel", cancel.clone()).await;
                assert_has(&reply, json!({"cancelled": true, "replayed": replayed}));
            }
            let heir = pair.first.call("ratelimit/acquire", reserve(tolerance, "heir")).await;
            assert_slots_apart(&booked, &heir, 0);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_held_caller_is_shed_by_a_cancel_through_the_other() {
    both_ways("", async |pair| {
        pair.second.call("ratelimit/acquire", acquire("smooth", 1)).await;
        pair.second.call("ratelimit/acquire", reserve("smooth", "booking")).await;
        let resume = with(&reserve("smooth", "booking"), json!({"block": true}));
        let held = pair.first.hold("ratelimit/acquire", resume).await;
        let cancel =
            pair.second.call("ratelimit/cancel", at("smooth", json!({"request_id": "booking"}))).await;
        assert_has(&cancel, json!({"cancelled": true}));
        assert_has(&held.await.unwrap(), json!({"admitted": false, "exceeded_wait_timeout": true}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_pause_moves_the_slots_that_the_other_gave_out() {
    both_ways("", async |pair| {
        for tolerance in TOLERANCES {
            pair.second.call("ratelimit/acquire", acquire(tolerance, 1)).await;
            let booked = pair.second.call("ratelimit/acquire", reserve(tolerance, "booking")).await;

            let [pause, repeat] =
                pair.replayed("ratelimit/pause", at(tolerance, json!({"duration": "2h"}))).await;
            let until = json!({"paused_until": text(&pause["paused_until"])});
            assert_has(&repeat, until.clone());
            assert_has(&pair.agreed("ratelimit/view", key(tolerance)).await, until.clone());
            let shorter = pair.second.call("ratelimit/pause", at(tolerance, json!({"duration": "1m"}))).await;
            assert_has(&shorter, until);

            let moved = pair.second.call("ratelimit/acquire", reserve(tolerance, "booking")).await;
            assert_slots_apart(&booked, &moved, 7200);
            let next = pair.first.call("ratelimit/acquire", reserve(tolerance, "next")).await;
            assert_slots_apart(&moved, &next, 3600);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn the_release_honours_debt_and_fails_on_a_calendar_limiter() {
    let redis = ConfinedRedis::start().await;
    let (released, current) =
        (Build::Released.serve(&redis, "").await, Build::Current.serve(&redis, "").await);
    for tolerance in TOLERANCES {
        current.call("ratelimit/acquire", acquire(tolerance, 10)).await;
        current.call("ratelimit/sync", at(tolerance, json!({"remaining": 5}))).await;
        current.call("ratelimit/adjust", at(tolerance, json!({"by": 30}))).await;
        let shed = released.call("ratelimit/acquire", acquire(tolerance, 10)).await;
        assert!(shed["admitted"] == false && number(&shed["retry_after"]) > 3500.0, "{shed}");
    }

    current.call("ratelimit/acquire", at("budget", json!({"limit": 5, "per": "month", "max_wait": 0}))).await;
    for (operation, input) in [
        ("ratelimit/acquire", at("budget", json!({"limit": 9, "max_wait": 0}))),
        ("ratelimit/pause", at("budget", json!({"duration": 9}))),
        ("ratelimit/view", key("budget")),
        ("ratelimit/list", json!({"scope": "cid"})),
    ] {
        released.try_call(operation, input).await.problem(503, "unavailable");
    }
    assert_has(&current.call("ratelimit/view", key("budget")).await, json!({"limit": 5, "per": "month"}));
    redis.assert_sound().await;
}
