//! What every operation has in common, with no HTTP in it.

mod groups;
mod holds;
mod intake;
mod metrics;
mod operation;
mod page_room;

use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use groups::Membership;
pub use intake::{BULK_STEP, Intake, Ticket};
pub use metrics::Metrics;
pub use operation::{Call, Caller, Deleted, Done, Operation, Prepared, Route};
pub use page_room::Room;

use crate::{actions::Actions, agenda::Agenda, config::Config, store::Store};

/// One replica. All that it knows about tenants is in Redis.
pub struct Service {
    pub config: Config,
    pub store: Store,
    pub metrics: Metrics,
    pub actions: Actions,
    pub groups: groups::Groups,
    pub intake: Intake,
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
            agenda: Agenda::new(store.clone()),
            config,
            store,
            metrics,
            actions,
            groups: groups::Groups::default(),
            intake: Intake::default(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }
}
