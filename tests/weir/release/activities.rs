//! Runners' activities and the throttle, shared between the two builds.

use super::pair::*;
use crate::support::*;

const ONE_AN_HOUR: &str = "[throttle]\nlimits = { email = '1/hour' }\n";

fn email(activity_id: &str) -> Value {
    step(activity_id, json!({"action": "email", "block": false}))
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn an_execution_is_carried_on_by_the_other() {
    both_ways("", async |pair| {
        let start = with(&email("notify"), json!({"after": ["scan"], "definition_id": "triage"}));
        pair.assert_replays("activities/start", start, json!({"started": true, "after": ["scan"]})).await;
        pair.second
            .call("activities/finish", step("notify", json!({"status": "failed", "error": "bounced"})))
            .await;
        assert_has(
            &pair.agreed("executions/view", json!({"execution_id": "run"})).await,
            json!({"definition_id": "triage", "status": "failed", "activities": [{"error": "bounced"}]}),
        );

        pair.assert_replays("activities/retry", step("notify", json!({})), json!({"status": "queued"})).await;
        assert_has(&pair.second.call("activities/start", email("notify")).await, json!({"started": true}));
        let succeeded = json!({"status": "succeeded"});
        pair.assert_replays("activities/finish", step("notify", succeeded.clone()), succeeded.clone()).await;
        assert_has(
            &pair.agreed("executions/list", succeeded).await,
            json!({"executions": [{"execution_id": "run", "activity_count": 1}]}),
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_list_of_executions_goes_on_from_a_cursor_of_the_other() {
    both_ways("", async |pair| {
        for (replica, id) in [(&pair.first, "older"), (&pair.second, "newer")] {
            replica.call("activities/start", with(&email("notify"), json!({"execution_id": id}))).await;
        }
        let page = pair.first.call("executions/list", json!({"page_size": 1})).await;
        let rest = pair.second.call("executions/list", json!({"cursor": page["next_cursor"]})).await;
        assert_has(&page, json!({"executions": [{"execution_id": "newer"}]}));
        assert_has(&rest, json!({"executions": [{"execution_id": "older"}]}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn they_share_one_throttle_and_a_cancel_ends_a_start_that_the_other_holds() {
    // No attempt is due during the test, so only the other build's signal can end the held start.
    both_ways(&format!("{ONE_AN_HOUR}retry_min = '1h'\nretry_max = '1h'"), async |pair| {
        assert_has(&pair.first.call("activities/start", email("a")).await, json!({"started": true}));
        let held = pair.second.hold("activities/start", with(&email("b"), json!({"block": true}))).await;
        pair.first.until_status(&step("b", json!({})), "throttled").await;
        assert_has(
            &pair.agreed("executions/view", json!({"execution_id": "run"})).await,
            json!({"status": "throttled", "activities": [{}, {"throttle": {"count": 1}}]}),
        );
        assert_has(
            &pair.agreed("throttle/list", json!({})).await,
            json!({"actions": [{"action": "email", "used": 1, "throttled": 1, "sustained": false}]}),
        );

        pair.assert_replays("activities/cancel", step("b", json!({})), json!({"status": "cancelled"})).await;
        assert_has(&held.await.unwrap(), json!({"started": false, "status": "cancelled"}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_throttled_activity_is_started_by_the_other() {
    both_ways(&format!("{ONE_AN_HOUR}retry_min = 0.05\nretry_max = 0.1"), async |pair| {
        pair.first.call("activities/start", email("a")).await;
        assert_has(&pair.first.call("activities/start", email("b")).await, json!({"status": "throttled"}));
        // A replica with no limit stands in for the hour's passing.
        let unlimited = pair.second_build.serve(&pair.redis, "").await;
        let started = unlimited.call("activities/start", with(&email("b"), json!({"block": true}))).await;
        assert_has(&started, json!({"started": true, "throttle": {"count": 1}}));
        pair.first.until_status(&step("b", json!({})), "in_progress").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn what_either_stored_is_found_and_recovered_in_bulk() {
    both_ways("", async |pair| {
        for (replica, id) in [(&pair.first, "older"), (&pair.second, "newer")] {
            replica.call("activities/start", email(id)).await;
            replica.call("activities/finish", step(id, json!({"status": "failed"}))).await;
        }
        let first_is_ours = pair.first.try_call("activities/list", json!({})).await.status == 200;
        let ours = if first_is_ours { &pair.first } else { &pair.second };
        let page = ours.call("activities/list", json!({"status": "failed"})).await;
        assert_eq!(column(&page["activities"], "activity_id"), json!(["newer", "older"]));
        for operation in ["activities/retry-all", "activities/cancel-all"] {
            assert_has(&ours.call(operation, json!({"action": "email"})).await, json!({"changed": 2}));
        }
        let execution = pair.agreed("executions/view", json!({"execution_id": "run"})).await;
        assert_has(&execution, json!({"status": "cancelled"}));
    })
    .await;
}
