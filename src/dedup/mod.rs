//! Deduplicate: once-only claims, with a hand-off of metadata from the original to its duplicates.

mod change;
mod claim;
mod entry;
mod lease;
mod view;
mod wait;
mod watcher;

pub use change::{Delete, SetMetadata};
pub use claim::Claim;
pub use lease::{Confirm, Renew};
pub use view::{List, View};
pub use wait::Wait;
