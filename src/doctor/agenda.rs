//! Finds tenants whose pending activities no replica would ever look at, since they are on no agenda.

use std::collections::BTreeSet;

use serde_json::json;

use super::finding::{Finding, Level};
use crate::{
    model::Tenant,
    store::{Primary, Script, keys, script},
};

static REGISTER: Script = script!("agenda/register", Write);

/// Where a tenant's agenda may be: on its own primary first, as replicas choose it.
pub struct Agendas<'a> {
    pub own: &'a Primary,
    pub all: &'a [&'a Primary],
    pub tags: Vec<Tenant>,
}

impl Agendas<'_> {
    pub async fn check(&self, busy: &BTreeSet<Tenant>, repair: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for tenant in busy {
            // Twice, since a tenant can finish, leave the agenda and get new work between two reads.
            if !(self.is_stranded(tenant).await && self.is_stranded(tenant).await) {
                continue;
            }
            let seen = format!("tenant {tenant} has pending activities, and is on no agenda");
            findings.push(match repair {
                false => Level::Fault.of("agenda", format!("{seen}; run weir doctor --repair")),
                true if self.register(tenant).await => Level::Repaired.of("agenda", seen),
                true => Level::Fault.of(
                    "agenda",
                    format!("{seen}; delete any weir:work:* key of the wrong type, and run this again"),
                ),
            });
        }
        if findings.is_empty() {
            findings.push(Level::Ok.of("agenda", "every tenant with pending activities is on one"));
        }
        findings
    }

    /// A primary that does not hold a tag answers with an error.
    fn places(&self) -> impl Iterator<Item = (&Primary, &Tenant)> {
        let others = self.all.iter().copied().filter(|primary| !std::ptr::eq(*primary, self.own));
        [self.own]
            .into_iter()
            .chain(others)
            .flat_map(|primary| self.tags.iter().map(move |tag| (primary, tag)))
    }

    async fn is_stranded(&self, tenant: &Tenant) -> bool {
        for (primary, tag) in self.places() {
            let mut due = redis::cmd("ZSCORE");
            due.arg(&keys::agenda(tag)[0]).arg(tenant.as_str());
            if matches!(primary.query::<Option<String>>(&due).await, Ok(Some(_))) {
                return false;
            }
        }
        matches!(self.own.query::<u64>(redis::cmd("ZCARD").arg(keys::deadlines(tenant))).await, Ok(1..))
    }

    async fn register(&self, tenant: &Tenant) -> bool {
        for (primary, tag) in self.places() {
            if primary.call::<()>(&REGISTER, tag, keys::agenda(tag), json!({"tenant": tenant})).await.is_ok()
            {
                return true;
            }
        }
        false
    }
}
