//! The audit log: a line on standard output for each event, and the tenant's last events in Redis.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    config::Role,
    error::{Error, Result},
    input::{Count, choice, input},
    model::{Moment, Seconds, Tenant},
    output,
    service::{Call, Operation, Service},
    store::{Script, keys, script},
};

static READ: Script = script!("audit/list", Read).alone();

const STRETCH: usize = 500;

choice! {
    pub enum Verdict {
        Ok = "ok",
        Error = "error",
        Duplicate = "duplicate",
        Ratelimited = "ratelimited",
        Unknown = "unknown",
        Dropped = "dropped",
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Event {
    time: Moment,
    tenant: Tenant,
    rule: String,
    action: String,
    target: String,
    result: Verdict,
    /// How long the last try took.
    latency: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity_id: Option<String>,
    /// The name of the token that dispatched it.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    /// True when this corrects an earlier event, whose outcome was unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    late: Option<bool>,
}

impl Event {
    pub fn publish(&self, service: &Service) {
        let action = if self.result == Verdict::Unknown { "*" } else { &self.action };
        service.metrics.action(action, self.result.as_str());
        output::audit(json!(self));
    }
}

input! {
    pub struct List {
        /// Only events with this result.
        result: Option<Verdict>,
        /// The most that one reply holds.
        page_size: Count<1, 10_000> = "100",
        /// The `next_cursor` of the page before.
        cursor: Option<Count<1, { 1 << 53 }>>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Events {
    /// Newest first.
    events: Vec<Event>,
    /// Present only when more remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

impl List {
    /// At least `wanted` matching events of one stream, if it has that many.
    async fn newest(&self, call: &Call, stream: String, wanted: usize) -> Result<Vec<Event>> {
        let count = if self.result.is_some() { STRETCH } else { wanted.min(STRETCH) };
        let (mut events, mut before) = (Vec::new(), self.cursor.map(|cursor| cursor.0));
        loop {
            let stored: Vec<String> =
                call.script(&READ, vec![stream.clone()], json!({"count": count, "before": before})).await?;
            for json in &stored {
                let event: Event = serde_json::from_str(json).map_err(Error::damage)?;
                before = Some(event.time.0);
                events.extend(self.result.is_none_or(|result| result == event.result).then_some(event));
            }
            if stored.len() < count || events.len() >= wanted {
                return Ok(events);
            }
        }
    }
}

impl Operation for List {
    const NAME: &str = "audit/list";
    const ABOUT: &str = "List what became of dispatched actions";
    const ROLE: Role = Role::Viewer;
    type Reply = Events;

    async fn run(self, call: &Call) -> Result<Events> {
        let size = self.page_size.0 as usize;
        let [runs, refusals] = keys::audit(&call.tenant);
        let streams = match self.result {
            None => vec![runs, refusals],
            Some(Verdict::Ok | Verdict::Error) => vec![runs],
            Some(_) => vec![refusals],
        };
        let mut events = Vec::new();
        for stream in streams {
            events.extend(self.newest(call, stream, size + 1).await?);
        }
        events.sort_by_key(|event| Reverse(event.time));
        let next_cursor = (events.len() > size).then(|| events[size - 1].time.0.to_string());
        events.truncate(size);
        Ok(Events { events, next_cursor })
    }
}
