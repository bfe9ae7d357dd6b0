//! Checks a Falcon Fusion workflow before it is saved. Nothing here does I/O.

mod action;
mod conflicts;
mod finding;
mod graph;
mod paths;
mod properties;
mod validate;
mod yaml;

pub use finding::{Finding, Report, Severity, quoted};
pub use validate::Validate;
pub use yaml::{MOST_BYTES, Unreadable, check_length};

pub fn check(text: &str) -> Result<Report, Unreadable> {
    let document = yaml::parse(text)?;
    let graph = graph::Graph::build(&document)?;
    let actions = action::known_actions(&graph);
    let mut findings = finding::Findings::default();
    properties::check(&actions, &mut findings);
    conflicts::check(&actions, &mut findings);
    paths::check(&graph, &actions, &mut findings);
    Ok(findings.report())
}
