//! The connections that carry commands to one primary.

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

/// Reads have a lane of their own, so that they go on while
/// writes wait for Redis's replicas.
pub struct Link {
    pool: Pool,
    reads: Lane,
    writes: Lane,
}

impl Link {
    pub fn new(address: &Address, info: ConnectionInfo, settings: &NodeSettings) -> anyhow::Result<Self> {
        let pool = Pool::builder(Manager::new_with_config(info, timeouts(TIMEOUT))?)
            .max_size(4)
            .recycle_timeout(Some(TIMEOUT / 4))
            .runtime(Runtime::Tokio1)
            .build()?;
        let [reads, writes] = Lane::start_pair(&pool, address, settings);
        Ok(Self { pool, reads, writes })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        let script = request.script;
        let lane = if script.effect == Effect::Write { &self.writes } else { &self.reads };
        rmp_serde::from_slice(&lane.call(request).await?).map_err(|error| {
            tracing::error!(script = script.name, %error, "a script's result cannot be read");
            Error::damage("Redis holds a value that Weir cannot read").into()
        })
    }

    /// For the rare command that is no script.
    pub async fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, PoolError> {
        Ok(command.query_async(&mut self.pool.get().await?).await?)
    }
}
