//! Whatever hangs or is damaged, a healthy action starts.

use crate::dispatch::{ok, queue, violation, webhook};
use crate::support::*;

async fn flood(weir: &Client, action: &str, count: u32) {
    weir.call_all("actions/dispatch", (0..count).map(|n| violation(n, &[action]))).await;
}

/// Queues `healthy`, which must reach its receiver within 2 s.
async fn assert_starts(weir: &Client, hook: &Hook, name: &str) {
    let delivered = hook.count();
    queue(weir, name, "healthy").await;
    weir.within(2.0, "the healthy action's start", hook.received(delivered + 1)).await;
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_no_other_action() {
    let (hanging, healthy) = (Hook::answering([ok().once_released()]).await, Hook::start().await);
    let weir =
        Service::with_config(&(webhook(&hanging, "hangs", "*") + &webhook(&healthy, "healthy", "*"))).await;
    // More than one scan of the ready set passes over.
    flood(&weir.tenant("acme"), "hangs", 700).await;
    hanging.received(11).await;
    assert_starts(&weir.tenant("other"), &healthy, "a").await;
    assert_starts(&weir.tenant("acme"), &healthy, "b").await;
    assert_eq!(hanging.count(), 11);

    queue(&weir.tenant("other"), "c", "hangs").await;
    assert_eq!(
        weir.within(2.0, "another tenant's try", hanging.received(12)).await[11].json()["tenant"],
        "other"
    );
    hanging.release();
    hanging.received(701).await;
}

#[tokio::test]
async fn an_action_starts_even_when_every_worker_hangs() {
    let (hanging, healthy) = (Hook::answering([ok().once_released()]).await, Hook::start().await);
    let names = ["a", "b", "c"];
    let actions: String = names.map(|name| webhook(&hanging, name, "*")).concat();
    let weir = Service::with_config(&format!(
        "[dispatch]\nworkers = 3\n{actions}{}",
        webhook(&healthy, "healthy", "*")
    ))
    .await;
    for name in names {
        flood(&weir, name, 10).await;
    }
    eventually("each action hangs", async || {
        names.iter().all(|name| hanging.deliveries().iter().any(|delivery| delivery.json()["type"] == *name))
    })
    .await;
    assert_starts(&weir, &healthy, "api").await;
    assert!(hanging.count() <= 4, "{} hang", hanging.count());
}

#[tokio::test]
async fn no_worker_waits_for_a_shard_that_lost_its_replica() {
    let mut cluster = Cluster::start(1, &[]).await;
    let hook = Hook::start().await;
    let config = |workers| {
        format!("min_replicas = 1\n[dispatch]\nworkers = {workers}\n{}", webhook(&hook, "healthy", "*"))
    };
    let (sick, well) = (cluster.tenant_on(0).await, cluster.tenant_on(1).await);
    for shard in 0..SHARDS {
        cluster.nodes[shard].until_replicated(1).await;
    }
    let front = Replica::start(&cluster.url(), &config(0)).await;
    flood(&front.tenant(&sick), "healthy", 50).await;
    cluster.nodes[SHARDS].kill().await;

    let worker = Replica::start(&cluster.url(), &config(4)).await;
    worker.process.line_with("min_replicas").await;
    for name in ["a", "b", "c"] {
        assert_starts(&worker.tenant(&well), &hook, name).await;
    }
    assert_eq!(hook.count(), 3);

    cluster.nodes[SHARDS].start_again().await;
    hook.received(53).await;
}

#[tokio::test]
async fn work_goes_on_after_the_agenda_is_damaged() {
    let agenda = "weir:work:{0}";
    for damage in [&["ZADD", agenda, "0", "acme.prod"][..], &["DEL", agenda], &["SET", agenda, "oops"]] {
        let (redis, hook) = (RedisServer::start(&[]).await, Hook::start().await);
        let action = webhook(&hook, "healthy", "*");
        let mut front = Replica::start(&redis.url(), &format!("[dispatch]\nworkers = 0\n{action}")).await;
        queue(&front, "api", "healthy").await;
        front.process.stop(Signal::SIGKILL).await;
        redis.run::<()>(damage).await;

        let worker = Replica::start(&redis.url(), &action).await;
        hook.received(1).await;
        worker.process.line_with("mended an agenda").await;
        assert_eq!(redis.run::<Vec<String>>(&["ZRANGE", agenda, "0", "-1"]).await, ["default"]);
    }
}

#[tokio::test]
async fn a_damaged_activity_holds_up_no_other() {
    let (redis, hook) = (RedisServer::start(&[]).await, Hook::start().await);
    let action = webhook(&hook, "healthy", "*");
    let front = Replica::start(&redis.url(), &format!("[dispatch]\nworkers = 0\n{action}")).await;
    let damaged = queue(&front, "damaged", "healthy").await;
    redis
        .run::<()>(&[
            "SET",
            &format!("weir:{{default}}:execution:{}", text(&damaged["execution_id"])),
            "oops",
        ])
        .await;
    let sets = ["ready", "deadlines"].map(|set| format!("weir:{{default}}:activities:{set}"));
    for set in &sets {
        redis.run::<()>(&["ZADD", set, "1", "no activity"]).await;
    }
    let sound = queue(&front, "sound", "healthy").await;

    let _worker = Replica::start(&redis.url(), &action).await;
    front.until_status(&sound, "succeeded").await;
    eventually("the sets are empty", async || redis.run::<u32>(&["EXISTS", &sets[0], &sets[1]]).await == 0)
        .await;
    assert_eq!(hook.count(), 1);
}
