//! Everything that talks to Redis: connections, key names, script calls and notifications.

mod guard;
pub mod keys;
mod lane;
mod node;
mod notifications;
mod private;
mod script;
mod signals;
mod topology;

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

pub use notifications::Watch;
pub use private::PrivateRedis;
pub(crate) use script::script;
pub use script::{Effect, Script};
pub use topology::RedisUrl;

use crate::model::{Error, Moment, Result, Tenant};
use lane::Request;
use signals::{Listener, Signals};
use topology::Topology;

/// The longest that a caller waits for Redis, queueing included.
const PATIENCE: Duration = Duration::from_millis(2500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

static TIME: Script = script!("store/time", Read);

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    topology: Topology,
    signals: Signals,
    /// Why this Redis must not be used, until the guard has passed it.
    objection: RwLock<Option<Error>>,
}

/// Counters that the store raises, for `/metrics`.
#[derive(Clone, Default)]
pub struct StoreMetrics {
    pub script_calls: prometheus_client::metrics::counter::Counter,
    pub errors: prometheus_client::metrics::counter::Counter,
    pub polling_nodes: prometheus_client::metrics::gauge::Gauge,
}

impl Store {
    /// Connects lazily. Calls are refused until [`Store::admit`] has succeeded.
    pub fn new(url: RedisUrl, metrics: StoreMetrics) -> anyhow::Result<Self> {
        let objection = RwLock::new(Some(Error::unavailable("Redis has not answered yet")));
        let signals = Signals::default();
        Ok(Self(Arc::new(Inner {
            topology: Topology::new(url, metrics, signals.clone())?,
            signals,
            objection,
        })))
    }

    /// Runs one call of a script, together with whatever else the tenant has queued for it.
    pub async fn call<T: DeserializeOwned>(
        &self,
        script: &'static Script,
        tenant: &Tenant,
        keys: Vec<String>,
        arguments: impl Serialize,
    ) -> Result<T> {
        if let Some(objection) = self.0.objection.read().clone() {
            return Err(objection);
        }
        self.send(Request::new(script, tenant, keys, arguments)).await
    }

    async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let node = self.0.topology.node_for(&request.tenant);
        timeout(PATIENCE, node.call(request)).await.map_err(|_| Error::unavailable("Redis is too slow"))?
    }

    pub async fn time(&self, tenant: &Tenant) -> Result<Moment> {
        self.call(&TIME, tenant, vec![], ()).await
    }

    pub async fn ping(&self) -> Result<()> {
        self.time(&Tenant::default()).await.map(drop)
    }

    pub fn listen(&self, topic: &str) -> Listener {
        self.0.signals.listen(topic)
    }

    /// The hash tags of all agendas.
    pub fn agendas(&self) -> Vec<Tenant> {
        vec![self.agenda_for(&Tenant::default())]
    }

    pub fn agenda_for(&self, _: &Tenant) -> Tenant {
        Tenant::new("0").expect("a digit is a valid tag")
    }

    pub fn watch(&self, tenant: &Tenant, key: &str) -> Watch {
        self.0.topology.node_for(tenant).watch(key)
    }
}

/// Repeats a call through a Redis outage, for a held request that has until `deadline`.
pub async fn ride_out<T, F>(deadline: Instant, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    loop {
        match attempt().await {
            Err(error) if error.is_unavailable() && Instant::now() < deadline => sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}
