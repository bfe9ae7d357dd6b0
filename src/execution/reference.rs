//! How sets and signals name an activity.

use serde::{Deserialize, Serialize};

use crate::{model::Tenant, text::sha1_hex};

/// A member of the tenant's sets of activities: these three, joined by tabs.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Reference {
    pub action: String,
    pub execution_id: String,
    pub activity_id: String,
}

impl TryFrom<String> for Reference {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts: Vec<_> = text.split('\t').map(str::to_owned).collect();
        let [action, execution_id, activity_id] = parts.try_into().map_err(|_| "no activity's reference")?;
        Ok(Self { action, execution_id, activity_id })
    }
}

/// The signal that wakes an activity's held caller.
pub fn topic(tenant: &Tenant, execution_id: &str, activity_id: &str) -> String {
    sha1_hex(&format!("{tenant}\t{execution_id}\t{activity_id}"))
}
