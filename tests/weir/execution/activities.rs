//! Start, finish, retry and cancel.

use super::*;

#[tokio::test]
async fn an_activity_starts_once_and_is_then_only_reported() {
    let weir = Service::start().await;
    let input = with(&start("run", "b", "lookup"), json!({"after": ["a", 7], "definition_id": "wf"}));
    let replies = weir.call_all("activities/start", vec![input.clone(); 20]).await;
    assert_eq!(count(&replies, "started"), 1);
    let expected = json!({"activity_id": "b", "action": "lookup", "after": ["a", "7"], "attempt": 1});
    assert_has(&replies[0], with(&expected, json!({"status": "in_progress"})));
    assert!(replies[0].get("throttle").is_none() && replies[0].get("error").is_none());

    let done = weir.call("activities/finish", finish("run", "b", "succeeded")).await;
    assert_has(
        &done,
        with(&expected, json!({"status": "succeeded", "created_at": replies[0]["created_at"]})),
    );
    assert!(millis(&done["updated_at"]) >= millis(&done["created_at"]));
    assert_has(&weir.call("activities/start", input).await, json!({"started": false, "status": "succeeded"}));
    assert_has(
        &weir.execution(&json!("run")).await,
        json!({"execution_id": "run", "definition_id": "wf", "status": "succeeded", "activities": [expected]}),
    );
}

#[tokio::test]
async fn a_higher_attempt_is_throttled_afresh() {
    let weir = Service::with_config(&ONE_EMAIL_AN_HOUR.replace("1/hour", "2/hour")).await;
    for (attempt, started, status, stored) in [
        (1, true, "in_progress", 1),
        (2, true, "in_progress", 2),
        (1, false, "in_progress", 2),
        (3, false, "throttled", 3),
    ] {
        let input = with(&start("run", "a", "email"), json!({"attempt": attempt}));
        let expected = json!({"started": started, "status": status, "attempt": stored, "after": []});
        assert_has(&weir.call("activities/start", input).await, expected);
    }
}

#[tokio::test]
async fn a_failed_activity_keeps_a_kibibyte_of_its_error_until_it_is_retried() {
    let weir = Service::start().await;
    weir.call("activities/start", start("run", "a", "lookup")).await;
    let input = with(&finish("run", "a", "FAILED"), json!({"error": "€".repeat(1000)}));
    let failed = weir.call("activities/finish", input).await;
    assert_has(&failed, json!({"status": "failed", "error": "€".repeat(341)}));

    let retried = weir.call("activities/retry", ids("run", "a")).await;
    assert!(retried["status"] == "queued" && retried.get("error").is_none(), "{retried}");
    assert_has(&weir.call("activities/start", start("run", "a", "lookup")).await, json!({"started": true}));
}

#[tokio::test]
async fn each_change_is_refused_unless_the_status_allows_it() {
    let weir = after_one_email(ONE_EMAIL_AN_HOUR).await;
    let statuses = ["in_progress", "succeeded", "failed", "queued", "throttled", "cancelled"];
    for (verb, outcome, allowed) in [
        ("finish", json!("succeeded"), &["in_progress", "succeeded"][..]),
        ("finish", json!("failed"), &["in_progress", "failed"]),
        ("retry", Value::Null, &["failed"]),
        ("cancel", Value::Null, &["queued", "throttled"]),
    ] {
        for status in statuses {
            let run = format!("{verb} {outcome} {status}");
            bring_to(&weir, &run, "a", status).await;
            let mut input = ids(&run, "a");
            if !outcome.is_null() {
                input["status"] = outcome.clone();
            }
            let reply = weir.try_call(&format!("activities/{verb}"), input).await;
            if allowed.contains(&status) {
                assert_eq!(reply.status, 200, "{run}: {}", reply.body);
            } else {
                reply.problem(409, "conflict");
                assert_eq!(weir.activity(&ids(&run, "a")).await["status"], status);
            }
        }
    }
}

