//! The list of a scope's keys, which every family offers.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{
    index::{Walk, reap},
    limits::Quota,
};
use crate::{
    model::{Count, Key, Prefix, Result, Scope, input},
    service::Call,
    store::{Script, keys::Family, script},
};

static FORGET: Script = script!("quota/forget", Chore).alone();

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
    /// `read` is given a Redis key. Keys that turn out to be gone get their quota back.
    pub async fn page<T, F>(
        self,
        call: &Call,
        family: Family,
        read: impl Fn(String) -> F,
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
            let targets = walk.next((size + 1 - page.len()).max(16)).await?;
            if targets.is_empty() {
                break;
            }
            let items =
                try_join_all(targets.iter().map(|target| read(family.key(&call.tenant, target)))).await?;
            let mut gone = Vec::new();
            for (target, item) in targets.into_iter().zip(items) {
                match item {
                    Some(item) => page.push(Keyed { key: target.key, item }),
                    None => gone.push(family.key(&call.tenant, &target)),
                }
            }
            if !gone.is_empty() {
                let keys = [family.index(&call.tenant), gone].concat();
                call.script::<()>(&FORGET, keys, json!({"family": family})).await?;
            }
        }
        let next_cursor = (page.len() > size).then(|| page[size - 1].key.clone());
        page.truncate(size);
        Ok((page, PageEnd { scope: self.scope, quota: Quota::read(call, family).await?, next_cursor }))
    }
}
