//! The ten actions that Weir knows. Every other action passes without a finding.

use std::collections::HashMap;

use super::{
    finding::{Check, Finding},
    graph::{Graph, Role},
    yaml::{Entry, Yaml},
};
use crate::{expression::has_expression, input::choice};

choice! {
    pub enum Kind {
        Deduplicate = "Deduplicate",
        ViewEntry = "View Deduplicate Entry",
        DeleteEntry = "Delete Deduplicate Entry",
        ViewAllEntries = "View All Deduplicate Entries",
        SetMetadata = "Set Deduplicate Entry Metadata",
        WaitForMetadata = "Wait for Deduplicate Entry Metadata",
        RateLimit = "Rate Limit",
        ViewRateLimit = "View Rate Limit",
        DeleteRateLimit = "Delete Rate Limit",
        ViewAllRateLimits = "View All Rate Limits",
    }
}

impl Kind {
    /// People rename `name`, so it counts only when there is nothing better.
    fn of(action: &Yaml) -> Option<Self> {
        match action.get("id").text() {
            Some("f6f68f316170550b2777aec3dc3c85e1") => Some(Self::Deduplicate),
            Some("7cd6f7bde9eef6a98d851d8270e4f1f4") => Some(Self::SetMetadata),
            Some("7bddab2fa0d5c5c90fdb49e0f3eef380") => Some(Self::WaitForMetadata),
            _ => {
                let name = action.get("default_name").text().or(action.get("name").text())?;
                Self::ALL.iter().copied().find(|kind| kind.as_str().eq_ignore_ascii_case(name.trim()))
            }
        }
    }
}

pub struct Action<'a> {
    pub kind: Kind,
    pub node: usize,
    pub entry: &'a Entry,
    /// Equal for two actions that share a key.
    pub key: Option<usize>,
}

impl<'a> Action<'a> {
    pub fn property(&self, name: &str) -> Option<&'a Entry> {
        self.entry.value.get("properties").entry(name)
    }

    pub fn text(&self, property: &str) -> Option<&'a str> {
        self.property(property)?.value.text()
    }

    /// A misspelt scope counts, so that it gets its own finding and causes no others.
    pub fn is_in_definition_scope(&self) -> bool {
        self.text("scope").is_none_or(|scope| !scope.eq_ignore_ascii_case("cid") && !has_expression(scope))
    }

    /// A finding on the line of `property`, or on the node's own.
    pub fn finding(&self, check: Check, property: Option<&str>, problem: String, fix: String) -> Finding {
        let line = property.and_then(|name| self.property(name)).unwrap_or(self.entry).line;
        Finding::new(check, &self.entry.name, line, problem, fix)
    }
}

/// In the order in which they run; then those that never do.
pub fn known_actions<'a>(graph: &Graph<'a>) -> Vec<Action<'a>> {
    let mut seen = vec![false; graph.nodes.len()];
    let nodes = graph.order.iter().copied().chain(0..graph.nodes.len());
    let mut actions: Vec<_> = nodes
        .filter(|&node| !std::mem::replace(&mut seen[node], true) && graph.nodes[node].role == Role::Action)
        .filter_map(|node| {
            let entry = graph.nodes[node].entry;
            Some(Action { kind: Kind::of(&entry.value)?, node, entry, key: None })
        })
        .collect();
    number_keys(graph, &mut actions);
    actions
}

/// Keys are compared as text, except that a reference to another node's key stands for that key.
fn number_keys(graph: &Graph, actions: &mut [Action]) {
    let written: HashMap<usize, &str> =
        actions.iter().filter_map(|action| Some((action.node, action.text("key")?.trim()))).collect();
    let (mut by_text, mut by_node) = (HashMap::new(), HashMap::new());
    for action in actions.iter_mut().filter(|action| written.contains_key(&action.node)) {
        let (mut chain, mut node) = (Vec::new(), action.node);
        let key = loop {
            if let Some(&key) = by_node.get(&node) {
                break key;
            }
            // Entered before it is followed, so that references in a circle end.
            let own = *by_text.entry(written[&node]).or_insert(node);
            by_node.insert(node, own);
            chain.push(node);
            match referenced(written[&node]).and_then(|name| graph.find(name, node)) {
                Some(source) if written.contains_key(&source) => node = source,
                _ => break own,
            }
        };
        by_node.extend(chain.into_iter().map(|node| (node, key)));
        action.key = Some(key);
    }
}

/// The node in `${data['Node.key']}` or `${Node.key}`.
pub fn referenced(key: &str) -> Option<&str> {
    let path = key.strip_prefix("${")?.strip_suffix('}')?.trim();
    let indexed = path.strip_prefix("data[").and_then(|rest| rest.strip_suffix(']'));
    indexed.map_or(path, |quoted| quoted.trim().trim_matches(['\'', '"'])).strip_suffix(".key")
}
