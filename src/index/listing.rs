//! The view of a key and the list of a scope's keys, which every family offers.

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::walk::{Place, Walk, reap};
use crate::{
    error::Result,
    input::{Count, input},
    model::{Family, Key, Prefix, Scope, Target},
    quota::Quota,
    service::{Call, Room},
    store::{Script, keys, script},
};

static FORGET: Script = script!("index/forget", Chore).alone();

/// A page ends early once it has passed this many keys that are gone or damaged.
const MOST_SKIPPED: usize = 10_000;

input! {
    pub struct Listing {
        scope: Scope,
        /// Only keys that begin with this.
        prefix: Option<Prefix>,
        /// The most that one reply holds.
        page_size: Count<1, 10_000> = "10000",
        /// The `next_cursor` of the page before.
        cursor: Option<Key>,
    }
}

/// What is under one key.
#[derive(Serialize, JsonSchema)]
pub struct Found<T> {
    exists: bool,
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    item: Option<T>,
}

impl<T> Found<T> {
    pub fn new(target: Target, item: Option<T>) -> Self {
        Self { exists: item.is_some(), target, item }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Keyed<T> {
    key: Key,
    #[serde(flatten)]
    item: T,
}

#[derive(Serialize, JsonSchema)]
pub struct PageEnd {
    scope: Scope,
    /// The whole tenant's.
    quota: Quota,
    /// How many keys this page leaves out, since Weir cannot read them. `weir doctor` names them.
    damaged: usize,
    /// Present only when more remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<Key>,
}

/// A page while it is filled.
struct Page<T> {
    items: Vec<Keyed<T>>,
    size: usize,
    room: Room,
    /// The last key that the page covers, whether it is listed or not.
    last: Option<Key>,
    skipped: usize,
    damaged: usize,
}

impl<T: Serialize> Page<T> {
    /// False if the key belongs on the next page.
    fn cover(&mut self, key: &Key, found: Result<Option<T>>) -> Result<bool> {
        // A semaphore's places can reach over two stretches.
        if self.last.as_ref() == Some(key) {
            return Ok(true);
        }
        match found {
            Ok(Some(item)) => {
                let item = Keyed { key: key.clone(), item };
                if self.items.len() == self.size || !self.room.take(&item) {
                    return Ok(false);
                }
                self.items.push(item);
            }
            Err(error) if !error.is_damage() => return Err(error),
            _ if self.skipped == MOST_SKIPPED => return Ok(false),
            skipped => {
                self.skipped += 1;
                self.damaged += usize::from(skipped.is_err());
            }
        }
        self.last = Some(key.clone());
        Ok(true)
    }
}

impl Listing {
    /// `read` is given a target's Redis keys. Keys that turn out to be gone get their quota back.
    pub async fn page<T: Serialize, F>(
        self,
        call: &Call,
        family: Family,
        read: impl Fn(Vec<String>) -> F,
    ) -> Result<(Vec<Keyed<T>>, PageEnd)>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        reap(call, family).await?;
        let (size, room) = (self.page_size.0 as usize, Room::of_a_page());
        let prefix = self.prefix.as_ref().map_or("", Prefix::as_str);
        let mut walk = Walk::new(call, family, &self.scope, prefix, self.cursor.as_ref());
        let mut page = Page { items: Vec::new(), size, room, last: None, skipped: 0, damaged: 0 };
        let (mut strays, mut is_full) = (Vec::new(), false);
        // One more than the page shows whether more remain.
        while !is_full && let Some(stretch) = walk.next((size + 1 - page.items.len()).max(16)).await? {
            // A semaphore has a place for each of its permits.
            let by_key: Vec<_> = stretch.places.chunk_by(|a, b| a.target == b.target).collect();
            let found =
                join_all(by_key.iter().map(|places| read(family.keys(&call.tenant, &places[0].target))));
            let mut gone = Vec::new();
            for (found, places) in found.await.into_iter().zip(by_key) {
                if matches!(found, Ok(None)) {
                    gone.extend(places);
                }
                is_full = is_full || !page.cover(&places[0].target.key, found)?;
            }
            forget(call, family, &gone).await?;
            strays.extend(stretch.damaged);
        }
        let next_cursor = page.last.filter(|_| is_full);
        // The next page meets the members past the cursor again, and counts those.
        let end = next_cursor.as_ref().map(|key| keys::member(&self.scope, key.as_str()) + "!");
        strays.retain(|member| end.as_ref().is_none_or(|end| member < end));
        let (quota, damaged) = (Quota::read(call, family).await?, page.damaged + strays.len());
        Ok((page.items, PageEnd { scope: self.scope, quota, damaged, next_cursor }))
    }
}

async fn forget(call: &Call, family: Family, gone: &[&Place]) -> Result<()> {
    if gone.is_empty() {
        return Ok(());
    }
    let missing = gone.iter().map(|place| family.key(&call.tenant, &place.target));
    let keys = family.index(&call.tenant).into_iter().chain(missing).collect();
    let members: Vec<_> = gone.iter().map(|place| &place.member).collect();
    call.script(&FORGET, keys, json!({"family": family, "members": members})).await
}
