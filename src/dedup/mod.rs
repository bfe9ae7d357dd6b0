//! Deduplicate: once-only claims, with a hand-off of metadata from the original to its duplicates.

mod change;
mod claim;
mod entry;
mod lease;
mod view;
mod wait;
mod watchers;

pub use change::{Delete, SetMetadata};
pub use claim::Claim;
pub use lease::{Confirm, Renew};
pub use view::{List, View};
pub use wait::Wait;
pub use watchers::Watchers;

use crate::{model::Tenant, store::keys::Family};

fn shared_keys(tenant: &Tenant) -> Vec<String> {
    Family::Dedup.shared(tenant)
}
