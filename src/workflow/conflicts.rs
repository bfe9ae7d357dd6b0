//! Finds actions that share a key and disagree about it.

use std::collections::HashMap;

use super::{
    action::{Action, Kind},
    finding::{Check, Findings, quoted},
    properties::{Limit, Period, Tolerance, Window},
};
use crate::input::{Field, Json};

/// A property that must agree: its name, its default, and its value in a form that compares.
type Shared = (&'static str, &'static str, fn(&Json) -> Option<u128>);

const OF_DEDUPLICATE: &[Shared] = &[("period", "", |text| Some(Period::parse(text).ok()?.0.as_micros()))];
const OF_RATE_LIMIT: &[Shared] = &[
    ("limit", "", |text| Some(Limit::parse(text).ok()?.0.into())),
    ("every", "1m", |text| Some(Window::parse(text).ok()?.0.as_micros())),
    ("tolerance", "smooth", |text| Some(Tolerance::parse(text).ok()? as u128)),
];

/// `actions` are in the order in which they run, so the finding stands on the later one.
pub fn check(actions: &[Action], findings: &mut Findings) {
    let mut first = HashMap::new();
    for action in actions.iter().filter(|action| action.key.is_some() && action.is_in_definition_scope()) {
        let (check, shared, effect) = match action.kind {
            Kind::Deduplicate => {
                (Check::DedupPeriodConflict, OF_DEDUPLICATE, "whichever claims second is ignored")
            }
            Kind::RateLimit => (Check::RatelimitConflict, OF_RATE_LIMIT, "each call resets the other's rate"),
            _ => continue,
        };
        let mut conflict = None;
        for &(name, default, value_of) in shared {
            let text = action.text(name).unwrap_or(default);
            let Some(value) = value_of(&Json::text(text)) else { continue };
            let (other, other_text, other_value) =
                *first.entry((action.key, name)).or_insert((action, text, value));
            if value != other_value && conflict.is_none() {
                let [other, text, other_text] = [&other.entry.name, text, other_text].map(quoted);
                let problem = format!(
                    "`{name}` is {text} here and {other_text} in `{other}`, on the same key, so {effect}."
                );
                let fix = format!("Give both the same `{name}`, or give each a key of its own.");
                conflict = Some(action.finding(check, Some(name), problem, fix));
            }
        }
        findings.extend(conflict);
    }
}
