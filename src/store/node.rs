//! One Redis primary, and this replica's connections to it.

use std::{sync::Arc, time::Duration};

use deadpool_redis::{Manager, Pool, PoolError, Runtime};
use redis::{AsyncConnectionConfig, Client, ConnectionInfo};
use serde::de::DeserializeOwned;

use super::{
    Effect, StoreMetrics,
    lane::Lane,
    notifications::Notifications,
    run::{Failure, Request},
    signals::Signals,
    url::Address,
};
use crate::model::{Error, Result, Tenant};

pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct NodeSettings {
    pub min_replicas: u64,
    pub metrics: StoreMetrics,
    pub signals: Signals,
}

pub struct Node {
    pub address: Address,
    /// A hash tag whose slot is on this node.
    pub home: Tenant,
    pub link: Arc<Link>,
    pub notifications: Notifications,
}

/// The connections that carry commands. Reads have a lane of their own, so that they go on while
/// writes wait for Redis's replicas.
pub struct Link {
    pool: Pool,
    reads: Lane,
    writes: Lane,
}

impl Node {
    pub fn new(
        address: Address,
        home: Tenant,
        info: ConnectionInfo,
        settings: &NodeSettings,
    ) -> anyhow::Result<Self> {
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let pool = Pool::builder(Manager::new_with_config(info.clone(), timeouts)?)
            .max_size(4)
            .recycle_timeout(Some(TIMEOUT / 4))
            .runtime(Runtime::Tokio1)
            .build()?;
        let [reads, writes] = Lane::start_pair(&pool, &address, settings);
        let link = Arc::new(Link { pool, reads, writes });
        let notifications = Notifications::start(Client::open(info)?, link.clone(), &home, settings);
        Ok(Self { address, home, link, notifications })
    }
}

impl Link {
    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        let script = request.script;
        let lane = if script.effect == Effect::Write { &self.writes } else { &self.reads };
        rmp_serde::from_slice(&lane.call(request).await?).map_err(|error| {
            tracing::error!(script = script.name, %error, "a script's result cannot be read");
            Error::unavailable("Redis holds a value that Weir cannot read").into()
        })
    }

    /// For the rare command that is no script.
    pub async fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, PoolError> {
        Ok(command.query_async(&mut self.pool.get().await?).await?)
    }
}
