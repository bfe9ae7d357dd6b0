//! Volume limits: who is throttled, for how long, and what is shown of it.

use super::*;

fn quick_retries(rate: &str, timeout: &str) -> String {
    format!(
        "[throttle]\nretry_min = '50ms'\nretry_max = '100ms'\ntimeout = '{timeout}'\nlimits.email = '{rate}'"
    )
}

#[tokio::test]
async fn a_tenants_workflows_share_the_limit_across_replicas() {
    let config = "[throttle]\nlimits.email = '4/min'";
    let weir = Service::with_config(config).await;
    let second = Replica::start(&weir.redis.url(), config).await;
    let emails = |workflow: &'static str| {
        (0..10)
            .map(move |n| with(&start(workflow, &n.to_string(), "email"), json!({"definition_id": workflow})))
    };
    let (here, there) = tokio::join!(
        weir.call_all("activities/start", emails("one")),
        second.call_all("activities/start", emails("two"))
    );
    let replies = [here, there].concat();
    assert_eq!(count(&replies, "started"), 4);

    let throttled: Vec<_> = replies.iter().filter(|reply| reply["started"] == false).collect();
    for reply in &throttled {
        let at = &reply["created_at"];
        let throttle = json!({"rate_limit": "4/min", "count": 1, "started_at": at, "last_throttled_at": at});
        assert_has(reply, json!({"status": "throttled", "throttle": throttle}));
        assert_between(&reply["retry_after"], 30.0..=180.0);
    }
    assert!(throttled.iter().any(|reply| reply["retry_after"] != throttled[0]["retry_after"]), "no jitter");

    let listed = |used, throttled| {
        let email = json!({"action": "email", "rate_limit": "4/min", "used": used, "throttled": throttled});
        json!({"actions": [with(&email, json!({"sustained": false}))]})
    };
    assert_has(&weir.call("throttle/list", json!({})).await, listed(4, 16));
    assert_has(&weir.tenant("other").call("throttle/list", json!({})).await, listed(0, 0));
    assert_eq!(count(&weir.tenant("other").call_all("activities/start", emails("one")).await, "started"), 4);
    let unlimited = (0..50).map(|n| start("free", &n.to_string(), "lookup"));
    assert_eq!(count(&weir.call_all("activities/start", unlimited).await, "started"), 50);
}

#[tokio::test]
async fn asking_again_early_is_no_attempt() {
    let weir = after_one_email(ONE_EMAIL_AN_HOUR).await;
    let first = weir.call("activities/start", start("run", "a", "email")).await;
    let again = weir.call("activities/start", start("run", "a", "email")).await;
    assert_eq!(again["throttle"], first["throttle"]);
    assert_between(&again["retry_after"], 500.0..=number(&first["retry_after"]));
}

#[tokio::test]
async fn a_held_start_is_retried_until_it_passes_and_keeps_its_throttle_record() {
    let weir = Service::with_config(&quick_retries("1/s", "1h")).await;
    let calls = ["a", "b", "c"].map(|activity| held_email("run", activity));
    let mut replies = weir.call_all("activities/start", calls).await;
    assert_eq!(count(&replies, "started"), 3);
    replies.sort_by_key(|reply| millis(&reply["updated_at"]));
    assert!(
        replies
            .windows(2)
            .all(|pair| millis(&pair[1]["updated_at"]) - millis(&pair[0]["updated_at"]) >= 1000)
    );

    let (last, throttle) = (&replies[2], &replies[2]["throttle"]);
    assert_between(&throttle["count"], 2.0..=1000.0);
    assert_eq!(throttle["started_at"], last["created_at"]);
    assert!(millis(&throttle["last_throttled_at"]) > millis(&throttle["started_at"]));
    let done = weir.call("activities/finish", finish("run", text(&last["activity_id"]), "succeeded")).await;
    assert_eq!(&done["throttle"], throttle);
}

#[tokio::test]
async fn a_caller_that_hung_up_is_not_started() {
    let weir = after_one_email(&quick_retries("1/hour", "1h")).await;
    weir.hold("activities/start", held_email("run", "a")).await.abort();
    weir.until_holding(0).await;
    // A replica sends its writes in order, so any attempt that was under way is done after this one.
    weir.call("dedup/delete", input::key("k")).await;
    let before = weir.activity(&ids("run", "a")).await;
    sleep(0.5).await;
    assert_eq!(weir.activity(&ids("run", "a")).await, before);
}

#[tokio::test]
async fn cancelling_on_another_replica_wakes_the_held_caller() {
    let weir = after_one_email(ONE_EMAIL_AN_HOUR).await;
    let held = weir.hold("activities/start", held_email("run", "a")).await;
    weir.until_status(&ids("run", "a"), "throttled").await;
    weir.second_replica().await.call("activities/cancel", ids("run", "a")).await;
    assert_has(
        &held.await.unwrap(),
        json!({"started": false, "status": "cancelled", "throttle": {"count": 1}}),
    );
    assert_has(&weir.call("throttle/list", json!({})).await, json!({"actions": [{"throttled": 0}]}));
}

#[tokio::test]
async fn a_held_call_for_an_abandoned_attempt_neither_starts_nor_spins() {
    let weir = after_one_email(&quick_retries("1/hour", "2s")).await;
    let stale = weir.hold("activities/start", held_email("run", "a")).await;
    weir.call("activities/start", with(&start("run", "a", "email"), json!({"attempt": 2}))).await;
    assert_has(&stale.await.unwrap(), json!({"started": false, "attempt": 2}));
    assert_between(&weir.metric("weir_script_calls_total").await.into(), 1.0..=200.0);
}

#[tokio::test]
async fn a_held_start_ends_at_the_timeout_though_its_next_try_is_later() {
    let weir = after_one_email(&format!("{ONE_EMAIL_AN_HOUR}timeout = '500ms'")).await;
    let reply = weir.call("activities/start", held_email("run", "a")).await;
    assert_has(&reply, json!({"started": false, "status": "timed_out"}));
    assert!(millis(&reply["updated_at"]) - millis(&reply["created_at"]) >= 500);
}

#[tokio::test]
async fn it_times_out_with_nobody_asking_and_only_a_manual_retry_revives_it() {
    let weir = after_one_email(&quick_retries("1/hour", "2s")).await;
    weir.call("activities/start", start("run", "a", "email")).await;
    let failed =
        async || weir.call("executions/list", json!({"status": "failed"})).await["executions"] != json!([]);
    eventually("the execution is listed as failed", failed).await;

    let again = weir.call("activities/start", with(&held_email("run", "a"), json!({"attempt": 2}))).await;
    assert_has(&again, json!({"started": false, "status": "timed_out", "throttle": {"count": 1}}));
    assert_has(&weir.call("activities/retry", ids("run", "a")).await, json!({"status": "queued"}));
    let revived = weir.call("activities/start", start("run", "a", "email")).await;
    assert_has(&revived, json!({"status": "throttled", "throttle": {"count": 2}}));
}
