//! The view of a key and the list of a scope's keys, which every family offers.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::walk::{Walk, reap};
use crate::{
    error::Result,
    input::{Count, input},
    model::{Family, Key, Prefix, Scope, Target},
    quota::Quota,
    service::Call,
    store::{Script, script},
};

static FORGET: Script = script!("index/forget", Chore).alone();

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
    pub item: T,
}

#[derive(Serialize, JsonSchema)]
pub struct PageEnd {
    scope: Scope,
    /// The whole tenant's.
    quota: Quota,
    /// Present only when more remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<Key>,
}

impl Listing {
    /// `read` is given a target's Redis keys. Keys that turn out to be gone get their quota back.
    pub async fn page<T, F>(
        self,
        call: &Call,
        family: Family,
        read: impl Fn(Vec<String>) -> F,
    ) -> Result<(Vec<Keyed<T>>, PageEnd)>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        reap(call, family).await?;
        let size = self.page_size.0 as usize;
        let prefix = self.prefix.as_ref().map_or("", Prefix::as_str);
        let mut walk = Walk::new(call, family, &self.scope, prefix, self.cursor.as_ref());
        let mut page = Vec::new();
        // One more than the page shows whether more remain.
        while page.len() <= size {
            let places = walk.next((size + 1 - page.len()).max(16)).await?;
            if places.is_empty() {
                break;
            }
            // A semaphore has a place for each of its permits.
            let by_key: Vec<_> = places.chunk_by(|a, b| a.target == b.target).collect();
            let items =
                try_join_all(by_key.iter().map(|places| read(family.keys(&call.tenant, &places[0].target))))
                    .await?;
            let mut gone = Vec::new();
            for (places, item) in by_key.into_iter().zip(items) {
                let key = places[0].target.key.clone();
                match item {
                    Some(item) if page.last().is_none_or(|last: &Keyed<T>| last.key != key) => {
                        page.push(Keyed { key, item })
                    }
                    Some(_) => {}
                    None => gone.extend(places),
                }
            }
            if !gone.is_empty() {
                let missing = gone.iter().map(|place| family.key(&call.tenant, &place.target));
                let keys = family.index(&call.tenant).into_iter().chain(missing).collect();
                let members: Vec<_> = gone.iter().map(|place| &place.member).collect();
                call.script::<()>(&FORGET, keys, json!({"family": family, "members": members})).await?;
            }
        }
        let next_cursor = (page.len() > size).then(|| page[size - 1].key.clone());
        page.truncate(size);
        Ok((page, PageEnd { scope: self.scope, quota: Quota::read(call, family).await?, next_cursor }))
    }
}
