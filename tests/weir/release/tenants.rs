//! A tenant's quotas, lists and definitions, shared between the two builds.

use super::pair::*;
use crate::support::*;

/// Each family's name, the operation that creates one of its keys, and the field that lists them.
const FAMILIES: [(&str, &str, &str); 3] = [
    ("dedup", "dedup/claim", "entries"),
    ("ratelimit", "ratelimit/acquire", "limiters"),
    ("concurrency", "concurrency/acquire", "semaphores"),
];

fn create(family: &str, key: &str) -> Value {
    let fields = match family {
        "dedup" => json!({"period": "1h"}),
        "ratelimit" => json!({"limit": 1, "every": "1h", "max_wait": 0}),
        _ => json!({"limit": 1, "lease": "1h", "max_wait": 0}),
    };
    with(&json!({"definition_id": "triage", "key": key}), fields)
}

/// Gives each family the keys `a` and `c` through one build, and `b` through the other.
async fn fill(pair: &Pair) {
    for (family, operation, _) in FAMILIES {
        for (replica, key) in [(&pair.first, "a"), (&pair.second, "b"), (&pair.first, "c")] {
            replica.call(operation, create(family, key)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_quota_set_by_one_binds_both() {
    both_ways("", async |pair| {
        let limits = json!({"dedup": 3, "ratelimit": 3, "concurrency": 3});
        pair.assert_replays("quota/set", limits, json!({"dedup": {"limit": 3}})).await;
        fill(pair).await;
        let quotas = pair.agreed("quota/view", json!({})).await;
        for (family, operation, _) in FAMILIES {
            assert_has(&quotas[family], json!({"limit": 3, "used": 3, "remaining": 0}));
            for replica in [&pair.first, &pair.second] {
                replica.try_call(operation, create(family, "d")).await.problem(429, "quota_exceeded");
                replica.tenant("another").call(operation, create(family, "d")).await;
            }
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_list_goes_on_from_a_cursor_of_the_other() {
    both_ways("", async |pair| {
        fill(pair).await;
        for (family, _, field) in FAMILIES {
            let (list, scope) = (format!("{family}/list"), json!({"definition_id": "triage"}));
            assert_eq!(
                column(&pair.agreed(&list, scope.clone()).await[field], "key"),
                json!(["a", "b", "c"])
            );
            let page = pair.first.call(&list, with(&scope, json!({"page_size": 1}))).await;
            let rest = pair.second.call(&list, with(&scope, json!({"cursor": page["next_cursor"]}))).await;
            assert_eq!(column(&rest[field], "key"), json!(["b", "c"]));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn deleting_a_definition_removes_what_both_wrote() {
    both_ways("", async |pair| {
        fill(pair).await;
        let triage = json!({"definition_id": "triage"});
        assert_has(&pair.agreed("definitions/list", json!({})).await, json!({"definitions": [triage]}));
        let deleted = json!({"entries_deleted": 3, "limiters_deleted": 3, "semaphores_deleted": 3});
        pair.assert_replays("definitions/delete", triage, deleted).await;
        assert_has(&pair.agreed("definitions/list", json!({})).await, json!({"definitions": []}));
        assert_eq!(pair.redis.server.run::<Vec<String>>(&["KEYS", "*:def:triage:*"]).await, [""; 0]);
    })
    .await;
}
