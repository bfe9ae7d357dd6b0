//! Walks a family's index a stretch at a time, so that no script runs for long.

use serde_json::json;

use crate::{
    model::{Error, Key, Result, Scope, Target},
    service::Call,
    store::{Script, keys::Family, script},
};

static NAMES: Script = script!("quota/names", Read).alone();
static REAP: Script = script!("quota/reap", Chore).alone();

const STRETCH: usize = 100;

/// One unit of a quota.
pub struct Place {
    /// `<scope> <key>`, and for a semaphore ` <permit>`.
    pub member: String,
    pub target: Target,
}

/// In a member, `!` sorts just after the space, and `~` after every character of a key.
pub struct Walk<'a> {
    call: &'a Call,
    family: Family,
    scope: &'a Scope,
    /// None once the end is reached.
    from: Option<String>,
    to: String,
}

impl<'a> Walk<'a> {
    pub fn new(call: &'a Call, family: Family, scope: &'a Scope, prefix: &str, after: Option<&Key>) -> Self {
        let from =
            format!("{scope} {prefix}").max(after.map(|key| format!("{scope} {key}!")).unwrap_or_default());
        Self { call, family, scope, from: Some(from), to: format!("{scope} {prefix}~") }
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
            let key = Key::new(member.split(' ').nth(1).unwrap_or_default()).map_err(Error::unavailable)?;
            Ok(Place { member, target: Target { key, scope: self.scope.clone() } })
        };
        members.into_iter().map(place).collect()
    }
}

/// Clears the index of all that has expired.
pub async fn reap(call: &Call, family: Family) -> Result<()> {
    while call.script(&REAP, family.index(&call.tenant), json!({"family": family})).await? {}
    Ok(())
}
