//! Claims, shared between the two builds.

use super::pair::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn together_they_crown_one_original() {
    both_ways("", async |pair| {
        // Each way of naming a key must lead both builds to the same entry.
        for name in [
            key("alert"),
            json!({"definition_id": "triage", "key": "alert"}),
            json!({"scope": "cid", "key_from": "any text"}),
            json!({"scope": "cid", "key_from": ["é", 1, true]}),
            at("host-${data['Host.id']}", json!({"data": {"Host.id": 7}})),
        ] {
            let claims = pair.race("dedup/claim", with(&name, json!({"period": "1h"})), 20).await;
            assert_eq!(count(&claims, "duplicate"), 39, "{name}");
            let entry = pair.agreed("dedup/view", name).await;
            assert_has(&entry, json!({"duplicates": 39}));
            let owner = &entry["originating_execution_id"];
            assert!(claims.iter().all(|claim| claim["originating_execution_id"] == *owner));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn an_entry_is_read_replayed_and_deleted_by_the_other() {
    both_ways("", async |pair| {
        for (name, period) in [("hourly", 3600), ("for-ever", 0)] {
            let claim = at(name, json!({"period": period, "label": "Café", "execution_id": "run"}));
            pair.assert_replays("dedup/claim", claim, json!({"duplicate": false, "label": "Café"})).await;
            let metadata = at(name, json!({"metadata": "CS-1", "if_owner": "run"}));
            pair.assert_replays("dedup/set-metadata", metadata, json!({"updated": true})).await;

            let entry = pair.agreed("dedup/view", key(name)).await;
            assert_has(
                &entry,
                json!({"originating_execution_id": "run", "metadata": "CS-1", "duplicates": 0}),
            );
            assert_eq!(entry["expires_at"].is_null(), period == 0);
            for (owner, deleted) in [("another", false), ("run", true)] {
                let reply = pair.second.call("dedup/delete", at(name, json!({"if_owner": owner}))).await;
                assert_has(&reply, json!({"deleted": deleted}));
            }
            let again = pair.first.call("dedup/claim", at(name, json!({"period": period}))).await;
            assert_has(&again, json!({"duplicate": false}));
            pair.assert_replays("dedup/delete", key(name), json!({"deleted": true})).await;
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_lease_is_renewed_and_confirmed_by_the_other() {
    both_ways("", async |pair| {
        let owned = at("job", json!({"if_owner": "run"}));
        let claim = at("job", json!({"period": "24h", "lease": "5m", "execution_id": "run"}));
        pair.first.call("dedup/claim", claim).await;
        pair.second.try_call("dedup/confirm", key("job")).await.problem(409, "conflict");

        let renewal = pair.second.call("dedup/renew", with(&owned, json!({"lease": "1h"}))).await;
        assert_has(&renewal, json!({"renewed": true}));
        assert_has(&pair.agreed("dedup/view", key("job")).await, json!({"leased": true}));
        assert_between(&pair.first.call("dedup/view", key("job")).await["period_remaining"], 3000.0..=3600.0);

        let confirm = with(&owned, json!({"request_id": "confirm"}));
        for (replica, replayed) in [(&pair.second, false), (&pair.first, true)] {
            let reply = replica.call("dedup/confirm", confirm.clone()).await;
            assert_has(&reply, json!({"confirmed": true, "replayed": replayed}));
        }
        let entry = pair.agreed("dedup/view", key("job")).await;
        assert_eq!(millis(&entry["expires_at"]) - millis(&entry["claimed_at"]), 86_400_000);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_waiter_is_woken_by_a_write_through_the_other() {
    both_ways("", async |pair| {
        for (operation, fields, expected) in [
            ("dedup/delete", json!({}), json!({"reason": "deleted"})),
            (
                "dedup/set-metadata",
                json!({"metadata": "CS-1"}),
                json!({"reason": "metadata", "metadata": "CS-1"}),
            ),
        ] {
            pair.first.call("dedup/claim", at("alert", json!({"period": "1h"}))).await;
            pair.second.until_holding(0).await;
            let waiter = pair.second.hold("dedup/wait", key("alert")).await;
            pair.first.call(operation, at("alert", fields)).await;
            assert_has(&waiter.await.unwrap(), expected);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_batch_is_repeated_whole_on_the_other() {
    both_ways("", async |pair| {
        let batch = json!({"request_id": "poll", "calls": [
            {"op": "dedup/claim", "input": at("alert", json!({"period": "1h"}))},
            {"op": "ratelimit/acquire", "input": at("api", json!({"limit": 1, "every": "1h", "max_wait": 0}))},
        ]});
        for (replica, replayed) in [(&pair.first, false), (&pair.second, true)] {
            let results = json!([
                {"body": {"duplicate": false, "replayed": replayed}},
                {"body": {"admitted": true, "replayed": replayed}},
            ]);
            assert_has(&replica.call("batch", batch.clone()).await["results"], results);
        }
    })
    .await;
}
