//! The kinds of thing that a tenant keeps under keys of its own choosing.

use crate::input::choice;

choice! {
    /// A kind of thing that a tenant holds, under a quota of its own.
    pub enum Family {
        Dedup = "dedup",
        Ratelimit = "ratelimit",
        Concurrency = "concurrency",
        Debounce = "debounce",
    }
}
