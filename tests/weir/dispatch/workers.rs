//! Running what was queued: retries, time-outs, the throttle, and replicas that stop.

use super::*;

#[tokio::test]
async fn an_idempotent_action_is_tried_again_only_on_a_transient_fault() {
    let hook =
        Hook::scripted(|_, delivery| Answer::status(text(&delivery.json()["name"]).parse().unwrap())).await;
    let weir = Service::with_config(&config(&hook, "")).await;
    let mut queued = Vec::new();
    for (status, tries) in [("408", 3), ("500", 3), ("507", 3), ("400", 1), ("404", 1)] {
        queued.push((queue(&weir, status, "safe").await, status, tries));
    }
    for (ids, status, tries) in queued {
        let failed = weir.until_status(&ids, "failed").await;
        assert!(failed["attempt"] == tries && text(&failed["error"]).contains(status), "{failed}");
        assert_eq!(
            hook.deliveries().iter().filter(|delivery| delivery.json()["name"] == status).count(),
            tries
        );
    }
    // Failing for good freed the idempotency key.
    queue(&weir, "400", "safe").await;
}

#[tokio::test]
async fn a_later_try_may_succeed_and_is_the_only_result() {
    let (weir, hook) = dispatcher(SHORT_TIMEOUT, [Answer::status(500), ok().once_released(), ok()]).await;
    let done = weir.until_status(&queue(&weir, "api", "safe").await, "succeeded").await;
    assert!(done["attempt"] == 3 && done.get("error").is_none(), "{done}");
    let deliveries = hook.deliveries();
    assert!((deliveries[1].at - deliveries[0].at).as_millis() >= 950, "a retry backs off");
    assert!(
        deliveries
            .iter()
            .all(|each| each.header("idempotency-key") == deliveries[0].header("idempotency-key"))
    );
    assert_has(&audit_log(&weir).await.into(), json!([{"result": "ok"}]));
}

#[tokio::test]
async fn any_other_action_runs_again_only_by_hand() {
    let (weir, hook) = dispatcher("", [Answer::status(503), ok()]).await;
    let ids = queue(&weir, "api", "once").await;
    weir.until_status(&ids, "failed").await;
    assert_eq!(results(&weir, violation("api", &["once"])).await, json!(["duplicate"]));
    assert_eq!(hook.count(), 1);

    assert_has(&weir.call("activities/retry", ids.clone()).await, json!({"status": "queued"}));
    assert_has(&weir.until_status(&ids, "succeeded").await, json!({"attempt": 2}));
    assert_eq!(hook.deliveries()[1].body, hook.deliveries()[0].body);
}

#[tokio::test]
async fn a_retry_is_refused_while_the_same_action_is_pending_again() {
    let (weir, _hook) = dispatcher("", [Answer::status(400), ok().once_released()]).await;
    let ids = queue(&weir, "api", "safe").await;
    weir.until_status(&ids, "failed").await;
    let successor = queue(&weir, "api", "safe").await;
    weir.try_call("activities/retry", ids).await.problem(409, "conflict");
    weir.until_status(&successor, "in_progress").await;
    weir.try_call("activities/cancel", successor).await.problem(409, "conflict");
}

