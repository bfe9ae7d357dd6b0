//! Sets one label on the target.

use futures_util::future::BoxFuture;

use super::{
    Cluster,
    metadata::{Entry, NAME_RULE, is_name},
};
use crate::{
    actions::{
        action::{Action, Done, Job},
        fault::Fault,
        params::params,
    },
    error::{Error, Result},
    text::excerpt,
};

pub struct Label(pub Cluster);

impl Action for Label {
    fn check(&self, job: &Job) -> Result<()> {
        let value = params::<Entry>(job)?.value.0;
        if !is_name(&value) {
            return Err(Error::invalid(
                "params.value",
                format!("is {:?}. Send {NAME_RULE}.", excerpt(&value)),
            ));
        }
        self.0.check_target(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move { params::<Entry>(job)?.set("labels", &self.0, job).await })
    }
}
