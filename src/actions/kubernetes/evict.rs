//! Evicts a Pod through the Eviction API, which honours disruption budgets.

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{Cluster, cluster::pod_path};
use crate::{
    actions::{
        action::{Action, Done, Job},
        fault::Fault,
        params::no_params,
    },
    error::Result,
};

pub struct Evict(pub Cluster);

impl Action for Evict {
    fn check(&self, job: &Job) -> Result<()> {
        no_params(job)?;
        self.0.check_pod(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move {
            let (target, path) = (&job.violation, pod_path(job));
            // The server consults and spends the budget before it looks at the precondition.
            let pod = self.0.fetch_pod(job).await?;
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": target.namespace, "name": target.name},
                "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}},
            });
            self.0.api.post(&format!("{path}/eviction"), &eviction).await.map(|()| Done::default())
        })
    }
}
