//! A real kube-apiserver on etcd. It has no controllers, so tests write any status themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::{Certificate, Method};
use tempfile::{NamedTempFile, TempDir};

use crate::support::*;

pub const ADMIN_TOKEN: &str = "admin-token";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Every Kubernetes action, for `acme` in two namespaces and for `platform` in the whole cluster.
pub fn config(kubeconfig: &Path) -> String {
    let actions = ["label", "annotate", "evict", "patch-networkpolicy", "revoke-sa-token"];
    format!(
        "[throttle]\nretry_min = '1s'\nretry_max = '1s'\n\
         [kubernetes]\nkubeconfig = {kubeconfig:?}\nnamespaces = {{ acme = ['prod', 'staging'], platform = ['*'] }}\n{}",
        actions.map(|action| format!("[actions.{action}]\ntenants = ['*']\n")).concat()
    )
}

pub async fn weir_calling(server: &str) -> Service {
    let kubeconfig = kubeconfig(json!({"server": server}), "hunter2");
    Service::with_config(&config(kubeconfig.path())).await
}

pub async fn until_succeeded(weir: &Client, dispatched: &Value) {
    eventually("the action succeeds", async || {
        super::outcome(weir, dispatched).await["status"] == "succeeded"
    })
    .await;
}

pub fn kubeconfig(cluster: Value, token: &str) -> NamedTempFile {
    kubeconfig_as(cluster, json!({"token": token}))
}

pub fn kubeconfig_as(cluster: Value, user: Value) -> NamedTempFile {
    let file = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "weir"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "weir", "user": user}],
    });
    temp_file(&file.to_string())
}

pub struct ApiServer {
    pub port: u16,
    url: String,
    http: reqwest::Client,
    _processes: [Process; 2],
    files: TempDir,
}

impl ApiServer {
    pub async fn start() -> Self {
        let files = TempDir::new().unwrap();
        let command = |line: String| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().unwrap());
            command.args(words).current_dir(files.path());
            command
        };
        let [store, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::spawn(&mut command(format!(
            "etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        )));
        assert!(command("openssl genrsa -out accounts.key 2048".into()).output().unwrap().status.success());
        fs::write(files.path().join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters"))
            .unwrap();
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let server = Process::spawn(&mut command(format!(
            "kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --secure-port={port} --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer={url} --service-account-key-file=accounts.key
             --service-account-signing-key-file=accounts.key --service-cluster-ip-range=10.0.0.0/24
             --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount"
        )));
        server.line_with("Serving securely").await;
        let authority = Certificate::from_pem_bundle(&fs::read(files.path().join("apiserver.crt")).unwrap());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only(authority.unwrap()).timeout(PATIENCE);
        let cluster = Self { port, url, http: http.build().unwrap(), _processes: [server, etcd], files };
        eventually("the API server is ready", async || cluster.exists("/readyz").await).await;
        cluster
    }

    /// Applies `deploy/rbac.yaml`, binds its roles as its comments say, and returns its account's token.
    pub async fn admit_weir(&self, namespaces: &[&str]) -> String {
        for manifest in include_str!("../../../deploy/rbac.yaml").split("\n---\n") {
            let path = match manifest.lines().find_map(|line| line.strip_prefix("kind: ")).unwrap() {
                "Namespace" => "/api/v1/namespaces".into(),
                "ServiceAccount" => "/api/v1/namespaces/weir/serviceaccounts".into(),
                _ => format!("{RBAC}/clusterroles"),
            };
            self.write(Method::POST, &path, "application/yaml", manifest.into()).await;
        }
        let binding = |role: &str| {
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", "namespace": "weir", "name": "weir"}],
            })
        };
        self.create(&format!("{RBAC}/clusterrolebindings/weir"), binding("weir-cluster-labels")).await;
        for namespace in namespaces {
            self.create(&format!("/api/v1/namespaces/{namespace}"), json!({})).await;
            self.create(&format!("{RBAC}/namespaces/{namespace}/rolebindings/weir"), binding("weir-actions"))
                .await;
        }
        let request = json!({"spec": {}}).to_string();
        let tokens = "/api/v1/namespaces/weir/serviceaccounts/weir/token";
        let issued = self.write(Method::POST, tokens, "application/json", request).await;
        text(&issued["status"]["token"]).into()
    }

    pub fn kubeconfig(&self, token: &str) -> NamedTempFile {
        kubeconfig(json!({"server": self.url, "certificate-authority": self.file("apiserver.crt")}), token)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    /// Server-side apply.
    pub async fn apply(&self, path: &str, manager: &str, mut object: Value) {
        object["metadata"]["name"] = path.rsplit('/').next().into();
        let path = format!("{path}?force=true&fieldManager={manager}");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object.to_string()).await;
    }

    pub async fn delete(&self, path: &str) {
        self.write(Method::DELETE, path, "application/json", String::new()).await;
    }

    /// Sends a request that a stand-in recorded.
    pub async fn replay(&self, sent: &Delivery) -> Reply {
        let request = self.request(sent.method.clone(), &sent.path);
        Reply::to(request.header("content-type", sent.header("content-type")).body(sent.body.clone())).await
    }

    /// The status that evicting this Pod in `prod` would get.
    pub async fn rehearse_eviction(&self, pod: &str) -> u16 {
        let path = format!("/api/v1/namespaces/prod/pods/{pod}/eviction?dryRun=All");
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        Reply::to(self.request(Method::POST, &path).json(&eviction)).await.status
    }

    /// Creates the object that is then found at `path`.
    pub async fn create(&self, path: &str, mut object: Value) -> Value {
        let (collection, name) = path.rsplit_once('/').unwrap();
        object["metadata"]["name"] = name.into();
        self.write(Method::POST, collection, "application/json", object.to_string()).await
    }

    pub async fn set_status(&self, path: &str, status: Value) {
        let patch = json!({"status": status}).to_string();
        self.write(Method::PATCH, &format!("{path}/status"), "application/merge-patch+json", patch).await;
    }

    pub async fn get(&self, path: &str) -> Value {
        let reply = Reply::to(self.request(Method::GET, path)).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.json()
    }

    pub async fn exists(&self, path: &str) -> bool {
        Reply::to(self.request(Method::GET, path)).await.status == 200
    }

    async fn write(&self, method: Method, path: &str, media_type: &str, body: String) -> Value {
        let reply = Reply::to(self.request(method, path).header("content-type", media_type).body(body)).await;
        assert!(reply.status < 300, "{path}: {}", reply.body);
        reply.json()
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(ADMIN_TOKEN)
    }
}
