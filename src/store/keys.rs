//! Every Redis key that Weir uses.
//!
//! The braces around the tenant are a hash tag. They put all of a tenant's keys in one cluster slot,
//! so one script can change an entry, its indexes and its quota together.

use std::fmt::Write;

use crate::model::{Target, Tenant, choice};

pub const FORMAT: &str = "weir:format";

choice! {
    /// A kind of thing that a tenant holds, under a quota of its own.
    pub enum Family {
        Dedup = "dedup",
        Ratelimit = "ratelimit",
        Concurrency = "concurrency",
    }
}

fn of_tenant(tenant: &Tenant, parts: &[&str]) -> String {
    let mut key = String::with_capacity(96);
    key.extend(["weir:{", tenant.as_str(), "}"]);
    key.extend(parts.iter().flat_map(|part| [":", part]));
    key
}

pub fn quota(tenant: &Tenant) -> String {
    of_tenant(tenant, &["quota"])
}

/// The results of writes with a `request_id`, and their index by expiry.
pub fn replay(tenant: &Tenant) -> [String; 2] {
    [of_tenant(tenant, &["requests"]), of_tenant(tenant, &["requests", "by-expiry"])]
}

pub fn execution(tenant: &Tenant, execution_id: &str) -> String {
    of_tenant(tenant, &["execution", execution_id])
}

/// The rolling window of an action's volume limit.
pub fn throttle(tenant: &Tenant, action: &str) -> String {
    of_tenant(tenant, &["throttle", action])
}

/// The sliding window of a dispatch's `rateLimit`. Each length has its own, or a short window
/// would erase a long one's history.
pub fn rate_window(tenant: &Tenant, hash: &str, seconds: u64) -> String {
    of_tenant(tenant, &["window", hash, &format!("{seconds}s")])
}

/// The count of what all of a tenant's sliding windows hold.
pub fn marks(tenant: &Tenant) -> String {
    of_tenant(tenant, &["window-marks"])
}

pub fn ready(tenant: &Tenant) -> String {
    of_tenant(tenant, &["activities:ready"])
}

/// The streams of runs and of refusals.
pub fn audit(tenant: &Tenant) -> [String; 2] {
    [of_tenant(tenant, &["audit:runs"]), of_tenant(tenant, &["audit:refusals"])]
}

/// In the order in which `lua/lib/ledger.lua` names them.
pub fn ledger(tenant: &Tenant) -> Vec<String> {
    let key = |name| of_tenant(tenant, &[name]);
    let mut keys = ["executions", "executions:by-status", "executions:idle", "activities"].map(key).to_vec();
    keys.push(ready(tenant));
    keys.extend(
        ["activities:deadlines", "activities:queued", "activities:throttled", "idempotency"].map(key),
    );
    keys.extend(audit(tenant));
    keys.extend([key("audit:last"), marks(tenant)]);
    keys.extend(replay(tenant));
    keys
}

/// The tenants that have something pending, and when each was registered. `tag` only picks the slot.
pub fn agenda(tag: &Tenant) -> Vec<String> {
    vec![format!("weir:work:{{{tag}}}"), format!("weir:work:{{{tag}}}:registered")]
}

pub fn acknowledgement(tenant: &Tenant) -> String {
    of_tenant(tenant, &["ack"])
}

pub fn probe(tag: &Tenant, replica: &str) -> String {
    format!("weir:probe:{{{tag}}}:{replica}")
}

impl Family {
    pub fn key(self, tenant: &Tenant, target: &Target) -> String {
        let mut key = of_tenant(tenant, &[self.as_str()]);
        let _ = write!(key, ":{}:{}", target.scope, target.key);
        key
    }

    /// The main key, and then those that go with it.
    pub fn keys(self, tenant: &Tenant, target: &Target) -> Vec<String> {
        let suffixes: &[&str] = match self {
            Self::Dedup => &[""],
            Self::Ratelimit => &["", ":window"],
            Self::Concurrency => &["", ":permits", ":line", ":alive"],
        };
        let key = self.key(tenant, target);
        suffixes.iter().map(|suffix| format!("{key}{suffix}")).collect()
    }

    pub fn by_name(self, tenant: &Tenant) -> String {
        of_tenant(tenant, &["index", self.as_str(), "by-name"])
    }

    /// What `lua/lib/index.lua` works on.
    pub fn index(self, tenant: &Tenant) -> Vec<String> {
        vec![quota(tenant), of_tenant(tenant, &["index", self.as_str(), "by-expiry"]), self.by_name(tenant)]
    }

    /// What the calls of a family's writing script share: the index keys, then the replay keys.
    pub fn shared(self, tenant: &Tenant) -> Vec<String> {
        self.index(tenant).into_iter().chain(replay(tenant)).collect()
    }
}
