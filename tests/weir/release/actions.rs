//! Dispatched actions, shared between the two builds. The pair only accepts them, so that each test
//! can choose which build performs them.

use super::builds::{Build, ConfinedRedis};
use super::pair::*;
use crate::support::*;

const NO_WORKERS: &str = "[dispatch]\nworkers = 0\n";

fn page(name: &str) -> Value {
    violation(name, json!({"type": "page", "params": {"queue": 7}}))
}

async fn audited(pair: &Pair) -> Value {
    column(&pair.agreed("audit/list", json!({})).await["events"], "result")
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_queued_action_is_performed_once_by_the_other() {
    let hook = Hook::start().await;
    let action = webhook("page", &hook);
    both_ways(&format!("{NO_WORKERS}{action}"), async |pair| {
        let earlier = hook.count();
        let [reply, repeat] = pair.replayed("actions/dispatch", page("api")).await;
        let ids = queued(&reply);
        assert_eq!(queued(&repeat), ids);
        let duplicate = json!({"results": [{"result": "duplicate"}]});
        assert_has(&pair.second.call("actions/dispatch", page("api")).await, duplicate.clone());

        let _worker = pair.second_build.serve(&pair.redis, &action).await;
        pair.first.until_status(&ids, "succeeded").await;
        assert_has(&pair.first.call("actions/dispatch", page("api")).await, duplicate);
        let [delivery] = &hook.deliveries()[earlier..] else { panic!("{:?}", hook.deliveries()) };
        assert_eq!(delivery.header("idempotency-key"), ids["activity_id"]);
        let sent = json!({
            "tenant": "default", "type": "page", "rule": "privileged", "gvk": "v1/Pod", "namespace": "prod",
            "name": "api", "uid": "uid-1", "severity": "high", "message": "runs as root", "params": {"queue": 7},
        });
        assert_has(&delivery.json(), with(&sent, ids.clone()));

        pair.agreed("executions/view", json!({"execution_id": ids["execution_id"]})).await;
        assert_eq!(audited(pair).await, json!(["duplicate", "ok", "duplicate"]));
        let newest = pair.first.call("audit/list", json!({"page_size": 1})).await;
        let rest = pair.second.call("audit/list", json!({"cursor": newest["next_cursor"]})).await;
        assert_eq!(column(&rest["events"], "result"), json!(["ok", "duplicate"]));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn workers_of_both_builds_drain_one_queue() {
    let hook = Hook::start().await;
    both_ways(&webhook("page", &hook), async |pair| {
        let earlier = hook.count();
        let violations: Vec<_> = (0..30).map(|pod| page(&format!("pod-{pod}"))).collect();
        let (of_first, of_second) = tokio::join!(
            pair.first.call_all("actions/dispatch", violations.clone()),
            pair.second.call_all("actions/dispatch", violations),
        );
        let mut accepted = [of_first, of_second].concat();
        accepted.retain(|reply| reply["results"][0]["result"] != "duplicate");
        for reply in &accepted {
            pair.first.until_status(&queued(reply), "succeeded").await;
        }
        assert_eq!((accepted.len(), hook.count() - earlier), (30, 30));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn they_share_each_rate_limit_and_the_cap_on_the_queue() {
    let hook = Hook::start().await;
    both_ways(&format!("{NO_WORKERS}queue = 1\n{}", webhook("page", &hook)), async |pair| {
        for per in ["target", "rule"] {
            let limited = violation("api", json!({"type": "page", "rateLimit": "1/hour", "per": per}));
            let ids = queued(&pair.first.call("actions/dispatch", limited.clone()).await);
            pair.second.call("actions/dispatch", page("another")).await;
            pair.second.call("activities/cancel", ids).await;
            pair.second.call("actions/dispatch", limited).await;
        }
        assert_eq!(audited(pair).await, json!(["ratelimited", "error", "dropped"].repeat(2)));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_failed_action_is_retried_by_the_other() {
    let hook = Hook::answering([400, 200, 400, 200].map(Answer::status)).await;
    let action = webhook("page", &hook);
    both_ways(&format!("{NO_WORKERS}{action}"), async |pair| {
        let ids = queued(&pair.first.call("actions/dispatch", page("api")).await);
        let worker = pair.first_build.serve(&pair.redis, &action).await;
        pair.second.until_status(&ids, "failed").await;
        drop(worker);

        let _worker = pair.second_build.serve(&pair.redis, &action).await;
        pair.second.call("activities/retry", ids.clone()).await;
        assert_has(&pair.first.until_status(&ids, "succeeded").await, json!({"attempt": 2}));
        assert_eq!(audited(pair).await, json!(["ok", "error"]));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_throttled_action_is_performed_by_the_other() {
    let hook = Hook::start().await;
    let action = webhook("page", &hook);
    let throttle = "[throttle]\nlimits = { page = '1/hour' }\nretry_min = 0.2\nretry_max = 0.3\n";
    both_ways(&format!("{NO_WORKERS}{action}"), async |pair| {
        let worker = pair.first_build.serve(&pair.redis, &format!("{throttle}{action}")).await;
        let passed = queued(&pair.second.call("actions/dispatch", page("api")).await);
        pair.second.until_status(&passed, "succeeded").await;
        let ids = queued(&pair.second.call("actions/dispatch", page("web")).await);
        pair.second.until_status(&ids, "throttled").await;
        drop(worker);

        let _unlimited = pair.second_build.serve(&pair.redis, &action).await;
        assert_has(&pair.first.until_status(&ids, "succeeded").await, json!({"attempt": 1, "throttle": {}}));
    })
    .await;
}

/// Kills a replica in the middle of two actions, with only the other build left to notice.
async fn assert_takes_over(dying: Build, surviving: Build) {
    let redis = ConfinedRedis::start().await;
    let hook = Hook::answering([Answer::status(200).once_released()]).await;
    let (once, repeatable) = (webhook("once", &hook), webhook("repeatable", &hook));
    let config = format!("[dispatch]\naction_timeout = '5s'\n{once}{repeatable}idempotent = true");
    let mut worker = dying.serve(&redis, &config).await;
    let once = queued(&worker.call("actions/dispatch", violation("api", json!({"type": "once"}))).await);
    let repeatable =
        queued(&worker.call("actions/dispatch", violation("api", json!({"type": "repeatable"}))).await);
    hook.received(2).await;
    worker.process.stop(Signal::SIGKILL).await;
    hook.release();

    let survivor = surviving.serve(&redis, &config).await;
    assert_has(&survivor.until_status(&repeatable, "succeeded").await, json!({"attempt": 2}));
    assert_has(&survivor.until_status(&once, "failed").await, json!({"attempt": 1}));
    assert_eq!(hook.count(), 3);
    redis.assert_sound().await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn the_work_of_a_dead_replica_is_settled_by_the_other() {
    tokio::join!(
        assert_takes_over(Build::Released, Build::Current),
        assert_takes_over(Build::Current, Build::Released),
    );
}
