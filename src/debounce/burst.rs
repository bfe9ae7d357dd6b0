//! Reading and deleting open bursts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    changes::Why,
    config::Role,
    error::Result,
    index::{Found, Keyed, Listed, Listing, PageEnd},
    input::input,
    model::{Family, Moment, Target},
    service::{Call, Deleted, Done, Operation},
    store::{Script, keys, script},
};

static VIEW: Script = script!("debounce/view", Read);
static DELETE: Script = script!("debounce/delete", Write).sharing(keys::for_debounce).at_most(25);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Burst {
    /// How many calls have joined it.
    count: u64,
    /// How many of them brought an item.
    item_count: u64,
    /// The size of those items.
    bytes: u64,
    first_at: Moment,
    /// When it fires, unless another call joins first.
    due_at: Moment,
    /// Whether it has been due for over 5 s, so that its last caller seems to be gone.
    uncollected: bool,
}

impl Listed for Burst {}

input! {
    pub struct View {
        target: Target,
    }
}

impl Operation for View {
    const NAME: &str = "debounce/view";
    const ABOUT: &str = "Read a key's open burst";
    const ROLE: Role = Role::Viewer;
    type Reply = Found<Burst>;

    async fn run(self, call: &Call) -> Result<Self::Reply> {
        let burst = call.script(&VIEW, Family::Debounce.keys(&call.tenant, &self.target), ()).await?;
        Ok(Found::new(self.target, burst))
    }
}

input! {
    pub struct List {
        listing: Listing,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Bursts {
    /// Sorted by key.
    bursts: Vec<Keyed<Burst>>,
    #[serde(flatten)]
    end: PageEnd,
}

impl Operation for List {
    const NAME: &str = "debounce/list";
    const ABOUT: &str = "List a scope's open bursts";
    const ROLE: Role = Role::Viewer;
    const BULK: bool = true;
    type Reply = Bursts;

    async fn run(self, call: &Call) -> Result<Bursts> {
        let (bursts, end) =
            self.listing.page(call, Family::Debounce, |keys| call.script(&VIEW, keys, ())).await?;
        Ok(Bursts { bursts, end })
    }
}

input! {
    pub struct Delete {
        target: Target,
        why: Why,
    }
}

impl Operation for Delete {
    const NAME: &str = "debounce/delete";
    const ABOUT: &str = "Drop a key's open burst and its items, so that nobody fires it";
    const ROLE: Role = Role::Runner;
    type Reply = Deleted;

    async fn run(self, call: &Call) -> Result<Deleted> {
        let keys = Family::Debounce.keys(&call.tenant, &self.target);
        let arguments =
            json!({"change": self.why.if_given(call, &self.target), "replay_id": call.replay_id(&keys[0])});
        let Done { done, replayed } = call.script(&DELETE, keys, arguments).await?;
        Ok(Deleted { deleted: done, target: self.target, replayed })
    }
}
