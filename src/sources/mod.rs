//! Sources: another tool's webhook, turned into dispatches by templates in the config file.

mod delivery;
mod item;
mod reply;
mod signature;
mod size;

pub use delivery::{Delivery, MOST_BODY_BYTES, OPERATION};
pub use reply::Results;
pub use signature::{Signature, body_id};