#[tokio::test]
async fn a_timeout_is_an_unknown_outcome_until_the_true_result_arrives() {
    let (weir, hook) = dispatcher(SHORT_TIMEOUT, [ok().once_released()]).await;
    let ids = queue(&weir, "api", "once").await;
    assert!(text(&weir.until_status(&ids, "failed").await["error"]).contains("outcome unknown"));
    hook.release();
    weir.until_status(&ids, "succeeded").await;
    assert_has(&audit_log(&weir).await.into(), json!([{"result": "ok", "late": true}, {"result": "error"}]));
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn a_replica_runs_no_more_actions_at_once_than_it_has_workers() {
    let (weir, hook) = dispatcher("", [ok().once_released()]).await;
    for tenant in 0..20 {
        queue(&weir.tenant(&tenant.to_string()), "api", "once").await;
    }
    // The last worker is kept for another action.
    hook.received(15).await;
    queue(&weir, "api", "safe").await;
    hook.received(16).await;
    sleep(1.5).await;
    assert_eq!(hook.count(), 16);
    hook.release();
    hook.received(21).await;
}

#[tokio::test]
async fn workers_serve_tenants_in_turn() {
    let (weir, hook) = dispatcher("[dispatch]\nworkers = 1", [ok().once_released().after(0.05)]).await;
    dispatch_all(&weir.tenant("busy"), (0..60).map(|n| violation(n, &["once"]))).await;
    queue(&weir.tenant("quiet"), "api", "once").await;
    hook.release();
    assert!(hook.received(30).await[..30].iter().any(|delivery| delivery.json()["tenant"] == "quiet"));
}

#[tokio::test]
async fn the_throttle_delays_actions_and_loses_none() {
    let settings = "[throttle]\nretry_min = '50ms'\nretry_max = '100ms'\nlimits.once = '2/s'";
    let (weir, hook) = dispatcher(settings, [ok()]).await;
    let run = json!({"execution_id": "run"});
    weir.call_all("actions/dispatch", (0..6).map(|n| with(&violation(n, &["once"]), run.clone()))).await;
    weir.replica.audit_lines(6).await;
    let execution = weir.execution(&run["execution_id"]).await;
    assert_eq!((text(&execution["status"]), hook.count()), ("succeeded", 6));
    let activities = execution["activities"].as_array().unwrap();
    assert!(activities.iter().any(|activity| activity["throttle"]["rate_limit"] == "2/s"));
    let first_created = activities.iter().map(|activity| millis(&activity["created_at"])).min().unwrap();
    assert!(activities.iter().any(|activity| millis(&activity["updated_at"]) - first_created >= 2000));
}

/// A service whose `once` actions are all throttled, since a runner has used up the limit.
async fn at_the_limit(settings: &str) -> (Service, Hook) {
    let (weir, hook) = dispatcher(&format!("throttle.limits.once = '1/hour'\n{settings}"), [ok()]).await;
    weir.call("activities/start", input::start("run", "a", "once")).await;
    (weir, hook)
}

#[tokio::test]
async fn a_throttled_action_takes_no_worker_and_may_be_cancelled() {
    let (weir, hook) = at_the_limit("dispatch.workers = 1").await;
    let throttled = queue(&weir, "a", "once").await;
    weir.until_status(&throttled, "throttled").await;
    assert_eq!(results(&weir, violation("a", &["once"])).await, json!(["duplicate"]));
    weir.until_status(&queue(&weir, "b", "safe").await, "succeeded").await;
    weir.replica.audit_lines(2).await;
    weir.call("activities/cancel", throttled.clone()).await;

    let cancelled = with(&throttled, json!({"result": "error"}));
    let lines = weir.replica.audit_lines(3).await;
    assert_has(&lines.into(), json!([{"result": "duplicate"}, {"result": "ok"}, cancelled]));
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn a_throttled_action_times_out() {
    let (weir, hook) = at_the_limit("throttle.timeout = '1s'").await;
    let ids = queue(&weir, "a", "once").await;
    assert_has(&weir.replica.audit_lines(1).await.into(), json!([with(&ids, json!({"result": "error"}))]));
    assert_has(&weir.activity(&ids).await, json!({"status": "timed_out", "throttle": {"count": 1}}));
    assert_eq!(hook.count(), 0);
}

/// A service in the middle of an action of each kind, and a second replica that could take over.
async fn in_mid_action() -> (Service, Replica, Hook, [Value; 2]) {
    let settings = "[dispatch]\naction_timeout = '3s'";
    let (weir, hook) = dispatcher(settings, [ok().once_released(), ok().once_released(), ok()]).await;
    let ids = [queue(&weir, "api", "safe").await, queue(&weir, "api", "once").await];
    hook.received(2).await;
    weir.replica.process.signal(Signal::SIGSTOP);
    let survivor = Replica::start(&weir.redis.url(), &config(&hook, settings)).await;
    (weir, survivor, hook, ids)
}

#[tokio::test]
async fn after_a_kill_the_idempotent_action_is_taken_over_and_the_other_never_repeated() {
    let (mut weir, survivor, hook, [safe, once]) = in_mid_action().await;
    weir.replica.process.stop(Signal::SIGKILL).await;
    assert_has(&survivor.until_status(&safe, "succeeded").await, json!({"attempt": 2}));
    assert!(text(&survivor.until_status(&once, "failed").await["error"]).contains("outcome unknown"));
    assert_eq!(survivor.audit_lines(2).await.len(), 2);
    sleep(1.0).await;
    assert_eq!(hook.deliveries()[2..].iter().map(|delivery| &delivery.path).collect::<Vec<_>>(), ["/safe"]);
}

#[tokio::test]
async fn a_stalled_worker_cannot_overwrite_its_successor() {
    let (mut weir, survivor, hook, [safe, _]) = in_mid_action().await;
    let taken_over = survivor.until_status(&safe, "succeeded").await;
    hook.release();
    weir.replica.process.signal(Signal::SIGCONT);
    weir.replica.process.stop(Signal::SIGTERM).await;
    assert_eq!(survivor.activity(&safe).await, taken_over);
    assert_eq!(audit_log(&survivor).await.iter().filter(|event| event["action"] == "safe").count(), 1);
}

#[tokio::test]
async fn sigterm_lets_a_running_action_finish_and_leaves_the_queue_to_others() {
    let (mut weir, hook) = dispatcher("[dispatch]\nworkers = 1", [ok().once_released()]).await;
    let running = queue(&weir, "a", "once").await;
    hook.received(1).await;
    let waiting = queue(&weir, "b", "once").await;
    weir.replica.process.signal(Signal::SIGTERM);
    weir.replica.process.line_with("draining").await;
    // Time for a replica that does not wait for its action to exit.
    sleep(1.0).await;
    hook.release();
    assert!(weir.replica.process.exited().await.success());
    assert_has(&weir.replica.audit_lines(1).await.into(), json!([with(&running, json!({"result": "ok"}))]));

    let successor = Replica::start(&weir.redis.url(), &config(&hook, "")).await;
    successor.until_status(&waiting, "succeeded").await;
    assert_eq!(hook.count(), 2);
}
