//! Checks a Falcon Fusion workflow before it is saved. Nothing here does I/O.

mod action;
mod conflicts;
mod finding;
mod graph;
mod paths;
mod properties;
mod validate;
mod yaml;

pub use finding::{Finding, Report, Severity};
pub use validate::Validate;
pub use yaml::{MOST_BYTES, Unreadable, check_length};

pub fn check(text: &str) -> Result<Report, Unreadable> {
    let document = yaml::parse(text)?;
    let graph = graph::Graph::build(&document)?;
    let actions = action::known_actions(&graph);
    let findings = [properties::check(&actions), conflicts::check(&actions), paths::check(&graph, &actions)];
    Ok(Report::new(findings.into_iter().flatten().collect()))
}
