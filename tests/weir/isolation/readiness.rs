//! `/readyz`, the log and `weir doctor`, as Redis changes under a running replica.

use crate::support::input::*;
use crate::support::*;

/// A replica that logs in under `deploy/redis.acl`.
async fn least_user(redis: &RedisServer, config: &str) -> Replica {
    let setuser = format!("ACL SETUSER weir >secret {}", include_str!("../../../deploy/redis.acl"));
    redis.run::<()>(&setuser.split_whitespace().collect::<Vec<_>>()).await;
    Replica::start(&redis.url().replace("://", "://weir:secret@"), config).await
}

async fn run(redis: &RedisServer, command: &str) {
    redis.run::<()>(&command.split(' ').collect::<Vec<_>>()).await;
}

async fn doctor(url: &str) -> (i32, String) {
    let mut process = Process::spawn(&mut weir_command(&["doctor", "--redis-url", url]));
    (process.exited().await.code().unwrap(), process.stdout())
}

/// Breaks Redis, mends it, and expects each to be noticed, and logged once.
async fn assert_reported(
    redis: &RedisServer,
    breaks: impl AsyncFn(),
    mend: &str,
    log: [&str; 2],
    fault: &str,
) {
    let weir = least_user(redis, "").await;
    weir.call("dedup/claim", claim("k", 600)).await;
    breaks().await;
    weir.process.line_with(log[0]).await;
    weir.get("/readyz").await.problem(503, "unavailable");
    weir.try_call("dedup/claim", claim("other", 600)).await.problem(503, "unavailable");
    assert_eq!(weir.get("/healthz").await.status, 200);
    let (status, report) = doctor(&redis.url()).await;
    assert!(status == 1 && report.contains(fault), "{report}");
    // Long enough for another check to see the same.
    sleep(2.5).await;

    run(redis, mend).await;
    weir.process.line_with(log[1]).await;
    weir.until_ready().await;
    assert_has(&weir.call("dedup/claim", claim("k", 600)).await, json!({"duplicate": true}));
    assert_eq!(log.map(|line| weir.process.stderr().matches(line).count()), [1, 1]);
}

const WRITES: [&str; 2] = ["Redis accepts no writes", "Redis accepts writes again"];

#[tokio::test]
async fn a_primary_that_became_a_replica_is_reported() {
    let (redis, nobody) = (RedisServer::start(&[]).await, free_port());
    let demote = async || run(&redis, &format!("REPLICAOF 127.0.0.1 {nobody}")).await;
    assert_reported(&redis, demote, "REPLICAOF NO ONE", WRITES, "read-only replica").await;
}

#[tokio::test]
async fn an_unmet_min_replicas_to_write_is_reported() {
    let redis = RedisServer::start(&[]).await;
    let demand = async || run(&redis, "CONFIG SET min-replicas-to-write 1").await;
    assert_reported(&redis, demand, "CONFIG SET min-replicas-to-write 0", WRITES, "min-replicas-to-write")
        .await;
}

#[tokio::test]
async fn a_failed_disk_is_reported() {
    let redis = RedisServer::start(&["--save", "3600 1"]).await;
    let fail_a_save = async || {
        let (_, folder): (String, String) = redis.run(&["CONFIG", "GET", "dir"]).await;
        std::fs::create_dir(format!("{folder}/dump.rdb")).unwrap();
        run(&redis, "BGSAVE").await;
    };
    assert_reported(&redis, fail_a_save, "CONFIG SET save ", WRITES, "write to disk failed").await;
}

#[tokio::test]
async fn calls_are_refused_for_as_long_as_redis_may_evict() {
    let redis = RedisServer::start(&[]).await;
    let evict = async || run(&redis, "CONFIG SET maxmemory-policy allkeys-lru").await;
    let log = ["refusing all calls", "Redis is fit again"];
    assert_reported(&redis, evict, "CONFIG SET maxmemory-policy noeviction", log, "allkeys-lru").await;
}

#[tokio::test]
async fn allow_eviction_leaves_only_the_warning() {
    let redis = RedisServer::start(&[]).await;
    let weir = least_user(&redis, "allow_eviction = true").await;
    run(&redis, "CONFIG SET maxmemory-policy allkeys-lru").await;
    weir.process.line_with("allkeys-lru").await;
    weir.call("dedup/claim", claim("k", 60)).await;
    assert_eq!(weir.get("/readyz").await.status, 200);
}

#[tokio::test]
async fn a_full_redis_or_an_unmet_min_replicas_leaves_the_replica_ready() {
    for (config, maxmemory) in [("", "1"), ("min_replicas = 1", "0")] {
        let redis = RedisServer::start(&[]).await;
        let weir = least_user(&redis, config).await;
        redis.run::<()>(&["CONFIG", "SET", "maxmemory", maxmemory]).await;
        weir.try_call("dedup/claim", claim("k", 60)).await.problem(503, "unavailable");
        assert_eq!(weir.get("/readyz").await.status, 200);
    }
}

#[tokio::test]
async fn a_cluster_is_ready_until_its_last_primary_refuses_writes() {
    let cluster = Cluster::start(0, &[]).await;
    let weir = Replica::start(&cluster.url(), "").await;
    for node in &cluster.nodes {
        assert_eq!(weir.get("/readyz").await.status, 200);
        run(node, "CONFIG SET min-replicas-to-write 1").await;
    }
    weir.get("/readyz").await.problem(503, "unavailable");
}

#[tokio::test]
async fn a_health_check_writes_nothing_and_every_script_call_names_a_key() {
    let redis = RedisServer::start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000"]).await;
    let weir = Replica::start(&redis.url(), "").await;
    let before = redis.info("rdb_changes_since_last_save").await;
    for _ in 0..200 {
        assert_eq!(weir.get("/readyz").await.status, 200);
    }
    // The probe for notifications writes a little meanwhile.
    assert!(redis.info("rdb_changes_since_last_save").await - before < 100);

    weir.call("dedup/claim", claim("k", 600)).await;
    assert_eq!(doctor(&redis.url()).await.0, 0);
    type Entry = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let entries: Vec<Entry> = redis.run(&["SLOWLOG", "GET", "-1"]).await;
    let scripts: Vec<_> =
        entries.iter().map(|it| &it.3).filter(|words| words[0].starts_with(b"EVAL")).collect();
    assert!(scripts.len() > 200 && scripts.iter().all(|words| words[2] != b"0"));
}
