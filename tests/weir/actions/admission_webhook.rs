//! An admission webhook that answers 429 to the eviction of one Pod, and allows every other.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use base64::prelude::*;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, ServerConnection, StreamOwned, crypto::aws_lc_rs};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::api_server::ApiServer;
use crate::support::*;

pub const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/guard";

/// Serves under the API server's own certificate, until the handle is dropped.
pub async fn guard(cluster: &ApiServer, pod: &'static str) -> AbortOnDropHandle<()> {
    let chain = std::fs::read(cluster.file("apiserver.crt")).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            CertificateDer::pem_slice_iter(&chain).map(Result::unwrap).collect(),
            PrivateKeyDer::from_pem_file(cluster.file("apiserver.key")).unwrap(),
        );
    let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let server = tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = socket.into_std().unwrap();
            socket.set_nonblocking(false).unwrap();
            let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
            std::thread::spawn(move || review(stream, pod));
        }
    });
    let webhook = json!({
        "name": "guard.example.com",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(chain)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    cluster.create(REGISTRATION, json!({"webhooks": [webhook]})).await;
    eventually("the webhook is consulted", async || cluster.rehearse_eviction(pod).await == 429).await;
    AbortOnDropHandle::new(server)
}

fn review(mut stream: impl Read + Write, pod: &str) -> Option<()> {
    let mut reader = BufReader::new(&mut stream);
    reader.by_ref().lines().map_while(Result::ok).find(String::is_empty)?;
    let mut review: Value = serde_json::Deserializer::from_reader(reader).into_iter().next()?.ok()?;
    let request = review["request"].take();
    let status = json!({"code": 429, "message": "it is moving its data"});
    review["response"] = json!({"uid": request["uid"], "allowed": request["name"] != pod, "status": status});
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/json";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()?;
    stream.flush().ok()
}
