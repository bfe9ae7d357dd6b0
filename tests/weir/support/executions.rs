//! Watching executions and the audit log.

use serde_json::{Value, json};

use super::{Client, Replica, eventually};

impl Client {
    pub async fn execution(&self, id: &Value) -> Value {
        self.call("executions/view", json!({"execution_id": id})).await
    }

    /// The activity that `ids` names by its `execution_id` and `activity_id`.
    pub async fn activity(&self, ids: &Value) -> Value {
        let execution = self.execution(&ids["execution_id"]).await;
        let activities = execution["activities"].as_array().unwrap();
        let found = activities.iter().find(|activity| activity["activity_id"] == ids["activity_id"]);
        found.unwrap_or_else(|| panic!("no {ids} in {execution}")).clone()
    }

    /// Waits until the activity has that status, and returns it.
    pub async fn until_status(&self, ids: &Value, status: &str) -> Value {
        let mut activity = Value::Null;
        eventually(&format!("{ids} is {status}"), async || {
            activity = self.activity(ids).await;
            activity["status"] == status
        })
        .await;
        activity
    }

    /// Every item under `field`, on every page of a list.
    pub async fn all_pages(&self, operation: &str, field: &str, mut input: Value) -> Vec<Value> {
        let mut items = Vec::new();
        loop {
            let page = self.call(operation, input.clone()).await;
            let found = page[field].as_array().unwrap();
            assert!(!found.is_empty() || input["cursor"].is_null(), "a cursor led to an empty page");
            items.extend_from_slice(found);
            match page.get("next_cursor") {
                Some(cursor) => input["cursor"] = cursor.clone(),
                None => return items,
            }
        }
    }
}

impl Replica {
    /// Waits until standard output has `count` lines or more, and returns them all.
    pub async fn audit_lines(&self, count: usize) -> Vec<Value> {
        let printed = async || self.process.stdout().lines().count() >= count;
        eventually(&format!("{count} audit lines are printed"), printed).await;
        self.process.stdout().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}
