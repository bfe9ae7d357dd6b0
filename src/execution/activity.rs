//! An activity as callers see it. Scripts keep more, which `lua/execution/lib/activity.lua` describes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::{choice, input},
    model::{Id, Moment},
};

choice! {
    pub enum Status {
        Queued = "queued",
        InProgress = "in_progress",
        Throttled = "throttled",
        Succeeded = "succeeded",
        Failed = "failed",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    activity_id: String,
    /// Its place in the order of creation.
    #[serde(skip_serializing)]
    pub position: u64,
    action: String,
    pub status: Status,
    /// The activities before it in the graph.
    #[serde(default)]
    after: Vec<String>,
    pub attempt: u64,
    created_at: Moment,
    updated_at: Moment,
    /// Only on an activity that Weir performs.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// What a successful action did, where there is something to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// What the action's `capture` took from the reply, such as a ticket's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    /// From its first throttling on, and kept after it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    throttle: Option<Throttling>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Throttling {
    started_at: Moment,
    rate_limit: String,
    count: u64,
    last_throttled_at: Moment,
}

input! {
    pub struct Which {
        /// The run.
        execution_id: Id,
        /// The activity within the run.
        activity_id: Id,
    }
}
