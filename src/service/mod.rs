//! What every operation has in common, with no HTTP in it.

mod holds;
mod metrics;
mod operation;

use tokio_util::sync::CancellationToken;

pub use metrics::Metrics;
pub use operation::{Call, Caller, Done, Operation, Prepared, Route};

use crate::{config::Config, dedup::Watchers, store::Store};

/// One replica. All that it knows about tenants is in Redis.
pub struct Service {
    pub config: Config,
    pub store: Store,
    pub metrics: Metrics,
    pub watchers: Watchers,
    /// Cancelled on SIGTERM.
    pub draining: CancellationToken,
    holds: holds::Holds,
}

impl Service {
    pub fn new(config: Config, store: Store, metrics: Metrics) -> Self {
        let holds = holds::Holds::new(&config, metrics.held.clone());
        Self {
            config,
            store,
            metrics,
            watchers: Watchers::default(),
            draining: CancellationToken::new(),
            holds,
        }
    }
}
