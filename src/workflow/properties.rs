//! Checks each action's own properties against Fusion's ranges.

use super::{
    action::{Action, Kind, referenced},
    finding::{Check, Finding, Findings},
    yaml::Yaml,
};
use crate::{
    expression::{KeyChecker, has_expression},
    input::{Count, Field, Json, Text, choice},
    model::{DAY, Key, ScopeName, Span, SpanOrZero},
};

pub type Period = SpanOrZero<{ 3650 * DAY }>;
pub type Limit = Count<1, 1_000_000_000>;
pub type Window = Span<DAY>;

choice! {
    pub enum Tolerance {
        Smooth = "smooth",
        Bursty = "bursty",
    }
}

#[derive(PartialEq)]
enum Need {
    Required,
    Optional,
}

pub fn check(actions: &[Action], findings: &mut Findings) {
    let mut checker = KeyChecker::default();
    for action in actions {
        findings.extend(property::<ScopeName>(action, "scope", Need::Optional));
        if !matches!(action.kind, Kind::ViewAllEntries | Kind::ViewAllRateLimits) {
            findings.extend(key(action).or_else(|| key_expressions(action, &mut checker)));
        }
        let own = match action.kind {
            Kind::Deduplicate => {
                vec![property::<Period>(action, "period", Need::Required), weirs_own(action, "lease")]
            }
            Kind::SetMetadata => vec![property::<Text<250>>(action, "metadata", Need::Required)],
            Kind::RateLimit => vec![
                property::<Limit>(action, "limit", Need::Required),
                property::<Window>(action, "every", Need::Optional),
                property::<Tolerance>(action, "tolerance", Need::Optional),
                property::<Window>(action, "max_wait", Need::Required),
                weirs_own(action, "cost"),
            ],
            _ => vec![],
        };
        findings.extend(own.into_iter().flatten());
    }
}

/// What is wrong with a literal. An expression has no value yet, so nothing is wrong with it.
fn complaint<T: Field>(value: &Yaml) -> Option<String> {
    match value.text() {
        Some(text) if has_expression(text) => None,
        Some(text) => T::parse(&Json::text(text)).err(),
        None => Some("is a list or a mapping".into()),
    }
}

fn invalid(action: &Action, name: &str, complaint: &str, fix: String) -> Finding {
    let problem = format!("`{name}` {complaint}, so the action cannot run.");
    action.finding(Check::InvalidProperty, Some(name), problem, fix)
}

fn property<T: Field>(action: &Action, name: &str, need: Need) -> Option<Finding> {
    let complaint = match action.property(name) {
        Some(entry) => complaint::<T>(&entry.value)?,
        None => (need == Need::Required).then(|| "is missing".into())?,
    };
    Some(invalid(action, name, &complaint, format!("Set it to {}.", T::expected())))
}

fn weirs_own(action: &Action, name: &str) -> Option<Finding> {
    action
        .property(name)
        .map(|_| invalid(action, name, "is Weir's own, and Fusion lacks it", "Remove it.".into()))
}

/// A key's value never fails a save, so only its absence is an error.
fn key(action: &Action) -> Option<Finding> {
    let Some(key) = action.property("key") else {
        return property::<Key>(action, "key", Need::Required);
    };
    let problem = format!(
        "`key` {}, so the workflow will save, and then fail on every run.",
        complaint::<Key>(&key.value)?
    );
    let fix = format!("Use {}, or hash it with `${{cs.hash.sha1(...)}}`.", Key::expected());
    Some(action.finding(Check::InvalidKey, Some("key"), problem, fix))
}

/// A reference to another node's key stands for that key, which is checked where it is written.
fn key_expressions<'a>(action: &Action<'a>, checker: &mut KeyChecker<'a>) -> Option<Finding> {
    let is_reference =
        |key: &str| referenced(key.trim()).is_some_and(|name| !name.contains(['(', '\'', '"', '$']));
    let complaint =
        checker.complaint(action.text("key").filter(|key| has_expression(key) && !is_reference(key))?)?;
    let problem = format!("Weir may be unable to run `key`: it {}.", complaint.problem);
    Some(action.finding(Check::InvalidKey, Some("key"), problem, complaint.fix))
}
