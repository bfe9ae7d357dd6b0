//! Which Redis holds a tenant.

use anyhow::anyhow;
use redis::{ConnectionInfo, IntoConnectionInfo};

use super::{StoreMetrics, node::Node, signals::Signals};
use crate::model::Tenant;

/// Has no `Debug` or `Display`, since it may hold a password.
pub struct RedisUrl(ConnectionInfo);

impl RedisUrl {
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        let unreadable = |_| anyhow!("the Redis URL cannot be read; write redis://[user:password@]host:port");
        url.into_connection_info().map(Self).map_err(unreadable)
    }
}

pub struct Topology(Node);

impl Topology {
    pub fn new(url: RedisUrl, metrics: StoreMetrics, signals: Signals) -> anyhow::Result<Self> {
        Node::new(url.0, &metrics, signals).map(Self)
    }

    pub fn node_for(&self, _: &Tenant) -> &Node {
        &self.0
    }
}
