//! The connections that carry commands to one primary.

use std::sync::Arc;

use deadpool_redis::{Manager, Pool, PoolError, Runtime};
use redis::ConnectionInfo;
use serde::de::DeserializeOwned;

use super::{
    lane::Lane,
    run::{Failure, Request},
    script::Effect,
    settings::{NodeSettings, TIMEOUT, timeouts},
    url::Address,
};
use crate::error::{Error, Result};

/// Reads have a lane of their own, so that they go on while writes wait for Redis's replicas. So has the
/// probe, which must not mistake a busy lane for lost notifications.
pub struct Link {
    pool: Pool,
    reads: Lane,
    writes: Lane,
    probes: Lane,
}

impl Link {
    pub fn new(address: &Address, info: ConnectionInfo, settings: &NodeSettings) -> anyhow::Result<Self> {
        let pool = Pool::builder(Manager::new_with_config(info, timeouts(TIMEOUT))?)
            .max_size(5)
            .recycle_timeout(Some(TIMEOUT / 4))
            .runtime(Runtime::Tokio1)
            .build()?;
        let demotions = Arc::default();
        let [reads, writes, probes] = [0, settings.min_replicas, 0]
            .map(|min_replicas| Lane::start(&pool, address, &settings.metrics, min_replicas, &demotions));
        Ok(Self { pool, reads, writes, probes })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        let script = request.script;
        let lane = match script.effect {
            Effect::Read | Effect::Chore => &self.reads,
            Effect::Write => &self.writes,
            Effect::Probe => &self.probes,
        };
        rmp_serde::from_slice(&lane.call(request).await?).map_err(|error| {
            tracing::error!(script = script.name, %error, "a script's result cannot be read");
            Error::damage("Redis holds a value that Weir cannot read").into()
        })
    }

    pub async fn answers(&self) -> bool {
        self.query::<()>(&redis::cmd("PING")).await.is_ok()
    }

    /// For the rare command that is no script.
    pub async fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, PoolError> {
        Ok(command.query_async(&mut self.pool.get().await?).await?)
    }
}
