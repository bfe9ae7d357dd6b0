//! Concurrency: permits, and the line of those who wait for one.

mod weights;

use std::cell::Cell;

use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::support::input::*;
use crate::support::*;

const ACQUIRE: &str = "concurrency/acquire";

/// An acquire that is shed unless a permit is free.
fn at_once(limit: u32) -> Value {
    with(&key("k"), json!({"limit": limit, "lease": "10m", "max_wait": 0}))
}

fn patient(limit: u32) -> Value {
    with(&at_once(limit), json!({"max_wait": "25s"}))
}

fn permit_of(reply: &Value) -> Value {
    with(&key(text(&reply["key"])), json!({"permit": text(&reply["permit"])}))
}

async fn release(weir: &Client, reply: &Value) {
    assert_eq!(weir.call("concurrency/release", permit_of(reply)).await["released"], true);
}

async fn view(weir: &Client) -> Value {
    weir.call("concurrency/view", key("k")).await
}

/// Joins the line as its `place`th waiter, on a connection that the test may break.
async fn line_up(weir: &Client, input: Value, place: u32) -> JoinHandle<reqwest::Result<reqwest::Response>> {
    let request = tokio::spawn(weir.post(ACQUIRE).json(&input).send());
    eventually("it is in line", async || view(weir).await["waiting"] == place).await;
    request
}

#[tokio::test]
async fn forty_callers_on_two_replicas_hold_a_key_three_at_a_time() {
    let weir = Service::start().await;
    let replicas = [&weir.replica, &weir.second_replica().await];
    let (inside, most) = (Cell::new(0), Cell::new(0));
    let work = async |n: usize| {
        let reply = replicas[n % 2].call(ACQUIRE, patient(3)).await;
        inside.set(inside.get() + 1);
        most.set(most.get().max(inside.get()));
        sleep(0.1).await;
        inside.set(inside.get() - 1);
        release(replicas[(n + 1) % 2], &reply).await;
    };
    join_all((0..40).map(work)).await;
    assert_eq!(most.get(), 3);
    assert_eq!(weir.redis.keys("*:concurrency:cid:*").await, [""; 0]);
}

#[tokio::test]
async fn waiters_go_in_arrival_order_across_replicas() {
    let weir = Service::start().await;
    let replicas = [&weir.replica, &weir.second_replica().await];
    let mut holder = weir.call(ACQUIRE, at_once(1)).await;
    let mut waiters = Vec::new();
    for n in 0..6 {
        waiters.push(replicas[n % 2].hold(ACQUIRE, patient(1)).await);
    }
    assert_has(&view(&weir).await, json!({"exists": true, "limit": 1, "held": 1, "waiting": 6}));
    for waiter in waiters {
        release(&weir, &holder).await;
        assert_eq!(weir.call(ACQUIRE, at_once(1)).await["admitted"], false, "a newcomer jumped the line");
        holder = waiter.await.unwrap();
        assert_has(&holder, json!({"admitted": true, "exceeded_wait_timeout": false}));
    }
}

#[tokio::test]
async fn a_caller_is_shed_at_its_max_wait_and_leaves_the_line() {
    let weir = Service::start().await;
    assert_has(&weir.call(ACQUIRE, at_once(1)).await, json!({"admitted": true, "waited": 0}));
    let waiter = weir.hold(ACQUIRE, with(&at_once(1), json!({"max_wait": 1}))).await;
    let shed = weir.within(1.5, "a wait of at most 1 s", waiter).await.unwrap();
    assert_has(&shed, json!({"admitted": false, "exceeded_wait_timeout": true}));
    assert!(number(&shed["waited"]) >= 1.0, "{shed}");
    assert_eq!(shed.get("permit"), None);
    assert_has(&view(&weir).await, json!({"held": 1, "waiting": 0}));
}

