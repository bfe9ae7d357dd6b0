//! Divides the limit on open files, so that callers cannot take what Redis and actions need.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::config::Config;

/// The standard streams, the runtime, the listener, name lookups and certificate files.
const FOR_THE_PROCESS: u64 = 32;
/// Twice what a primary takes, since a failover or a new shard adds primaries after start-up.
const FOR_EACH_PRIMARY: u64 = 20;
/// One for a running try, and ten for tries that timed out and are still listened to.
const FOR_EACH_TRY: u64 = 11;
/// Health checks and ordinary calls keep a quarter of the connections, up to this many.
const MOST_KEPT_FROM_HOLDS: u64 = 512;

/// Every held request is an open socket, and the usual soft limit is 1,024. Returns the limit in force.
pub fn raise_limit() -> nix::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard))
}

/// Lowers the caps on held requests to fit `open_files`, and returns how many connections may be open.
pub fn divide(open_files: u64, primaries: usize, config: &mut Config) -> usize {
    let (workers, actions) = (config.dispatch.workers.get(), config.actions.len() as u64);
    let tries = if workers == 0 || actions == 0 { 0 } else { workers + actions };
    let wanted = FOR_THE_PROCESS + FOR_EACH_PRIMARY * primaries as u64 + FOR_EACH_TRY * tries;
    let reserved = wanted.min(open_files / 2);
    if reserved < wanted {
        tracing::warn!(
            open_files,
            "Redis and actions may run out of open files; raise the hard limit to {}, or lower `workers`",
            2 * wanted
        );
    }
    let connections = open_files - reserved;
    let held = connections - (connections / 4).min(MOST_KEPT_FROM_HOLDS);
    if held < config.max_held.get() {
        config.lower_max_held(held);
        tracing::warn!(
            open_files,
            max_held = held,
            max_held_per_tenant = config.max_held_per_tenant.get(),
            "max_held is lowered to fit the limit on open files; raise the hard limit to hold more"
        );
    }
    usize::try_from(connections).unwrap_or(usize::MAX)
}
