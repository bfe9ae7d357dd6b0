//! Deletes the token Secrets of a Pod's service account.

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{
    Cluster,
    cluster::{items, path, pod_path},
};
use crate::{
    actions::{
        action::{Action, Done, Job},
        fault::Fault,
        params::no_params,
    },
    error::Result,
};

const ONLY_TOKENS: &str = "fieldSelector=type%3Dkubernetes.io%2Fservice-account-token";
const OWNER: &str = "kubernetes.io/service-account.name";

pub struct RevokeSaToken(pub Cluster);

impl Action for RevokeSaToken {
    fn check(&self, job: &Job) -> Result<()> {
        no_params(job)?;
        self.0.check_pod(job)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move {
            let pod = self.0.fetch(&pod_path(job), job.violation.uid.as_deref()).await?;
            let account = pod["spec"]["serviceAccountName"].as_str().unwrap_or("default");
            let secrets = path("/api/v1/namespaces", &[&job.violation.namespace, "secrets"]);
            let tokens = self.0.api.list_metadata(&format!("{secrets}?{ONLY_TOKENS}")).await?;
            let mut deleted = 0;
            for token in items(&tokens["items"]) {
                let metadata = &token["metadata"];
                if metadata["annotations"][OWNER] == account
                    && let Some(name) = metadata["name"].as_str()
                {
                    let options = json!({"preconditions": {"uid": metadata["uid"]}});
                    deleted += usize::from(self.0.api.delete(&path(&secrets, &[name]), &options).await?);
                }
            }
            let plural = if deleted == 1 { "" } else { "s" };
            Ok(Done {
                detail: Some(format!(
                    "deleted {deleted} token Secret{plural} of the service account {account}"
                )),
                output: None,
            })
        })
    }
}
