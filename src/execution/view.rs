//! Reading executions.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::activity::Activity;
use crate::{
    config::Role,
    error::{Code, Error, Result},
    input::{Count, Text, choice, input},
    model::{DAY, Id, Moment},
    service::{Call, Operation},
    store::{Script, keys, script},
};

static VIEW: Script = script!("execution/view", Read).sharing(keys::for_executions).alone();
static LIST: Script = script!("execution/list", Read).sharing(keys::for_executions).alone();

/// As in `lua/execution/lib/execution.lua`.
const KEPT_SECONDS: u64 = 7 * DAY;
pub const MOST_PAGE_BYTES: usize = 8 << 20;

choice! {
    pub enum Status {
        Failed = "failed",
        Throttled = "throttled",
        InProgress = "in_progress",
        Succeeded = "succeeded",
        Cancelled = "cancelled",
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Summary {
    #[serde(skip_deserializing)]
    execution_id: String,
    definition_id: Option<String>,
    status: Status,
    created_at: Moment,
    updated_at: Moment,
    #[serde(rename(deserialize = "activities"))]
    activity_count: u64,
}

fn stored<T: DeserializeOwned>(json: &str, key: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| keys::damaged(key, "it is not the JSON that Weir wrote", None))
}

input! {
    pub struct View {
        /// The run.
        execution_id: Id,
        /// The `next_cursor` of the page before.
        cursor: Option<Count<0, 1000>>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Execution {
    #[serde(flatten)]
    summary: Summary,
    /// Oldest first.
    activities: Vec<Activity>,
    /// Present only when the activities take over 8 MiB, and more remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

impl Operation for View {
    const NAME: &str = "executions/view";
    const ABOUT: &str = "Read an execution and its activities";
    const ROLE: Role = Role::Viewer;
    const BULK: bool = true;
    type Reply = Execution;

    async fn run(self, call: &Call) -> Result<Execution> {
        #[derive(Deserialize)]
        struct Found {
            summary: String,
            activities: Vec<String>,
            left: Vec<String>,
        }

        let Id(execution_id) = self.execution_id;
        let key = keys::execution(&call.tenant, &execution_id);
        let (mut page, mut fields) = (BTreeMap::new(), None);
        let mut positions = self.cursor.map_or(0, |cursor| cursor.0)..u64::MAX;
        let summary = loop {
            let arguments = json!({"execution_id": execution_id, "fields": fields});
            let found: Option<Found> = call
                .script(&VIEW, vec![key.clone()], arguments)
                .await
                .map_err(|error| keys::blame(&key, error))?;
            let found = found.ok_or_else(|| {
                Error::new(
                    Code::NotFound,
                    "There is no such execution. They are kept for 7 days after their last change.",
                )
            })?;
            for json in &found.activities {
                let activity: Activity = stored(json, &key)?;
                if positions.contains(&activity.position) {
                    page.insert((activity.position, page.len()), (json.len(), activity));
                }
            }
            // Activities come in any order, so the page keeps the oldest that fit of those seen so far.
            while page.values().map(|(bytes, _)| bytes).sum::<usize>() > MOST_PAGE_BYTES && page.len() > 1 {
                positions.end = page.pop_last().map_or(positions.end, |((position, _), _)| position);
            }
            if found.left.is_empty() {
                break stored(&found.summary, &key)?;
            }
            fields = Some(found.left);
        };
        Ok(Execution {
            summary: Summary { execution_id, ..summary },
            activities: page.into_values().map(|(_, activity)| activity).collect(),
            next_cursor: (positions.end < u64::MAX).then(|| positions.end.to_string()),
        })
    }
}

input! {
    pub struct List {
        /// Only executions with this status.
        status: Option<Status>,
        /// The most that one reply holds.
        page_size: Count<1, 10_000> = "100",
        /// The `next_cursor` of the page before.
        cursor: Option<Text<400>>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Executions {
    /// Newest first.
    executions: Vec<Summary>,
    /// How many this page leaves out, since Weir cannot read them. `weir doctor` names them.
    damaged: usize,
    /// Present only when more remain.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Stretch {
    executions: Vec<Listed>,
    next: Option<String>,
    now: Moment,
}

#[derive(Deserialize)]
struct Listed {
    /// Begins with the time of creation, and so sorts by age.
    position: String,
    execution_id: String,
    summary: String,
}

impl List {
    /// The newest of one status, with their positions: a page and one more, if there are that many.
    /// One that is damaged has no summary.
    async fn newest(&self, call: &Call, status: Status) -> Result<Vec<(String, Option<Summary>)>> {
        let wanted = self.page_size.0 as usize + 1;
        let (mut found, mut before) =
            (Vec::new(), self.cursor.as_ref().map(|cursor| cursor.0.replace('%', "%25")));
        let mut readable = 0;
        while readable < wanted {
            let (count, definition_id) = (wanted.min(500), &call.ids.definition_id);
            let arguments =
                json!({"status": status, "count": count, "before": before, "definition_id": definition_id});
            let Stretch { executions, next, now } = call.script(&LIST, vec![], arguments).await?;
            for Listed { position, execution_id, summary } in executions {
                match serde_json::from_str::<Summary>(&summary) {
                    // A summary outlives its execution until a later write reaps it.
                    Ok(summary) if (now - summary.updated_at).duration().as_secs() >= KEPT_SECONDS => {}
                    Ok(summary) => {
                        found.push((position, Some(Summary { execution_id, ..summary })));
                        readable += 1;
                    }
                    Err(_) => found.push((position, None)),
                }
            }
            let Some(next) = next else { break };
            before = Some(next);
        }
        Ok(found)
    }
}

impl Operation for List {
    const NAME: &str = "executions/list";
    const ABOUT: &str = "List executions, of one workflow if `definition_id` is given";
    const ROLE: Role = Role::Viewer;
    const BULK: bool = true;
    type Reply = Executions;

    async fn run(self, call: &Call) -> Result<Executions> {
        let is_position =
            |text: &str| text.split_once(' ').is_some_and(|(time, _)| time.parse::<u64>().is_ok());
        if self.cursor.as_ref().is_some_and(|cursor| !is_position(&cursor.0)) {
            return Err(Error::invalid(
                "cursor",
                "is none of this list's. Send the `next_cursor` of the page before.",
            ));
        }
        let statuses =
            Status::ALL.iter().filter(|status| self.status.is_none_or(|wanted| wanted == **status));
        let mut found: Vec<_> = try_join_all(statuses.map(|status| self.newest(call, *status)))
            .await?
            .into_iter()
            .flatten()
            .collect();
        found.sort_by(|a, b| b.0.cmp(&a.0));
        // One that changed its status between two reads is in both.
        found.dedup_by(|a, b| a.0 == b.0);
        let mut page = Executions { executions: Vec::new(), damaged: 0, next_cursor: None };
        let (mut bytes, mut last, mut damaged) = (0, None, 0);
        for (position, summary) in found {
            // A position holds both ids, and the rest of a summary is short.
            bytes += 2 * position.len() + 200;
            match summary {
                None => damaged += 1,
                Some(summary)
                    if page.executions.len() < self.page_size.0 as usize && bytes <= MOST_PAGE_BYTES =>
                {
                    page.executions.push(summary);
                    (last, page.damaged) = (Some(position), damaged);
                }
                Some(_) => return Ok(Executions { next_cursor: last, ..page }),
            }
        }
        Ok(Executions { damaged, ..page })
    }
}
