//! The reply to a delivery: what became of each item.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::size::work_on;
use crate::{
    dispatch::{Admission, Dispatched},
    error::{Code, Error, Problem, Result},
};

/// Once the results come to this, those of further items are omitted.
const MOST_REPLY_BYTES: usize = 4 << 20;

/// What became of one item.
#[derive(Default)]
pub struct Outcome {
    pub dispatched: Option<Dispatched>,
    /// The item's own error comes first, if it has one.
    pub errors: Vec<Error>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum ItemResult {
    Dispatched {
        #[serde(flatten)]
        reply: Dispatched,
        /// One for each action that was left out, since its `when` or `params` could not be evaluated.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        problems: Vec<Problem>,
    },
    Skipped {
        /// No action's `when` was true.
        skipped: bool,
    },
    Failed(Problem),
    Omitted {
        /// The item was handled like any other, but the reply had no room for its result.
        omitted: bool,
    },
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Results {
    /// One for each item, in order.
    #[schemars(with = "Vec<ItemResult>")]
    results: Vec<Box<RawValue>>,
    /// Whether sending the delivery again could queue more.
    #[serde(skip)]
    pub should_repeat: bool,
    #[serde(skip)]
    bytes: usize,
    /// The idempotency keys that earlier items of a dry run would have taken.
    #[serde(skip)]
    would_be_pending: HashSet<String>,
}

impl Results {
    pub(super) fn push(&mut self, Outcome { dispatched, errors }: Outcome) -> Result<()> {
        self.should_repeat |= errors.iter().any(|error| error.code == Code::Unavailable);
        let mut problems = errors.into_iter().map(Problem::from);
        let result = match dispatched {
            Some(mut reply) => {
                self.review(&mut reply);
                ItemResult::Dispatched { reply, problems: problems.collect() }
            }
            None => problems.next().map_or(ItemResult::Skipped { skipped: true }, ItemResult::Failed),
        };
        let mut json = to_raw_value(&result).map_err(Error::outage)?;
        self.bytes += json.get().len();
        if self.bytes > MOST_REPLY_BYTES {
            json = to_raw_value(&ItemResult::Omitted { omitted: true }).map_err(Error::outage)?;
        }
        self.results.push(json);
        Ok(())
    }

    fn review(&mut self, reply: &mut Dispatched) {
        for decided in &mut reply.results {
            self.should_repeat |= decided.result == Admission::Dropped;
            // A dry run stores nothing, so Redis cannot know what an earlier item would have queued.
            if decided.result == Admission::WouldQueue
                && !self.would_be_pending.insert(decided.idempotency_key.clone())
            {
                decided.result = Admission::Duplicate;
                decided.reason = Some("the same action is pending".into());
            }
        }
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        work_on(self.bytes, || serde_json::to_vec(self)).map_err(Error::outage)
    }
}
