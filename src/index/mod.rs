//! Going over a family's index: the walk, and the lists that are built on it.

mod listing;
mod scopes;
mod walk;

pub use listing::{Found, Keyed, Listed, Listing, PageEnd};
pub use walk::{Stretch, Walk, reap};
