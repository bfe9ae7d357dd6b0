//! A write repeated with its `request_id` acts once, on any replica.

use crate::support::input::*;
use crate::support::*;

fn attempt(input: &Value, request_id: &str) -> Value {
    with(input, json!({"request_id": request_id}))
}

#[tokio::test]
async fn the_original_claimant_stays_the_original() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let input = claim("k", 60);
    let first = weir.call("dedup/claim", attempt(&input, "r1")).await;
    let replay = json!({
        "duplicate": false, "replayed": true, "duplicates": 0,
        "expires_at": first["expires_at"], "originating_execution_id": first["originating_execution_id"],
    });

    assert_has(&other.call("dedup/claim", attempt(&input, "r1")).await, replay.clone());
    assert_has(
        &other.header("idempotency-key", "r1").call("dedup/claim", input.clone()).await,
        replay.clone(),
    );
    assert_has(
        &other.header("idempotency-key", "r9").call("dedup/claim", attempt(&input, "r1")).await,
        replay,
    );

    let different_calls = [
        json!({"request_id": "r2"}),
        json!({"request_id": "r2"}),
        json!({"request_id": "r1", "execution_id": "another"}),
        json!({"request_id": "r1", "definition_id": "another"}),
    ];
    for (duplicates, ids) in (1..).zip(different_calls) {
        let reply = weir.call("dedup/claim", with(&input, ids)).await;
        assert_has(&reply, json!({"duplicate": true, "replayed": false, "duplicates": duplicates}));
    }
}

#[tokio::test]
async fn a_claim_is_replayed_only_while_it_lives() {
    let weir = Service::start().await;
    weir.call("dedup/claim", attempt(&claim("k", 60), "r1")).await;
    weir.call("dedup/delete", key("k")).await;
    weir.call("dedup/claim", attempt(&claim("k", 60), "r2")).await;
    assert_has(&weir.call("dedup/claim", attempt(&claim("k", 60), "r1")).await, json!({"duplicate": true}));
}

#[tokio::test]
async fn a_repeated_write_has_its_first_result_and_does_not_undo_later_ones() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let own = |input: Value| with(&input, json!({"scope": "definition", "definition_id": "wf"}));
    let state = async || {
        let entry = weir.call("dedup/view", own(key("k"))).await;
        (entry["metadata"].clone(), weir.call("quota/view", json!({})).await)
    };
    let write_anew = async || {
        weir.call("dedup/claim", own(claim("k", 60))).await;
        weir.call("dedup/set-metadata", own(metadata("k", "later"))).await;
        weir.call("ratelimit/acquire", own(rate("k", "smooth", 1, "1h"))).await;
        weir.call("quota/set", json!({"dedup": 99})).await;
    };

    // One request id throughout: the operation is part of what makes a call the same.
    for (operation, input, result) in [
        ("dedup/set-metadata", own(metadata("k", "earlier")), json!({"updated": true})),
        ("dedup/delete", own(key("k")), json!({"deleted": true})),
        ("dedup/delete", own(key("absent")), json!({"deleted": false})),
        ("ratelimit/delete", own(key("k")), json!({"deleted": true})),
        (
            "definitions/delete",
            json!({"definition_id": "wf"}),
            json!({"entries_deleted": 1, "limiters_deleted": 1}),
        ),
        ("quota/set", json!({"dedup": 5}), json!({"dedup": {"limit": 5}})),
    ] {
        write_anew().await;
        let first = weir.call(operation, attempt(&input, "r")).await;
        assert_has(&first, with(&result, json!({"replayed": false})));
        write_anew().await;
        let before = state().await;
        assert_eq!(
            other.call(operation, attempt(&input, "r")).await,
            with(&first, json!({"replayed": true}))
        );
        assert_eq!(state().await, before, "{operation} acted twice");
    }
}

#[tokio::test]
async fn racing_repeats_of_an_acquire_are_charged_once() {
    let weir = Service::start().await;
    let replies =
        weir.call_all("ratelimit/acquire", vec![attempt(&rate("k", "bursty", 5, "1h"), "r"); 20]).await;
    assert_eq!((count(&replies, "admitted"), count(&replies, "replayed")), (20, 19));
    assert_has(&weir.call("ratelimit/view", key("k")).await, json!({"remaining": 4}));
}

#[tokio::test]
async fn a_reservation_is_resumed_on_another_replica() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let limit = rate("k", "smooth", 1, "2s");
    weir.call("ratelimit/acquire", limit.clone()).await;
    let booked = weir.call("ratelimit/acquire", attempt(&booking(&limit), "r")).await;

    let resumed =
        other.call("ratelimit/acquire", with(&limit, json!({"request_id": "r", "max_wait": 60}))).await;
    assert_has(&resumed, json!({"admitted": true, "replayed": true}));
    // A replica that is over 0.4 s late for a slot moves it, so the slot may be later than it was booked.
    assert!(millis(&resumed["admit_at"]) >= millis(&booked["admit_at"]), "{booked} became {resumed}");
    let after_the_slot = other.call("ratelimit/acquire", attempt(&booking(&limit), "r")).await;
    assert_has(&after_the_slot, json!({"admitted": true, "retry_after": 0, "admit_at": resumed["admit_at"]}));

    // A slot that is still far off cannot have been missed, so it is exactly the same.
    let distant = attempt(&booking(&rate("hourly", "smooth", 1, "1h")), "r");
    weir.call("ratelimit/acquire", rate("hourly", "smooth", 1, "1h")).await;
    let booked = weir.call("ratelimit/acquire", distant.clone()).await;
    let repeat = other.call("ratelimit/acquire", distant).await;
    assert_has(&repeat, json!({"admitted": false, "replayed": true, "admit_at": booked["admit_at"]}));
}

#[tokio::test]
async fn the_repeat_of_a_shed_call_is_a_new_attempt() {
    let weir = Service::start().await;
    let limit = rate("k", "smooth", 1, "1h");
    weir.call("ratelimit/acquire", limit.clone()).await;
    assert_has(&weir.call("ratelimit/acquire", attempt(&limit, "r")).await, json!({"admitted": false}));
    weir.call("ratelimit/delete", key("k")).await;
    let repeat = weir.call("ratelimit/acquire", attempt(&limit, "r")).await;
    assert_has(&repeat, json!({"admitted": true, "replayed": false}));
}
