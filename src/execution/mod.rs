//! Executions, their activities, and the throttle that they share.

mod activity;
mod change;
mod reference;
mod start;
mod sweep;
mod throttle;
mod view;
mod write;

pub use change::{Cancel, Finish, Retry, cut};
pub use reference::{Reference, drop_if_damaged};
pub use start::Start;
pub use sweep::start_sweeping;
pub use throttle::Throttle;
pub use view::{List, View};
pub use write::write;
