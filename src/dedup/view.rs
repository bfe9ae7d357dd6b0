//! Reading entries.

use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{Entry, Snapshot};
use crate::{
    config::Role,
    model::{Result, Target, input},
    quota::{Keyed, Listing, PageEnd},
    service::{Call, Operation},
    store::keys::Family,
};

async fn read(call: &Call, key: String) -> Result<Option<Entry>> {
    Ok(Snapshot::read(&call.service.store, &call.tenant, &key).await?.into_entry())
}

input! {
    pub struct View {
        target: Target,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Viewed {
    exists: bool,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    entry: Option<Entry>,
}

impl Operation for View {
    const NAME: &str = "dedup/view";
    const ABOUT: &str = "Read an entry";
    const ROLE: Role = Role::Viewer;
    type Reply = Viewed;

    async fn run(self, call: &Call) -> Result<Viewed> {
        let entry = read(call, Family::Dedup.key(&call.tenant, &self.target)).await?;
        Ok(Viewed { exists: entry.is_some(), target: self.target, entry })
    }
}

input! {
    pub struct List {
        listing: Listing,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Entries {
    /// Sorted by key, and never with metadata.
    entries: Vec<Keyed<Entry>>,
    #[serde(flatten)]
    end: PageEnd,
}

impl Operation for List {
    const NAME: &str = "dedup/list";
    const ABOUT: &str = "List a scope's entries";
    const ROLE: Role = Role::Viewer;
    type Reply = Entries;

    async fn run(self, call: &Call) -> Result<Entries> {
        let (mut entries, end) = self.listing.page(call, Family::Dedup, |key| read(call, key)).await?;
        entries.iter_mut().for_each(|entry| entry.item.metadata = None);
        Ok(Entries { entries, end })
    }
}
