//! The checks that depend on what comes before and after an action.
//!
//! Paths are never listed, since chained branches have exponentially many. Instead, 64 sources at a
//! time each send one bit down the graph, and a condition on a source's result stops that source's bit.

use std::collections::{HashMap, VecDeque};

use super::{
    action::{Action, Kind},
    finding::{Check, Finding, Findings, quoted},
    graph::{Graph, Role},
};

pub fn check(graph: &Graph, actions: &[Action], findings: &mut Findings) {
    metadata(graph, actions, findings);
    sheds(graph, actions, findings);
}

/// What a Set or a Wait has upstream.
#[derive(Default)]
struct Upstream<'a> {
    any_claim: Option<&'a Action<'a>>,
    claims_its_key: bool,
    unbranched: Option<&'a Action<'a>>,
}

fn metadata(graph: &Graph, actions: &[Action], findings: &mut Findings) {
    let of_kind = |kinds: &[Kind]| -> Vec<_> {
        actions
            .iter()
            .filter(|action| kinds.contains(&action.kind) && action.is_in_definition_scope())
            .collect()
    };
    let readers = of_kind(&[Kind::SetMetadata, Kind::WaitForMetadata]);
    let mut upstreams: Vec<_> = readers.iter().map(|_| Upstream::default()).collect();
    let branches = conditions_on(graph, "duplicate");
    for claims in of_kind(&[Kind::Deduplicate]).chunks(64) {
        let (reached, unbranched) =
            (spread(graph, claims, &HashMap::new()), spread(graph, claims, &branches));
        let mut by_key = HashMap::<_, u64>::new();
        claims.iter().enumerate().for_each(|(bit, claim)| *by_key.entry(claim.key).or_default() |= 1 << bit);
        let first = |bits: u64| claims.get(bits.trailing_zeros() as usize).copied();
        for (reader, upstream) in readers.iter().zip(&mut upstreams) {
            let same_key = by_key.get(&reader.key).copied().unwrap_or(0);
            upstream.any_claim = upstream.any_claim.or(first(reached[reader.node]));
            upstream.claims_its_key |= reached[reader.node] & same_key != 0;
            upstream.unbranched = upstream.unbranched.or(first(unbranched[reader.node] & same_key));
        }
    }
    findings
        .extend(readers.into_iter().zip(upstreams).filter_map(|(reader, upstream)| judge(reader, &upstream)));
}

fn judge(reader: &Action, upstream: &Upstream) -> Option<Finding> {
    let waits = reader.kind == Kind::WaitForMetadata;
    let effect =
        if waits { "the wait finds no entry, and ends at once" } else { "the metadata is silently dropped" };
    let Some(claim) = upstream.any_claim else {
        let problem = format!("No Deduplicate in `definition` scope comes before this, so {effect}.");
        let fix = "Put it after a Deduplicate with the same key.".into();
        return Some(reader.finding(Check::MetadataWithoutDedup, None, problem, fix));
    };
    // A missing key has its own finding.
    reader.key?;
    if !upstream.claims_its_key {
        let problem = format!("No Deduplicate before this has this key, so {effect}.");
        let fix = format!("Use `${{data['{}.key']}}`.", quoted(&claim.entry.name));
        return Some(reader.finding(Check::MetadataKeyMismatch, Some("key"), problem, fix));
    }
    let claim = quoted(&upstream.unbranched.filter(|_| waits)?.entry.name);
    let problem =
        format!("The original gets here from `{claim}` too, and waits for itself until it times out.");
    let fix = format!("Put a condition on `{claim}.duplicate` between them, and wait only when it is true.");
    Some(reader.finding(Check::WaitWithoutBranch, None, problem, fix))
}

fn sheds(graph: &Graph, actions: &[Action], findings: &mut Findings) {
    let limits: Vec<_> = actions.iter().filter(|action| action.kind == Kind::RateLimit).collect();
    let branches = conditions_on(graph, "exceeded_wait_timeout");
    for limits in limits.chunks(64) {
        let (unbranched, mut reported) = (spread(graph, limits, &branches), 0);
        for &node in graph.order.iter().filter(|&&node| graph.nodes[node].role == Role::Action) {
            while let Some(limit) = limits.get((unbranched[node] & !reported).trailing_zeros() as usize) {
                reported |= 1 << (unbranched[node] & !reported).trailing_zeros();
                let (name, follower) = (quoted(&limit.entry.name), quoted(&graph.nodes[node].entry.name));
                let problem =
                    format!("A shed call still succeeds, so `{follower}` runs even when over the limit.");
                let fix = format!("Put a condition on `{name}.exceeded_wait_timeout` between them.");
                findings.extend([limit.finding(Check::ShedIgnored, None, problem, fix)]);
            }
        }
    }
}

/// For each node, the bits of the `sources` from which a path arrives without passing one of their `stops`.
fn spread(graph: &Graph, sources: &[&Action], stops: &HashMap<usize, Vec<usize>>) -> Vec<u64> {
    let [mut arriving, mut sent, mut stopped] = [(); 3].map(|()| vec![0_u64; graph.nodes.len()]);
    for (bit, source) in sources.iter().enumerate() {
        sent[source.node] |= 1 << bit;
        stops.get(&source.node).into_iter().flatten().for_each(|&condition| stopped[condition] |= 1 << bit);
    }
    // In this order one pass settles everything but cycles.
    let mut pending = VecDeque::from(graph.order.clone());
    let mut is_pending = vec![true; graph.nodes.len()];
    while let Some(node) = pending.pop_front() {
        is_pending[node] = false;
        let leaving = arriving[node] & !stopped[node] | sent[node];
        for &next in &graph.nodes[node].next {
            if leaving & !arriving[next] != 0 {
                arriving[next] |= leaving;
                pending.extend((!std::mem::replace(&mut is_pending[next], true)).then_some(next));
            }
        }
    }
    arriving
}

/// For each node, the conditions that test its output `field`.
fn conditions_on(graph: &Graph, field: &str) -> HashMap<usize, Vec<usize>> {
    let pattern = format!(r#"(?:\[\s*['"]([^'"]+?)(?:['"]\s*\])?|([\w-]+))\.{field}\b"#);
    let mention = regex::Regex::new(&pattern).expect("the pattern is valid");
    let mut conditions = HashMap::<_, Vec<_>>::new();
    for (condition, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.role == Role::Condition) {
        let tests =
            ["expression", "cel_expression"].into_iter().flat_map(|form| node.entry.value.get(form).texts());
        for name in tests
            .flat_map(|test| mention.captures_iter(test))
            .filter_map(|found| found.get(1).or(found.get(2)))
        {
            if let Some(source) = graph.find(name.as_str(), condition) {
                conditions.entry(source).or_default().push(condition);
            }
        }
    }
    conditions
}
