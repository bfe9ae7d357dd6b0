//! Executions, their activities, and the throttle that they share.

mod activity;
mod agenda;
mod audit;
mod change;
mod ledger;
mod start;
mod throttle;
mod view;

pub use agenda::{Agenda, keep_sweeping};
pub use audit::ListAudit;
pub use change::{Cancel, Finish, Retry, cut};
pub use ledger::{Reference, write};
pub use start::Start;
pub use throttle::{ListThrottles, Throttle};
pub use view::{List, View};
