//! Credentials reach the receiver, and nobody else.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

#[tokio::test]
async fn settings_come_from_text_the_environment_or_a_file() {
    let hook = Hook::start().await;
    let (token, key) = (temp_file("\u{feff}Bearer from-file\r\n"), temp_file("two\nlines\n\n"));
    let config = format!(
        "[actions.case]\nkind = 'webhook'\ntenants = ['*']\nurl = {{ env = 'URL' }}\nsecret = {{ env = 'KEY' }}\n\
         headers = {{ Authorization = {{ file = {:?} }}, X-Team = 'blue' }}\n\
         secrets.key = {{ file = {:?} }}\nbody.key = '${{secrets.key}}'",
        token.path(),
        key.path(),
    );
    let signing_key = format!("whsec_{}", BASE64_STANDARD.encode([7; 24]));
    let weir = weir_with_env(&config, &[("URL", &hook.url), ("KEY", &signing_key)]).await;
    succeeds(&weir, case()).await;
    let delivery = &hook.deliveries()[0];
    assert_eq!((delivery.header("authorization"), delivery.header("x-team")), ("Bearer from-file", "blue"));
    assert_eq!(delivery.json(), json!({"key": "two\nlines\n"}));
    assert!(delivery.header("webhook-signature").starts_with("v1,"));
    assert!(!weir.replica.process.stderr().contains("signing secret"));
}

#[tokio::test]
async fn a_short_signing_secret_works_with_a_warning() {
    let hook = Hook::start().await;
    let weir = weir_posting_to(&hook.url, "secret = 'whsec_YQ=='").await;
    let warning = weir.replica.process.line_with("under 24 bytes").await;
    assert!(warning.contains("WARN") && warning.contains("case") && !warning.contains("YQ=="), "{warning}");
    succeeds(&weir, case()).await;
}

#[tokio::test]
async fn an_echoed_credential_is_removed_however_it_is_spelled() {
    let login = BASE64_STANDARD.encode("me:hunter2@pw");
    let echoes = [
        ("key hunter2\"é/key!", "key [removed]!"),
        (r#"key hunter2\"\u00E9\/key!"#, "key [removed]!"),
        ("key hunter2%22%C3%A9%2Fkey!", "key [removed]!"),
        ("key hunter2&quot;é&#x2F;key!", "key [removed]!"),
        ("no token hunter2-header", "no token [removed]"),
        ("hunter2@pw hunter2%40pw", "[removed] [removed]"),
        (&format!("Basic {login}"), "Basic [removed]=="),
        (r"no \/issue\/SECOPS\/hunter2 path?v=2&sig=hunter2+query", "no [removed]?[removed]"),
        ("hunter2%20path, hunter2 query", "[removed], [removed]"),
        ("SECOPS-12", "SECOPS-12"),
        ("pin 42, issue OPS-42 of 2 in v2", "pin [removed], issue OPS-42 of 2 in v2"),
        (&format!("{}hunter2-header", ".".repeat(193)), &format!("{}[remove", ".".repeat(193))),
    ];
    let answers =
        echoes.iter().flat_map(|(echo, _)| [400, 200].map(|status| Answer::status(status).body(echo)));
    let hook = Hook::answering(Vec::from_iter(answers)).await;
    let url =
        hook.url.replace("//", "//me:hunter2%40pw@") + "/issue/SECOPS/hunter2%20path?v=2&sig=hunter2+query";
    let settings = r#"headers = { X-Token = 'Token hunter2-header', X-Version = '2' }
        secrets = { key = 'hunter2"é/key', pin = '42' }
        body.key = '${secrets.key}'
        capture = '${reply.truncate(200)}'"#;
    let weir = weir_with_env(&webhook_config(&url, settings), &[("WEIR_LOG", "trace")]).await;
    for (_, cleaned) in echoes {
        assert_eq!(
            fails(&weir, case(), "400").await,
            format!("the webhook answered 400 Bad Request: {cleaned}")
        );
        assert_has(&perform(&weir, case()).await, json!({"output": cleaned}));
    }
    assert_eq!(hook.deliveries()[0].header("authorization"), format!("Basic {login}"));

    weir.replica.audit_lines(2 * echoes.len()).await;
    let mut everything = weir.replica.process.stdout() + &weir.replica.process.stderr();
    for server in weir.redis.servers() {
        server.run::<()>(&["CONFIG", "SET", "rdbcompression", "no"]).await;
    }
    for key in weir.redis.keys("*").await {
        everything += &String::from_utf8_lossy(&weir.redis.on_key::<Vec<u8>>("DUMP", &key, &[]).await);
    }
    assert!(!everything.contains("hunter2") && !everything.contains(&login));
}

#[tokio::test]
async fn an_expression_cannot_cut_a_credential_out_of_a_json_reply() {
    let reply = json!({"tickets": [{"said": "hunter2-token"}]}).to_string();
    let hook = Hook::answering([Answer::status(200).body(&reply)]).await;
    let settings = format!(
        "headers.Authorization = 'Basic {}'\ncapture = '${{reply.tickets[0].said.truncate(9)}}'",
        BASE64_STANDARD.encode("me:hunter2-token")
    );
    let weir = weir_posting_to(&format!("{}/tickets", hook.url), &settings).await;
    assert_has(&perform(&weir, case()).await, json!({"output": "[removed]"}));
}
