//! Walks a family's index a stretch at a time, so that no script runs for long.

use serde_json::json;

use crate::{
    error::Result,
    model::{Family, Scope, Target},
    service::Call,
    store::{Script, keys, script},
};

static NAMES: Script = script!("index/names", Read).alone();
static REAP: Script = script!("index/reap", Chore).alone();

const STRETCH: usize = 100;
/// Each step drops 100 members, so one request clears twice the default quota.
const MOST_REAPING_STEPS: usize = 200;

/// One unit of a quota.
pub struct Place {
    /// `<scope> <key>`, and for a semaphore ` <permit>`.
    pub member: String,
    pub target: Target,
}

#[derive(Default)]
pub struct Stretch {
    /// Some of them may be gone.
    pub places: Vec<Place>,
    /// Members that name no key, percent-encoded.
    pub damaged: Vec<String>,
}

/// A walk in order of name. `!` sorts just after the space, so `<member>!` is the first place after that
/// member and all of its permits. `~` sorts after every character of a key, so `<prefix>~` ends a prefix.
pub struct Walk<'a> {
    call: &'a Call,
    family: Family,
    /// None once the end is reached.
    from: Option<String>,
    to: String,
}

impl<'a> Walk<'a> {
    pub fn new(call: &'a Call, family: Family, scope: &Scope, prefix: &str) -> Self {
        let first = keys::member(scope, prefix);
        Self { call, family, to: format!("{first}~"), from: Some(first) }
    }

    pub fn over_all_scopes(call: &'a Call, family: Family) -> Self {
        Self { call, family, to: "~".into(), from: Some(String::new()) }
    }

    /// Leaves out `target` and all before it.
    pub fn skip_past(&mut self, target: &Target) {
        self.from = self.from.take().max(Some(past(target)));
    }

    /// Up to `most` further members. None at the end.
    pub async fn next(&mut self, most: usize) -> Result<Option<Stretch>> {
        let Some(from) = self.from.take() else {
            return Ok(None);
        };
        let count = most.min(STRETCH);
        let arguments = json!({"from": from, "to": self.to, "count": count});
        let members: Vec<String> =
            self.call.script(&NAMES, vec![self.family.by_name(&self.call.tenant)], arguments).await?;
        self.from = members.last().filter(|_| members.len() == count).map(|last| format!("{last}!"));
        let (is_end, mut stretch) = (members.is_empty(), Stretch::default());
        for member in members {
            // No member that Weir writes needs encoding.
            match keys::target_of(&member).filter(|_| !member.contains('%')) {
                Some(target) => stretch.places.push(Place { member, target }),
                None => stretch.damaged.push(member),
            }
        }
        Ok((!is_end).then_some(stretch))
    }
}

/// The first place after a target's members.
pub fn past(target: &Target) -> String {
    keys::member(&target.scope, target.key.as_str()) + "!"
}

/// Clears the index of what has expired, up to a bound. Later calls clear the rest.
pub async fn reap(call: &Call, family: Family) -> Result<()> {
    for _ in 0..MOST_REAPING_STEPS {
        if !call.script::<bool>(&REAP, family.index(&call.tenant), json!({"family": family})).await? {
            break;
        }
    }
    Ok(())
}