#[tokio::test]
async fn the_latest_limit_applies() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let first = weir.call(ACQUIRE, at_once(1)).await;
    let waiter = other.hold(ACQUIRE, patient(1)).await;

    // The new permit goes to the waiter, whose own older limit does not come back.
    assert_eq!(weir.call(ACQUIRE, at_once(2)).await["admitted"], false);
    let second = waiter.await.unwrap();
    assert_has(&view(&weir).await, json!({"limit": 2, "held": 2}));

    release(&weir, &first).await;
    assert_eq!(other.call(ACQUIRE, at_once(1)).await["admitted"], false);
    release(&weir, &second).await;
    assert_eq!(other.call(ACQUIRE, at_once(1)).await["admitted"], true);
}

#[tokio::test]
async fn a_lapsed_permit_passes_on_and_a_renewed_one_does_not() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let brief = with(&at_once(2), json!({"lease": 2}));
    let renewal = |reply| with(&permit_of(reply), json!({"lease": "10m"}));
    let (kept, lapsed) = (weir.call(ACQUIRE, brief.clone()).await, weir.call(ACQUIRE, brief).await);
    assert_eq!(other.call("concurrency/renew", renewal(&kept)).await["renewed"], true);

    assert_eq!(other.call(ACQUIRE, patient(2)).await["admitted"], true);
    assert_eq!(weir.call("concurrency/renew", renewal(&lapsed)).await["renewed"], false);
    assert_eq!(weir.call("concurrency/release", permit_of(&lapsed)).await["released"], false);
    assert_has(&view(&weir).await, json!({"held": 2}));
    release(&weir, &kept).await;
}

#[tokio::test]
async fn a_waiter_that_disconnects_gives_up_its_place() {
    let weir = Service::start().await;
    let holder = weir.call(ACQUIRE, at_once(1)).await;
    line_up(&weir, with(&at_once(1), json!({"max_wait": "1h"})), 1).await.abort();
    eventually("the line is empty", async || view(&weir).await["waiting"] == 0).await;
    release(&weir, &holder).await;
    assert_eq!(weir.call(ACQUIRE, at_once(1)).await["admitted"], true);
}

#[tokio::test]
async fn a_waiter_whose_replica_was_killed_stops_blocking_the_line() {
    let weir = Service::start().await;
    let mut doomed = weir.second_replica().await;
    let holder = weir.call(ACQUIRE, at_once(1)).await;
    let _lost = line_up(&doomed, patient(1), 1).await;
    doomed.process.stop(Signal::SIGKILL).await;
    release(&weir, &holder).await;

    let next = weir.within(10.0, "passing the dead waiter", weir.call(ACQUIRE, patient(1))).await;
    assert_eq!(next["admitted"], true);
    assert_has(&weir.call("quota/view", json!({})).await, json!({"concurrency": {"used": 1}}));
}

#[tokio::test]
async fn a_request_id_resumes_its_place_and_then_replays_its_permit() {
    let weir = Service::start().await;
    let mut doomed = weir.second_replica().await;
    let retryable = with(&patient(1), json!({"request_id": "r-1"}));
    let holder = weir.call(ACQUIRE, at_once(1)).await;
    let _lost = line_up(&doomed, retryable.clone(), 1).await;
    let _later = line_up(&weir, patient(1), 2).await;
    doomed.process.stop(Signal::SIGKILL).await;

    let resumed = weir.hold(ACQUIRE, retryable.clone()).await;
    release(&weir, &holder).await;
    let permit = permit_of(&resumed.await.unwrap());
    assert_has(&weir.call(ACQUIRE, retryable).await, with(&permit, json!({"replayed": true})));
    assert_has(&view(&weir).await, json!({"held": 1, "waiting": 1}));
}

#[tokio::test]
async fn the_quota_counts_permits_and_waiters() {
    let weir = Service::start().await;
    weir.call("quota/set", json!({"concurrency": 2})).await;
    let holder = weir.call(ACQUIRE, at_once(1)).await;
    let waiter = weir.hold(ACQUIRE, patient(1)).await;
    let elsewhere = with(&at_once(1), key("other"));
    for input in [patient(1), elsewhere.clone()] {
        weir.try_call(ACQUIRE, input).await.problem(429, "quota_exceeded");
    }
    assert_eq!(weir.redis.keys("*:other*").await, [""; 0]);

    release(&weir, &holder).await;
    assert_eq!(waiter.await.unwrap()["admitted"], true);
    assert_eq!(weir.call(ACQUIRE, elsewhere).await["admitted"], true);
}

