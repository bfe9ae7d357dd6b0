//! One Redis primary, and this replica's three connections to it.

use std::time::Duration;

use deadpool_redis::{Manager, Pool, Runtime};
use redis::{AsyncConnectionConfig, Client, ConnectionInfo, io::tcp::TcpSettings};
use serde::de::DeserializeOwned;

use super::{
    Effect, StoreMetrics,
    lane::{Lane, Request},
    notifications::{Notifications, Watch},
    signals::Signals,
};
use crate::model::{Error, Result};

pub const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Node {
    pub link: Link,
    notifications: Notifications,
}

/// The connections that carry commands.
#[derive(Clone)]
pub struct Link {
    pub pool: Pool,
    lanes: std::sync::Arc<Lanes>,
}

/// Reads have a lane of their own, so that they go on while writes are stalled.
struct Lanes {
    reads: Lane,
    writes: Lane,
}

impl Node {
    pub fn new(info: ConnectionInfo, metrics: &StoreMetrics, signals: Signals) -> anyhow::Result<Self> {
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let pool = Pool::builder(Manager::new_with_config(info.clone(), timeouts)?)
            .max_size(4)
            .recycle_timeout(Some(TIMEOUT / 4))
            .runtime(Runtime::Tokio1)
            .build()?;
        let lane = || Lane::start(pool.clone(), metrics.clone());
        let link = Link { lanes: Lanes { reads: lane(), writes: lane() }.into(), pool };
        let notifications = Notifications::start(Client::open(info)?, link.clone(), metrics.clone(), signals);
        Ok(Self { link, notifications })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.link.call(request).await
    }

    pub fn watch(&self, key: &str) -> Watch {
        self.notifications.watch(key)
    }
}

impl Link {
    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let script = request.script;
        let lane = if script.effect == Effect::Write { &self.lanes.writes } else { &self.lanes.reads };
        rmp_serde::from_slice(&lane.call(request).await?).map_err(|error| {
            tracing::error!(script = script.name, %error, "a script's result cannot be read");
            Error::unavailable("Redis holds a value that Weir cannot read")
        })
    }

    /// For the rare command that is no script.
    pub async fn query<T: redis::FromRedisValue>(
        &self,
        command: &redis::Cmd,
    ) -> Result<T, deadpool_redis::PoolError> {
        Ok(command.query_async(&mut self.pool.get().await?).await?)
    }
}
