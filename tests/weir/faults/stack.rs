//! What is under test: the shipped HAProxy, three replicas, and a Redis with the settings under which the
//! guarantees are promised.

use futures_util::future::join_all;
use tempfile::NamedTempFile;

use super::history::Quota;
use super::workload::{TENANTS, target};
use crate::support::*;

const DURABLE: [&str; 2] = ["--include", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/redis.conf")];
/// For each primary. It is also `min_replicas`, so whichever is promoted has every acknowledged write.
const REDIS_REPLICAS: usize = 1;

pub enum Deployment {
    Sentinel(Sentinel),
    Cluster(Cluster),
}

impl Deployment {
    pub async fn sentinel() -> Self {
        Self::Sentinel(Sentinel::start(REDIS_REPLICAS, &DURABLE).await)
    }

    pub async fn cluster() -> Self {
        Self::Cluster(Cluster::start(REDIS_REPLICAS, &DURABLE).await)
    }

    fn url(&self) -> String {
        match self {
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub fn servers(&mut self) -> &mut [RedisServer] {
        match self {
            Self::Sentinel(group) => &mut group.servers,
            Self::Cluster(cluster) => &mut cluster.nodes,
        }
    }

    /// The place in `servers` of the primary that holds a tenant.
    pub async fn holder(&self, tenant: &str) -> usize {
        match self {
            Self::Sentinel(group) => group.primary().await,
            Self::Cluster(cluster) => cluster.holder(tenant).await,
        }
    }

    pub async fn primary(&mut self, tenant: &str) -> &mut RedisServer {
        let place = self.holder(tenant).await;
        &mut self.servers()[place]
    }

    pub async fn until_settled(&self) {
        match self {
            Self::Sentinel(group) => group.until_settled().await,
            Self::Cluster(cluster) => cluster.until_settled().await,
        }
    }
}

pub struct Stack {
    pub proxy: Client,
    _haproxy: Haproxy,
    pub replicas: Vec<Replica>,
    pub redis: Deployment,
    pub hook: Hook,
    config: NamedTempFile,
}

impl Stack {
    pub async fn start(redis: Deployment) -> Self {
        // Slow enough that a killed replica is usually in the middle of an action.
        let hook = Hook::answering([Answer::status(200).after(0.15)]).await;
        let webhook = format!("kind = 'webhook'\ntenants = ['*']\nurl = '{}'", hook.url);
        let config = temp_file(&format!(
            "min_replicas = {REDIS_REPLICAS}\nheartbeat = '1s'\nquota.dedup = 1000000\n\
             dispatch.action_timeout = '2s'\n\
             [actions.once]\n{webhook}\n[actions.safe]\n{webhook}\nidempotent = true"
        ));
        let addresses = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
        let replicas = join_all(addresses.iter().map(|address| serve(address, &redis, &config))).await;
        let haproxy = Haproxy::start(&replicas).await;

        let stack = Self { proxy: haproxy.clone(), _haproxy: haproxy, replicas, redis, hook, config };
        stack.until_writable().await;
        stack
    }

    pub async fn start_replica_again(&mut self, place: usize) {
        self.replicas[place] = serve(&self.replicas[place].address, &self.redis, &self.config).await;
    }

    /// Waits until every replica, and the proxy, can write for every tenant.
    pub async fn until_writable(&self) {
        let recovers = async |client: Client| {
            let writes = async || client.try_call("dedup/delete", target("probe")).await.status == 200;
            eventually(&format!("{} takes writes", client.address), writes).await;
        };
        let clients = self.replicas.iter().map(|replica| &**replica).chain([&self.proxy]);
        join_all(clients.flat_map(|client| TENANTS.map(|tenant| recovers(client.tenant(tenant))))).await;
    }

    /// Each quota as Weir reports it, beside a count of the keys in Redis. Nothing may be about to expire.
    pub async fn quotas(&mut self) -> Vec<Quota> {
        let mut quotas = Vec::new();
        for tenant in TENANTS {
            let reported = self.proxy.tenant(tenant).call("quota/view", json!({})).await;
            for family in ["dedup", "ratelimit"] {
                let pattern = format!("weir:{{{tenant}}}:{family}:*");
                let keys: Vec<String> = self.redis.primary(tenant).await.run(&["KEYS", &pattern]).await;
                let alive = keys.iter().filter(|key| !key.ends_with(":window")).count();
                quotas.push(Quota { name: pattern, used: number(&reported[family]["used"]) as usize, alive });
            }
        }
        quotas
    }
}

async fn serve(address: &str, redis: &Deployment, config: &NamedTempFile) -> Replica {
    let mut command = weir_command(&["serve", "--listen", address, "--redis-url", &redis.url(), "--config"]);
    Replica::spawn(command.arg(config.path())).await
}
