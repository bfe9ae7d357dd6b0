//! Steering a tenant's actions while they run: pauses and overrides, which hold at once on every replica.

mod control;
mod list;
mod overrides;
mod pause;

pub use list::List;
pub use overrides::{ClearOverride, Override};
pub use pause::{Pause, Resume};
