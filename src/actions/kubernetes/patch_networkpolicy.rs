//! Applies a patch to a NetworkPolicy that exists.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{
    Cluster,
    cluster::{check_segment, path},
};
use crate::{
    actions::{
        action::{Action, Done, Job},
        fault::Fault,
        params::params,
    },
    error::{Error, Result},
    input::{Object, Text, input},
    text::{excerpt, sha1_hex},
};

const GVK: &str = "networking.k8s.io/v1/NetworkPolicy";

pub struct PatchNetworkPolicy(pub Cluster);

input! {
    #[expect(non_snake_case, reason = "spelt as in Kubernetes")]
    pub struct Params {
        patch: Object,
        targetName: Option<Text<253>>,
        targetNamespace: Option<Text<63>>,
    }
}

struct Plan {
    path: String,
    /// False if the violation is about something else, such as a Pod that the policy should isolate.
    policy_is_target: bool,
    policy: Value,
}

impl PatchNetworkPolicy {
    fn plan(&self, job: &Job) -> Result<Plan> {
        let (target, params) = (&job.violation, params::<Params>(job)?);
        let (name_field, name) = match &params.targetName {
            Some(name) => ("params.targetName", &name.0),
            None if target.gvk == GVK => ("name", &target.name),
            None => {
                let complaint = format!("is missing, and `gvk` is not `{GVK}`. Send the policy's name.");
                return Err(Error::invalid("params.targetName", complaint));
            }
        };
        let (namespace_field, namespace) = match &params.targetNamespace {
            Some(namespace) => ("params.targetNamespace", &namespace.0),
            None if !target.namespace.is_empty() => ("namespace", &target.namespace),
            None => {
                let complaint = "is missing, and so is `namespace`. Send the policy's namespace.";
                return Err(Error::invalid("params.targetNamespace", complaint));
            }
        };
        check_segment(name_field, name)?;
        check_segment(namespace_field, namespace)?;
        self.0.permit(&job.tenant, namespace)?;
        let policy_is_target = target.gvk == GVK && *name == target.name && *namespace == target.namespace;
        if target.uid.is_some() && !policy_is_target {
            self.0.check_target(job)?;
        }
        Ok(Plan {
            path: path("/apis/networking.k8s.io/v1/namespaces", &[namespace, "networkpolicies", name]),
            policy_is_target,
            policy: policy(&params.patch, namespace, name)?,
        })
    }
}

/// The object to apply. A patch may repeat the policy's identity, as a pasted manifest does, but not change it.
fn policy(patch: &Object, namespace: &str, name: &str) -> Result<Value> {
    let patch: Value = serde_json::from_str(patch.0.get())
        .map_err(|error| Error::invalid("params.patch", format!("cannot be read: {error}.")))?;
    let mut policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"namespace": namespace, "name": name},
    });
    let identity = policy.clone();
    copy(&patch, &mut policy, "params.patch", &["spec", "metadata"])?;
    let metadata = std::mem::replace(&mut policy["metadata"], identity["metadata"].clone());
    copy(&metadata, &mut policy["metadata"], "params.patch.metadata", &["labels", "annotations"])?;
    if policy == identity {
        return Err(Error::invalid("params.patch", "sets nothing. Send the policy's fields under `spec`."));
    }
    Ok(policy)
}

/// Copies the `open` members, which are objects, and refuses any other that `to` does not hold already.
fn copy(from: &Value, to: &mut Value, field: &str, open: &[&str; 2]) -> Result<()> {
    for (member, value) in from.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        let complaint = match to.get(member) {
            _ if open.contains(&member.as_str()) && value.is_object() => {
                to[member] = value.clone();
                continue;
            }
            _ if open.contains(&member.as_str()) => "is not an object. Send a JSON object.".into(),
            Some(own) if own == value => continue,
            Some(own) => format!("differs from the policy's, {own}. Leave it out."),
            None => format!("cannot be patched. Send only `{}` and `{}`.", open[0], open[1]),
        };
        return Err(Error::invalid(&format!("{field}.{}", excerpt(member)), complaint));
    }
    Ok(())
}

impl Action for PatchNetworkPolicy {
    fn check(&self, job: &Job) -> Result<()> {
        self.plan(job).map(drop)
    }

    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Done, Fault>> {
        Box::pin(async move {
            let Plan { path, policy_is_target, mut policy } = self.plan(job)?;
            let uid = job.violation.uid.as_deref();
            if uid.is_some() && !policy_is_target {
                self.0.fetch(&self.0.locate(job).await?, uid).await?;
            }
            let current = self.0.fetch(&path, uid.filter(|_| policy_is_target)).await?;
            // With a uid, apply fails rather than create a policy that has just been deleted.
            policy["metadata"]["uid"] = current["metadata"]["uid"].clone();
            // Apply removes what the same manager set before, so each rule has its own.
            let manager = format!("weir-{}-{}", job.tenant, sha1_hex(&job.violation.rule));
            self.0.api.apply(&path, &manager, &policy).await.map(|()| Done::default())
        })
    }
}
