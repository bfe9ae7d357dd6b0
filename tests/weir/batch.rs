//! `/v1/batch`: many calls in one request.

use crate::support::input::*;
use crate::support::*;

fn batch(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    json!({"calls": calls.into_iter().map(|(op, input)| json!({"op": op, "input": input})).collect::<Value>()})
}

async fn bodies(weir: &Client, batch: Value) -> Value {
    column(&weir.call("batch", batch).await["results"], "body")
}

async fn script_runs(redis: &RedisServer) -> u64 {
    let stats: redis::InfoDict = redis.run(&["INFO", "commandstats"]).await;
    let line: String = stats.get("cmdstat_evalsha").unwrap();
    line.split(['=', ',']).nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn calls_act_and_answer_in_order_and_an_acquire_does_not_block() {
    let weir = Service::start().await;
    let hourly = with(&rate("k", "smooth", 1, "1h"), json!({"max_wait": "2h"}));
    let calls = batch([
        ("dedup/view", key("k")),
        ("dedup/claim", claim("k", 60)),
        ("ratelimit/acquire", hourly.clone()),
        ("dedup/set-metadata", metadata("k", "CS-1")),
        ("dedup/claim", claim("k", 60)),
        ("ratelimit/acquire", hourly),
        ("dedup/delete", key("k")),
        ("dedup/claim", claim("k", 60)),
        ("ratelimit/delete", key("k")),
    ]);
    let replies = bodies(&weir, calls).await;
    assert_has(
        &replies,
        json!([
            {"exists": false}, {"duplicate": false}, {"admitted": true}, {"updated": true},
            {"duplicate": true, "metadata": "CS-1"}, {"admitted": false, "waited": 0}, {"deleted": true},
            {"duplicate": false}, {"deleted": true},
        ]),
    );
    let apart = millis(&replies[5]["admit_at"]) - millis(&replies[2]["admit_at"]);
    assert!((3_599_999..=3_600_001).contains(&apart), "{replies}");
}

#[tokio::test]
async fn a_bad_call_fails_alone() {
    let weir = Service::start().await;
    let mut calls = batch([
        ("dedup/claim", claim("before", 60)),
        ("dedup/claim", key("no-period")),
        ("dedup/wait", key("before")),
        ("dedup/list", json!({"scope": "cid"})),
        ("batch", batch([("dedup/view", key("k"))])),
        ("dedup/claim", claim("after", 60)),
    ]);
    calls["calls"].as_array_mut().unwrap().push(json!("not an object"));
    let results = &weir.call("batch", calls).await["results"];
    assert_eq!(column(results, "status"), json!([200, 400, 400, 400, 400, 200, 400]));
    assert_eq!(
        column(&column(results, "body"), "field"),
        json!([null, "period", "op", "op", "op", null, "op"])
    );
    assert_eq!(weir.redis.keys("*:dedup:cid:*").await, [entry_key("after"), entry_key("before")]);
}

#[tokio::test]
async fn a_forbidden_call_fails_alone() {
    let weir = Service::with_config(&token("viewer", "viewer", &["acme"])).await;
    let calls = batch([("dedup/claim", claim("k", 60)), ("dedup/view", key("k"))]);
    assert_has(
        &weir.token("viewer-secret").call("batch", calls).await["results"],
        json!([{"status": 403, "body": {"code": "forbidden"}}, {"status": 200, "body": {"exists": false}}]),
    );
}

#[tokio::test]
async fn calls_inherit_the_ids_so_a_repeat_on_another_replica_acts_once() {
    let weir = Service::start().await;
    let other = weir.second_replica().await;
    let ids = json!({"definition_id": "wf", "execution_id": "run", "request_id": "r"});
    let own = |name| json!({"key": name, "period": 60});
    let by_another = with(&own("b"), json!({"execution_id": "another"}));
    let calls =
        with(&batch([own("a"), own("a"), by_another].map(|input| ("dedup/claim", input))), ids.clone());

    let first = bodies(&weir, calls.clone()).await;
    assert_eq!(column(&first, "duplicate"), json!([false, true, false]));
    assert_eq!(column(&first, "originating_execution_id"), json!(["run", "run", "another"]));
    assert_eq!(column(&bodies(&other, calls).await, "replayed"), json!([true, false, true]));

    let alone = with(&with(&own("a"), ids), json!({"request_id": "r:0"}));
    assert_has(&other.call("dedup/claim", alone).await, json!({"duplicate": false, "replayed": true}));
}

#[tokio::test]
async fn a_thousand_calls_keep_their_order_in_few_script_runs_and_one_more_is_refused() {
    let redis = RedisServer::start(&[]).await;
    let weir = Replica::start(&redis.url(), "").await;
    let claims = |calls| batch((0..calls).map(|_| ("dedup/claim", claim("k", 600))));
    weir.call("dedup/claim", claim("warm-up", 60)).await;
    assert_eq!(weir.try_call("batch", claims(1001)).await.problem(400, "invalid_input")["field"], "calls");

    let before = script_runs(&redis).await;
    assert_eq!(column(&bodies(&weir, claims(1000)).await, "duplicates"), (0..1000).collect::<Value>());
    let runs = script_runs(&redis).await - before;
    assert!(runs <= 100, "{runs} script runs");
}

#[tokio::test]
async fn with_redis_down_the_whole_batch_is_unavailable() {
    let mut redis = RedisServer::start(&[]).await;
    let weir = Replica::start(&redis.url(), "").await;
    weir.until_ready().await;
    redis.stop().await;
    // Each change of operation is a round trip of its own, and they must not each wait for Redis.
    let calls = (0..500).flat_map(|_| [("dedup/claim", claim("k", 60)), ("dedup/view", key("k"))]);
    weir.try_call("batch", batch(calls)).await.problem(503, "unavailable");
}
