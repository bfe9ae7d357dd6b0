//! What every operation has in common, with no HTTP in it.

mod holds;
mod metrics;
mod operation;

use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use metrics::Metrics;
pub use operation::{Call, Caller, Deleted, Done, Operation, Prepared, Route};

use crate::{config::Config, dedup::Watchers, dispatch::Actions, execution::Agenda, store::Store};

/// One replica. All that it knows about tenants is in Redis.
pub struct Service {
    pub config: Config,
    pub store: Store,
    pub metrics: Metrics,
    pub actions: Actions,
    pub watchers: Watchers,
    pub agenda: Agenda,
    /// Cancelled on SIGTERM.
    pub draining: CancellationToken,
    /// What a shutdown waits for, besides requests.
    pub tasks: TaskTracker,
    holds: holds::Holds,
}

impl Service {
    pub fn new(config: Config, store: Store, metrics: Metrics, actions: Actions) -> Self {
        Self {
            holds: holds::Holds::new(&config, metrics.held.clone()),
            config,
            store,
            metrics,
            actions,
            watchers: Watchers::default(),
            agenda: Agenda::default(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }
}
