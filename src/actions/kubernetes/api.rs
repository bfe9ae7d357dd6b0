//! Requests to the API server, each sent once.

use std::path::Path;

use anyhow::{Context, anyhow};
use hyper::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::{
    Client, Config, Error,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
    core::Status,
};
use serde_json::Value;

use crate::actions::fault::{CONNECT_TIMEOUT, Fault, fault_of, root_cause};

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub struct Api(Client);

impl Api {
    pub async fn new(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        let file = match kubeconfig {
            Some(path) => Kubeconfig::read_from(path).map(Some),
            None => Kubeconfig::from_env(),
        };
        let file = file.map_err(|error| match error {
            // The parser's report quotes the file, which holds credentials.
            KubeconfigError::Parse(_) => {
                anyhow!("the kubeconfig is malformed; try it with `kubectl config view`")
            }
            other => other.into(),
        })?;
        let mut config = match file {
            Some(file) => Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?,
            None => Config::incluster()
                .context("Weir is not in a cluster; set `kubeconfig` under [kubernetes], or KUBECONFIG")?,
        };
        // Only the dispatcher knows whether an action may be repeated.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        Ok(Self(config.try_into()?))
    }

    pub async fn get(&self, path: &str) -> Result<Value, Fault> {
        self.read(path, JSON).await.map_err(read_fault)
    }

    /// `None` if there is no such path.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, Fault> {
        found(self.read(path, JSON).await).map_err(read_fault)
    }

    /// Lists objects without their contents.
    pub async fn list_metadata(&self, path: &str) -> Result<Value, Fault> {
        self.read(path, METADATA_ONLY).await.map_err(read_fault)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<(), Fault> {
        self.write(Method::POST, path, JSON, body).await.map_err(fault)
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<(), Fault> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch).await.map_err(fault)
    }

    /// Server-side apply, which takes over any field that another manager has set.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<(), Fault> {
        let path = format!("{path}?force=true&fieldManager={manager}");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object).await.map_err(fault)
    }

    /// False if the object was gone already.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<bool, Fault> {
        Ok(found(self.write(Method::DELETE, path, JSON, options).await).map_err(fault)?.is_some())
    }

    async fn read(&self, path: &str, accept: &str) -> Result<Value, Error> {
        let request = Request::get(path).header(ACCEPT, accept).body(Vec::new());
        self.0.request(request.map_err(Error::HttpError)?).await
    }

    async fn write(&self, method: Method, path: &str, media_type: &str, body: &Value) -> Result<(), Error> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, media_type);
        let request = request.body(body.to_string().into_bytes()).map_err(Error::HttpError)?;
        self.0.request_text(request).await.map(drop)
    }
}

fn found<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

/// An unanswered read has changed nothing.
fn read_fault(error: Error) -> Fault {
    match fault(error) {
        Fault::Unknown(text) => Fault::Transient(text),
        other => other,
    }
}

fn fault(error: Error) -> Fault {
    let never_connected = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
    };
    match &error {
        Error::Api(status) if is_disruption_budget(status) => {
            Fault::NotNow("PodDisruptionBudget".to_owned().into())
        }
        Error::Api(status) => {
            fault_of(status.code, format!("Kubernetes answered {}: {}", status.code, status.message), None)
        }
        // The cause may quote a credential plugin's output.
        Error::Auth(_) => Fault::Transient("cannot get the credentials that the kubeconfig names".into()),
        Error::HttpError(cause) => Fault::Failed(format!("cannot form the request: {cause}")),
        _ if anyhow::Chain::new(&error).any(never_connected) => {
            Fault::Transient(format!("cannot connect to Kubernetes: {}", root_cause(&error)))
        }
        _ => Fault::Unknown(format!("Kubernetes did not answer: {}", root_cause(&error))),
    }
}

/// An overloaded API server answers 429 too, but names no such cause.
fn is_disruption_budget(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 429 && causes.any(|cause| cause.reason == "DisruptionBudget")
}