/// Creates an activity with that status. The tenant's email must be spent.
pub async fn bring_to(weir: &Client, run: &str, activity: &str, status: &str) {
    let action = if matches!(status, "throttled" | "cancelled") { "email" } else { "lookup" };
    let mut state = weir.call("activities/start", start(run, activity, action)).await;
    if matches!(status, "succeeded" | "failed" | "queued") {
        let outcome = status.replace("queued", "failed");
        state = weir.call("activities/finish", finish(run, activity, &outcome)).await;
    }
    match status {
        "queued" => state = weir.call("activities/retry", ids(run, activity)).await,
        "cancelled" => state = weir.call("activities/cancel", ids(run, activity)).await,
        _ => {}
    }
    assert_eq!(state["status"], status);
}

#[tokio::test]
async fn an_execution_has_one_definition_and_an_activity_one_action() {
    let weir = Service::start().await;
    let of =
        |definition: &str, activity| with(&start("run", activity, "x"), json!({"definition_id": definition}));
    weir.call("activities/start", of("one", "a")).await;
    weir.try_call("activities/start", of("two", "b")).await.problem(409, "conflict");
    weir.try_call("activities/start", start("run", "a", "y")).await.problem(409, "conflict");
    assert_has(&weir.execution(&json!("run")).await, json!({"activities": [{"action": "x"}]}));
}

#[tokio::test]
async fn what_does_not_exist_for_this_tenant_is_not_found() {
    let weir = Service::start().await;
    weir.call("activities/start", start("run", "a", "lookup")).await;
    for (client, run, activity) in
        [(&*weir, "other", "a"), (&*weir, "run", "b"), (&weir.tenant("t"), "run", "a")]
    {
        client.try_call("activities/finish", finish(run, activity, "failed")).await.problem(404, "not_found");
        client.try_call("activities/retry", ids(run, activity)).await.problem(404, "not_found");
        client.try_call("activities/cancel", ids(run, activity)).await.problem(404, "not_found");
    }
    weir.tenant("t")
        .try_call("executions/view", json!({"execution_id": "run"}))
        .await
        .problem(404, "not_found");
}

#[tokio::test]
async fn a_repeated_request_acts_once_on_any_replica() {
    let weir = Service::start().await;
    let second = weir.second_replica().await;
    for (operation, input, expected) in [
        ("activities/start", start("run", "a", "lookup"), json!({"started": true})),
        ("activities/finish", finish("run", "a", "failed"), json!({"status": "failed"})),
        ("activities/retry", ids("run", "a"), json!({"status": "queued"})),
        ("activities/cancel", ids("run", "a"), json!({"status": "cancelled"})),
    ] {
        let input = with(&input, json!({"request_id": "r1"}));
        assert_has(&weir.call(operation, input.clone()).await, expected.clone());
        assert_has(&second.call(operation, input).await, with(&expected, json!({"replayed": true})));
    }
    let another =
        weir.call("activities/start", with(&start("run", "b", "x"), json!({"request_id": "r1"}))).await;
    assert!(another["started"] == true && another["replayed"] != true, "{another}");
}

#[tokio::test]
async fn bad_input_names_its_field_and_stores_nothing() {
    let weir = Service::start().await;
    let (good, done) = (start("run", "a", "x"), finish("run", "a", "failed"));
    for (operation, base, field, value) in [
        ("activities/start", &good, "execution_id", Value::Null),
        ("activities/start", &good, "activity_id", Value::Null),
        ("activities/start", &good, "activity_id", json!("a\tb")),
        ("activities/start", &good, "action", Value::Null),
        ("activities/start", &good, "action", json!("")),
        ("activities/start", &good, "attempt", json!(0)),
        ("activities/start", &good, "after", json!((0..101).collect::<Vec<_>>())),
        ("activities/finish", &done, "status", json!("cancelled")),
        ("executions/view", &json!({}), "execution_id", Value::Null),
        ("executions/list", &json!({}), "status", json!("asleep")),
        ("executions/list", &json!({}), "page_size", json!(0)),
        ("audit/list", &json!({}), "result", json!("fine")),
        ("audit/list", &json!({}), "cursor", json!("not a cursor")),
    ] {
        let reply = weir.try_call(operation, with(base, json!({field: value}))).await;
        assert_eq!(reply.problem(400, "invalid_input")["field"], field, "{operation}");
    }
    assert_eq!(weir.redis.keys("weir:{default}*").await, [""; 0]);
}