#[tokio::test]
async fn a_list_shows_each_semaphore_once_however_many_permits_it_has() {
    let weir = Service::start().await;
    let names = ["b", "a", "a-1", "a", "b", "a"];
    weir.call_all(ACQUIRE, names.map(|name| with(&at_once(5), key(name)))).await;

    let request = json!({"scope": "cid", "page_size": 2});
    let page = weir.call("concurrency/list", request.clone()).await;
    let semaphores = json!([{"key": "a", "limit": 5, "held": 3, "waiting": 0}, {"key": "a-1", "held": 1}]);
    assert_has(&page, json!({"semaphores": semaphores, "quota": {"used": 6}}));
    let last = weir.call("concurrency/list", with(&request, json!({"cursor": page["next_cursor"]}))).await;
    assert_has(&last, json!({"semaphores": [{"key": "b", "held": 2}]}));
    assert_eq!(last.get("next_cursor"), None);
}

#[tokio::test]
async fn semaphores_go_with_their_definition() {
    let weir = Service::start().await;
    let definition = json!({"definition_id": "wf"});
    let own = with(&at_once(2), json!({"scope": "definition", "definition_id": "wf"}));
    weir.call_all(ACQUIRE, [own.clone(), own, at_once(1)]).await;
    assert_eq!(weir.call("definitions/list", json!({})).await["definitions"].as_array().unwrap().len(), 1);

    assert_has(&weir.call("definitions/delete", definition).await, json!({"semaphores_deleted": 1}));
    assert_eq!(weir.redis.keys("*:def:wf:*").await, [""; 0]);
    assert_has(&weir.call("quota/view", json!({})).await, json!({"concurrency": {"used": 1}}));
}

#[tokio::test]
async fn the_keys_go_when_the_last_lease_lapses() {
    let weir = Service::start().await;
    weir.call(ACQUIRE, with(&at_once(1), json!({"lease": 2}))).await;
    let stored = async || weir.redis.keys("weir:{default}:concurrency:cid:k*").await;
    assert_eq!(stored().await.len(), 2);
    eventually("the keys are gone", async || stored().await.is_empty()).await;
    assert_eq!(view(&weir).await["exists"], false);
    assert_has(&weir.call("quota/view", json!({})).await, json!({"concurrency": {"used": 0}}));
}

#[tokio::test]
async fn limit_lease_and_max_wait_are_required_and_bounded() {
    let weir = Service::start().await;
    for (field, bad) in [
        ("limit", json!([null, 0, 10_001])),
        ("lease", json!([null, 0, "25h"])),
        ("max_wait", json!([null, -1, "25h"])),
    ] {
        for value in bad.as_array().unwrap() {
            let refused = weir.try_call(ACQUIRE, with(&at_once(1), json!({field: value}))).await;
            assert_eq!(refused.problem(400, "invalid_input")["field"], field);
        }
    }
    assert_eq!(weir.redis.keys("*concurrency*").await, [""; 0]);
}

#[tokio::test]
async fn a_repeat_is_not_admitted_on_a_permit_that_has_lapsed() {
    let weir = Service::start().await;
    let brief = with(&at_once(1), json!({"lease": 1, "request_id": "r-1"}));
    assert_has(&weir.call(ACQUIRE, brief.clone()).await, json!({"admitted": true}));
    let successor = with(&patient(1), json!({"request_id": "r-2"}));
    let permit = weir.call(ACQUIRE, successor.clone()).await;
    assert_has(&weir.call(ACQUIRE, brief).await, json!({"admitted": false, "replayed": false}));

    release(&weir, &permit).await;
    assert_has(&weir.call(ACQUIRE, successor).await, json!({"replayed": true}));
    assert_has(&view(&weir).await, json!({"exists": false}));
}
