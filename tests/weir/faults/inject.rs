//! The faults: how each is caused and undone. Nothing here ever helps Weir to recover.

use futures_util::future::join_all;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::history::{Injected, Span, now};
use super::stack::{Deployment, Stack};
use super::workload::{TENANTS, target};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    FlushScripts,
    FailOver,
    KillReplica,
    StopReplica,
    RestartRedis,
    FreezeRedis,
    FillRedis,
    Reshard,
}

use Fault::*;

impl Fault {
    pub const ALL: [Self; 8] =
        [FlushScripts, FailOver, KillReplica, StopReplica, RestartRedis, FreezeRedis, FillRedis, Reshard];

    /// Every fault that applies, once. A failover comes straight after the scripts are flushed, so that the
    /// promoted server knows none of them.
    pub fn round(redis: &Deployment, rng: &mut StdRng) -> Vec<Self> {
        let mut round = Self::ALL.to_vec();
        round.retain(|fault| *fault != Reshard || matches!(redis, Deployment::Cluster(_)));
        round[2..].shuffle(rng);
        round
    }

    /// Whether callers are bound to notice it.
    pub fn is_an_outage(self) -> bool {
        matches!(self, FailOver | RestartRedis | FreezeRedis | FillRedis)
    }

    /// Causes the fault, undoes it, and waits until all is well again.
    pub async fn inject(self, stack: &mut Stack, rng: &mut StdRng) -> Injected {
        let (tenant, replica) = (*TENANTS.choose(rng).unwrap(), rng.random_range(0..stack.replicas.len()));
        let began = now();
        match self {
            FlushScripts => flush_scripts(&mut stack.redis).await,
            FailOver => fail_over(&mut stack.redis, tenant).await,
            KillReplica | StopReplica => {
                let signal = if self == KillReplica { Signal::SIGKILL } else { Signal::SIGTERM };
                let status = stack.replicas[replica].process.stop(signal).await;
                assert_eq!(status.success(), self == StopReplica, "{status}");
                stack.start_replica_again(replica).await;
            }
            RestartRedis => {
                let primary = stack.redis.primary(tenant).await;
                primary.kill().await;
                sleep(0.5).await;
                primary.start_again().await;
            }
            FreezeRedis => {
                // Often long enough for a failover, so that it wakes up as a second primary.
                let primary = stack.redis.primary(tenant).await;
                primary.freeze();
                sleep(3.0).await;
                primary.thaw();
            }
            FillRedis => fill(&stack.proxy.tenant(tenant), stack.redis.primary(tenant).await, tenant).await,
            Reshard => reshard(&stack.redis, tenant, rng.random()).await,
        }
        let undone = now();
        stack.until_writable().await;
        let recovery = now() - undone;
        stack.redis.until_settled().await;
        Injected { fault: self, span: Span::since(began), recovery }
    }
}

async fn flush_scripts(redis: &mut Deployment) {
    for _ in 0..5 {
        join_all(redis.servers().iter().map(|server| server.run::<()>(&["SCRIPT", "FLUSH"]))).await;
        sleep(0.1).await;
    }
}

/// The old primary comes back, since `min_replicas` allows no write until its successor has a replica.
async fn fail_over(redis: &mut Deployment, tenant: &str) {
    let old = redis.holder(tenant).await;
    redis.servers()[old].kill().await;
    eventually("a Redis replica is promoted", async || redis.holder(tenant).await != old).await;
    redis.servers()[old].start_again().await;
}

/// While Redis is full, claims get a 503 and deletes still work.
async fn fill(weir: &Client, primary: &RedisServer, tenant: &str) {
    const MIB: u64 = 1 << 20;
    let claim = async |key| weir.try_call("dedup/claim", with(&target(key), json!({"period": "1h"}))).await;
    let first = with(&target("before-full"), json!({"period": "1h", "request_id": "before-full"}));
    assert_has(&weir.until_answered("dedup/claim", first).await, json!({"duplicate": false}));

    let (ballast, room) = (format!("ballast:{{{tenant}}}"), primary.info("used_memory").await + 4 * MIB);
    primary.run::<()>(&["CONFIG", "SET", "maxmemory", &room.to_string()]).await;
    primary.run::<()>(&["SETRANGE", &ballast, &(16 * MIB).to_string(), "x"]).await;
    for key in ["while-full", "before-full"] {
        assert!(text(&claim(key).await.problem(503, "unavailable")["detail"]).contains("full"));
    }
    assert_has(&weir.call("dedup/delete", target("before-full")).await, json!({"deleted": true}));
    sleep(1.0).await;
    primary.run::<()>(&["DEL", &ballast]).await;
    primary.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
}

/// Moves the tenant to one of the two other shards.
async fn reshard(redis: &Deployment, tenant: &str, to_first: bool) {
    let Deployment::Cluster(cluster) = redis else { panic!("only a cluster has shards") };
    let (holder, mut others) = (cluster.holder(tenant).await, Vec::new());
    for (place, node) in cluster.nodes.iter().enumerate() {
        if place != holder && node.run::<String>(&["INFO", "replication"]).await.contains("role:master") {
            others.push(place);
        }
    }
    cluster.move_slot(tenant, others[usize::from(!to_first)]).await;
}
