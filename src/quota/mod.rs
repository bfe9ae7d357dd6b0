//! Quotas, and the work that goes over a tenant's indexes: lists, and deleting a definition.

mod definitions;
mod index;
mod limits;
mod listing;

pub use definitions::{DeleteDefinition, ListDefinitions};
pub use limits::{Set, View};
pub use listing::{Found, Keyed, Listing, PageEnd};
