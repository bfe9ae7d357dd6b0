//! What a webhook's receiver is sent, and what Weir makes of its answer.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const KEY: &str = "thirty-two bytes of signing key!";

#[tokio::test]
async fn the_body_holds_the_violation_and_its_params_digit_for_digit() {
    let hook = Hook::start().await;
    let weir = weir_posting_to(&format!("{}/cases?team=1", hook.url), "").await;
    let acme = weir.tenant("acme");
    let params = r#"{"id":123456789012345678901234567890,"price":1.10,"big":1e400}"#;
    let body = format!(
        r#"{{"rule":"root","gvk":"apps/v1, Kind=Deployment","namespace":"prod","name":"api","uid":"u-1",
            "severity":"high","message":"a \"b\"\r\nü","actions":[{{"type":"case","params":{params}}}]}}"#
    );
    let dispatched = Reply::to(acme.post("actions/dispatch").body(body)).await.json();
    assert_has(&outcome(&acme, &dispatched).await, json!({"status": "succeeded"}));

    let delivery = &hook.deliveries()[0];
    assert_eq!((delivery.method.as_str(), delivery.path.as_str()), ("POST", "/cases?team=1"));
    assert_eq!(delivery.header("content-type"), "application/json");
    assert!(!delivery.headers.contains_key("webhook-signature"));
    assert_eq!(
        serde_json::from_str::<Value>(&delivery.body.replace(params, "\"as sent\"")).unwrap(),
        json!({
            "tenant": "acme", "type": "case", "execution_id": dispatched["execution_id"],
            "activity_id": dispatched["results"][0]["activity_id"], "rule": "root", "gvk": "apps/v1/Deployment",
            "namespace": "prod", "name": "api", "uid": "u-1", "severity": "high", "message": "a \"b\"\r\nü",
            "params": "as sent",
        })
    );
}

#[tokio::test]
async fn the_signature_is_the_one_that_openssl_computes() {
    let hook = Hook::start().await;
    let weir = weir_posting_to(&hook.url, &format!("secret = 'whsec_{}'", BASE64_STANDARD.encode(KEY))).await;
    let before = jiff::Timestamp::now().as_second();
    succeeds(&weir, case()).await;

    let delivery = &hook.deliveries()[0];
    let (id, timestamp) = (delivery.header("webhook-id"), delivery.header("webhook-timestamp"));
    assert_eq!(id, delivery.header("idempotency-key"));
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&timestamp.parse().unwrap()));
    let signed = temp_file(&format!("{id}.{timestamp}.{}", delivery.body));
    let mut openssl = std::process::Command::new("openssl");
    let digest =
        openssl.args(["dgst", "-sha256", "-binary", "-hmac", KEY]).arg(signed.path()).output().unwrap();
    assert_eq!(delivery.header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(digest.stdout)));
}

#[tokio::test]
async fn the_idempotency_key_is_one_per_activity_whatever_the_try() {
    let hook = Hook::answering([503, 429, 204].map(Answer::status)).await;
    let weir = weir_posting_to(&hook.url, "idempotent = true").await;
    let same = with(&case(), json!({"execution_id": "run"}));
    let acme = weir.tenant("acme");
    let dispatched = acme.call("actions/dispatch", same.clone()).await;
    acme.until_status(&with(&dispatched["results"][0], json!({"execution_id": "run"})), "succeeded").await;
    succeeds(&weir.tenant("globex"), same).await;

    let deliveries = hook.deliveries();
    let keys: Vec<_> = deliveries.iter().map(|delivery| delivery.header("idempotency-key")).collect();
    assert!(matches!(keys[..], [a, b, c, other] if a == b && b == c && c != other), "{keys:?}");
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let elsewhere = Hook::start().await;
    let redirects = [302, 307].map(|status| Answer::status(status).header("location", &elsewhere.url));
    let hook = Hook::answering(redirects).await;
    let weir = weir_posting_to(&hook.url, "idempotent = true").await;
    fails(&weir, case(), "302").await;
    fails(&weir, case(), "307").await;
    assert_eq!((hook.count(), elsewhere.count()), (2, 0));
}

#[tokio::test]
async fn by_default_a_webhook_is_sent_once_and_its_reply_is_not_shown() {
    let hook = Hook::answering([Answer::status(503).body("hunter2")]).await;
    let weir = weir_posting_to(&hook.url, "").await;
    assert!(!fails(&weir, case(), "503").await.contains("hunter2"));
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn a_failure_never_shows_the_url() {
    let weir =
        weir_posting_to(&format!("http://me:hunter2@127.0.0.1:{}/hunter2", free_port()), "max_wait = 0")
            .await;
    let error = fails(&weir, case(), "cannot connect").await;
    let process = &weir.replica.process;
    assert!(!(error + &process.stdout() + &process.stderr()).contains("hunter2"));
}
