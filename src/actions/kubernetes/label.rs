//! Sets one label on the target.

use futures_util::future::BoxFuture;

use super::{
    Cluster,
    metadata::{Entry, Key, NAME_RULE, Scalar, is_name},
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
        let Entry { key: Key(key), value: Scalar(value) } = params(job)?;
        if key.split_once('/').is_some_and(|(prefix, _)| prefix.contains(char::is_uppercase)) {
            let complaint = format!("is {:?}. Send a label's prefix in lower case.", excerpt(&key));
            return Err(Error::invalid("params.key", complaint));
        }
        if !value.is_empty() && !is_name(&value) {
            let complaint = format!("is {:?}. Send {NAME_RULE}, or empty text.", excerpt(&value));
            return Err(Error::invalid("params.value", complaint));
        }
        self.0.check_target(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move { params::<Entry>(job)?.set("labels", &self.0, job).await })
    }
}