#[tokio::test]
async fn ids_are_only_ever_text() {
    let weir = after_one_email(ONE_EMAIL_AN_HOUR).await;
    let awkward =
        ["a b  c", "}{other}:*", r#"q"\u0041\"#, "<b>é🙂</b>", "%s %1 ~", "12345678901234567890123"];
    for id in awkward {
        weir.call("activities/start", with(&start(id, id, "email"), json!({"after": [id]}))).await;
        let cancelled = weir.call("activities/cancel", ids(id, id)).await;
        assert_has(&cancelled, json!({"activity_id": id, "after": [id], "status": "cancelled"}));
    }
    let filter = json!({"status": "cancelled", "page_size": 1});
    let mut listed = weir.all_pages("executions/list", "executions", filter).await;
    listed.reverse();
    assert_eq!(column(&listed.into(), "execution_id"), json!(awkward));
}

#[tokio::test]
async fn an_execution_holds_a_thousand_activities_for_seven_days() {
    let weir = Service::start().await;
    weir.call_all("activities/start", (0..1000).map(|n| start("run", &n.to_string(), "x"))).await;
    weir.try_call("activities/start", start("run", "more", "x")).await.problem(429, "quota_exceeded");
    weir.call("activities/finish", finish("run", "0", "succeeded")).await;
    assert_eq!(weir.execution(&json!("run")).await["activities"].as_array().unwrap().len(), 1000);

    let [key] = &weir.redis.keys("weir:{default}:*:run").await[..] else { panic!("one hash holds the run") };
    assert_between(&weir.redis.on_key::<i64>("TTL", key, &[]).await.into(), 604_700.0..=604_800.0);
}

#[tokio::test]
async fn a_late_call_of_an_old_attempt_does_not_start_a_retried_activity_again() {
    let weir = Service::start().await;
    let attempt = |number: u32| with(&start("run", "a", "scan"), json!({"attempt": number}));
    weir.call("activities/start", attempt(3)).await;
    weir.call("activities/finish", finish("run", "a", "failed")).await;
    weir.call("activities/retry", ids("run", "a")).await;
    for (number, started) in [(1, true), (3, false), (4, true)] {
        assert_has(&weir.call("activities/start", attempt(number)).await, json!({"started": started}));
    }
}

#[tokio::test]
async fn an_execution_too_large_for_one_script_is_viewed_whole() {
    let weir = Service::start().await;
    let after = json!({"after": vec!["x".repeat(200); 100]});
    // One at a time: sent together, these large calls would have to share the 2.5 s that each may wait for Redis.
    for n in 0..60 {
        weir.call("activities/start", with(&start("run", &format!("a{n}"), "scan"), after.clone())).await;
    }
    let run = weir.call("executions/view", json!({"execution_id": "run"})).await;
    let ids = column(&run["activities"], "activity_id");
    assert_eq!(ids.as_array().unwrap().iter().map(text).collect::<std::collections::HashSet<_>>().len(), 60);
}

#[tokio::test]
async fn executions_that_made_too_little_room_are_still_deleted() {
    let weir = Service::start().await;
    weir.call("activities/start", start("old", "a", "scan")).await;
    weir.call("activities/finish", finish("old", "a", "succeeded")).await;
    weir.redis.on_key::<()>("HSET", "weir:{default}:activities", &["bytes", "999999999"]).await;

    weir.try_call("activities/start", start("new", "a", "scan")).await.problem(429, "quota_exceeded");
    assert_eq!(weir.redis.keys("weir:{default}:execution:*").await, [""; 0]);
}
