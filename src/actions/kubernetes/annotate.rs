//! Sets one annotation on the target.

use futures_util::future::BoxFuture;

use super::{Cluster, metadata::Entry};
use crate::{
    actions::{
        action::{Action, Done, Job},
        fault::Fault,
        params::params,
    },
    error::Result,
};

pub struct Annotate(pub Cluster);

impl Action for Annotate {
    fn check(&self, job: &Job) -> Result<()> {
        params::<Entry>(job)?;
        self.0.check_target(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move { params::<Entry>(job)?.set("annotations", &self.0, job).await })
    }
}
