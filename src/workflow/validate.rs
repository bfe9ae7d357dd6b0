use tokio::sync::Semaphore;

use super::{MOST_BYTES, Report, Unreadable, check};
use crate::{
    config::Role,
    error::{Error, Result},
    input::{Text, input},
    service::{Call, Operation},
};

/// A large workflow takes a core for a while, and claims must not have to wait for one.
static CHECKER: Semaphore = Semaphore::const_new(1);

input! {
    pub struct Validate {
        /// The workflow's YAML.
        workflow: Text<MOST_BYTES>,
    }
}

impl Operation for Validate {
    const NAME: &str = "workflows/validate";
    const ABOUT: &str = "Check a Falcon Fusion workflow before it is saved";
    const ROLE: Role = Role::Viewer;
    type Reply = Report;

    async fn run(self, _: &Call) -> Result<Report> {
        let turn = CHECKER.acquire().await.map_err(Error::outage)?;
        let checked = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            check(&self.workflow.0)
        });
        checked.await.map_err(Error::outage)?.map_err(|Unreadable { cause, .. }| {
            Error::invalid("workflow", format!("is refused: {cause}. Send a workflow as Fusion exports it."))
        })
    }
}
