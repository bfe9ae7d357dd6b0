//! Semaphores, shared between the two builds.

use super::builds::Build;
use super::pair::*;
use crate::support::*;

fn acquire(limit: u32, max_wait: &str) -> Value {
    at("scans", json!({"limit": limit, "lease": "1h", "max_wait": max_wait}))
}

fn permit_of(reply: &Value) -> Value {
    at("scans", json!({"permit": text(&reply["permit"])}))
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn together_they_give_out_one_set_of_permits() {
    both_ways("", async |pair| {
        assert_eq!(count(&pair.race("concurrency/acquire", acquire(5, "0"), 20).await, "admitted"), 5);
        let semaphore = pair.agreed("concurrency/view", key("scans")).await;
        assert_has(&semaphore, json!({"limit": 5, "held": 5, "waiting": 0}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_permit_is_replayed_renewed_and_released_by_the_other() {
    both_ways("", async |pair| {
        let [taken, repeat] = pair.replayed("concurrency/acquire", acquire(1, "0")).await;
        assert_eq!(permit_of(&taken), permit_of(&repeat));
        let renew = with(&permit_of(&taken), json!({"lease": "2h"}));
        assert_has(&pair.second.call("concurrency/renew", renew.clone()).await, json!({"renewed": true}));

        let release = with(&permit_of(&taken), json!({"request_id": "release"}));
        for (replica, replayed) in [(&pair.second, false), (&pair.first, true)] {
            let reply = replica.call("concurrency/release", release.clone()).await;
            assert_has(&reply, json!({"released": true, "replayed": replayed}));
        }
        assert_has(&pair.first.call("concurrency/renew", renew).await, json!({"renewed": false}));
        assert_has(&pair.agreed("concurrency/view", key("scans")).await, json!({"exists": false}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn waiters_on_both_stand_in_one_line() {
    both_ways("", async |pair| {
        let mut holder = pair.first.call("concurrency/acquire", acquire(1, "0")).await;
        let mut line = Vec::new();
        for (replica, other) in [(&pair.second, &pair.first), (&pair.first, &pair.second)].repeat(2) {
            line.push((replica.hold("concurrency/acquire", acquire(1, "1h")).await, other));
            let has_joined =
                async || other.call("concurrency/view", key("scans")).await["waiting"] == line.len();
            eventually("the other build sees the waiter", has_joined).await;
        }
        // A waiter admitted out of turn would keep the only permit, and the one awaited here would time out.
        for (waiter, other) in line {
            assert_has(
                &other.call("concurrency/release", permit_of(&holder)).await,
                json!({"released": true}),
            );
            holder = waiter.await.unwrap();
        }
        assert_has(&pair.agreed("concurrency/view", key("scans")).await, json!({"held": 1, "waiting": 0}));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn a_weight_is_kept_when_the_release_renews_it_and_freed_when_it_releases_it() {
    both_ways("", async |pair| {
        let (released, current) = match pair.first_build {
            Build::Released => (&pair.first, &pair.second),
            Build::Current => (&pair.second, &pair.first),
        };
        let weighing = |weight: u32, max_wait| with(&acquire(5, max_wait), json!({"weight": weight}));
        assert_eq!(released.try_call("concurrency/acquire", weighing(4, "0")).await.status, 400);
        released.call("concurrency/acquire", acquire(5, "0")).await;
        let heavy = permit_of(&current.call("concurrency/acquire", weighing(4, "0")).await);
        released.call("concurrency/renew", with(&heavy, json!({"lease": "2h"}))).await;
        assert_eq!(current.call("concurrency/acquire", acquire(5, "0")).await["admitted"], false);

        let waiter = current.hold("concurrency/acquire", weighing(3, "25s")).await;
        released.call("concurrency/release", heavy).await;
        assert_eq!(waiter.await.unwrap()["admitted"], true);
        assert_has(&current.call("concurrency/view", key("scans")).await, json!({"held": 4}));
    })
    .await;
}
