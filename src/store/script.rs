//! A Lua script that is embedded in the binary. `lua/lib/calls.lua` has the calling convention.

use std::sync::OnceLock;

use crate::model::{Tenant, sha1_hex};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// Writes only what can be worked out again, so no answer depends on its surviving a failover.
    Chore,
    Write,
}

pub struct Script {
    pub name: &'static str,
    pub source: &'static str,
    pub effect: Effect,
    /// The keys that come before the calls' own.
    pub shared_keys: fn(&Tenant) -> Vec<String>,
    /// How many calls one run may take. A script blocks Redis, so this bounds everyone's latency.
    pub most_calls: usize,
    sha1: OnceLock<String>,
}

impl Script {
    pub const fn new(name: &'static str, source: &'static str, effect: Effect) -> Self {
        Self { name, source, effect, shared_keys: |_| Vec::new(), most_calls: 100, sha1: OnceLock::new() }
    }

    pub const fn sharing(mut self, keys: fn(&Tenant) -> Vec<String>) -> Self {
        self.shared_keys = keys;
        self
    }

    /// For a script whose single call is already a good deal of work.
    pub const fn alone(self) -> Self {
        self.at_most(1)
    }

    pub const fn at_most(mut self, calls: usize) -> Self {
        self.most_calls = calls;
        self
    }

    pub fn sha1(&self) -> &str {
        self.sha1.get_or_init(|| sha1_hex(self.source))
    }
}

/// The script `lua/<name>.lua`, as `build.rs` bundled it.
macro_rules! script {
    ($name:literal, $effect:ident) => {
        $crate::store::Script::new(
            $name,
            include_str!(concat!(env!("OUT_DIR"), "/lua/", $name, ".lua")),
            $crate::store::Effect::$effect,
        )
    };
}
pub(crate) use script;
