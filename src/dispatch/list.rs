//! The actions that a tenant may dispatch.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    config::Role,
    error::Result,
    input::input,
    model::Seconds,
    service::{Call, Operation},
};

input! {
    pub struct ListActions {}
}

#[derive(Serialize, JsonSchema)]
pub struct Offered {
    actions: Vec<OfferedAction>,
}

#[derive(Serialize, JsonSchema)]
struct OfferedAction {
    r#type: String,
    idempotent: bool,
    /// How long after it starts the same action on the same target is a duplicate.
    window: Seconds,
}

impl Operation for ListActions {
    const NAME: &str = "actions/list";
    const ABOUT: &str = "List the actions that are configured for the tenant";
    const ROLE: Role = Role::Viewer;
    type Reply = Offered;

    async fn run(self, call: &Call) -> Result<Offered> {
        let settings = call.service.settings();
        let actions = settings.actions.of(&call.tenant).map(|action| OfferedAction {
            r#type: action.name.clone(),
            idempotent: action.idempotent,
            window: action.window.into(),
        });
        Ok(Offered { actions: actions.collect() })
    }
}
