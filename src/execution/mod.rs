//! Executions, their activities, and the throttle that they share.

mod activity;
mod bulk;
mod change;
mod filter;
mod found;
mod history;
mod list;
mod plan;
mod reference;
mod scan;
mod start;
mod steps;
mod sweep;
mod throttle;
mod view;
mod write;

pub use bulk::{CancelAll, RetryAll};
pub use change::{Cancel, Finish, Retry, cut};
pub use list::ListActivities;
pub use reference::{Reference, drop_if_damaged};
pub use start::Start;
pub use sweep::start_sweeping;
pub use throttle::Throttle;
pub use view::{List, View};
pub use write::write;
