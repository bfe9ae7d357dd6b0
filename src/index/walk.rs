//! Walks a family's index a stretch at a time, so that no script runs for long.

use serde_json::json;

use crate::{
    error::{Error, Result},
    model::{Family, Key, Scope, Target},
    service::Call,
    store::{Script, keys, script},
};

static NAMES: Script = script!("index/names", Read).alone();
static REAP: Script = script!("index/reap", Chore).alone();

const STRETCH: usize = 100;

/// One unit of a quota.
pub struct Place {
    /// `<scope> <key>`, and for a semaphore ` <permit>`.
    pub member: String,
    pub target: Target,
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
    pub fn new(call: &'a Call, family: Family, scope: &Scope, prefix: &str, after: Option<&Key>) -> Self {
        let first = keys::member(scope, prefix);
        let past_cursor = after.map(|key| keys::member(scope, key.as_str()) + "!").unwrap_or_default();
        Self { call, family, to: format!("{first}~"), from: Some(first.max(past_cursor)) }
    }

    /// Up to `most` further places, some of which may be gone. Empty at the end.
    pub async fn next(&mut self, most: usize) -> Result<Vec<Place>> {
        let Some(from) = self.from.take() else {
            return Ok(Vec::new());
        };
        let count = most.min(STRETCH);
        let arguments = json!({"from": from, "to": self.to, "count": count});
        let members: Vec<String> =
            self.call.script(&NAMES, vec![self.family.by_name(&self.call.tenant)], arguments).await?;
        self.from = members.last().filter(|_| members.len() == count).map(|last| format!("{last}!"));
        let place = |member: String| {
            let target = keys::target_of(&member)
                .ok_or_else(|| Error::damage("An index holds a member that Weir cannot read"))?;
            Ok(Place { member, target })
        };
        members.into_iter().map(place).collect()
    }
}

/// Clears the index of all that has expired.
pub async fn reap(call: &Call, family: Family) -> Result<()> {
    while call.script(&REAP, family.index(&call.tenant), json!({"family": family})).await? {}
    Ok(())
}
