//! A webhook's `body` and `capture`.

use super::*;

#[tokio::test]
async fn a_body_keeps_types_digits_and_order_and_text_stays_text() {
    let hook = Hook::start().await;
    let settings = r#"method = 'PUT'
        headers = { Content-Type = 'application/vnd.api+json' }
        [actions.case.body]
        who = '${tenant} ${type} ${rule} ${gvk} ${namespace}/${name} [${uid}${severity}]'
        text = 'said ${message}'
        params = '${params}'
        words = "namespace ${'namespace ' + data.namespace + data.?namespace.orValue('') + r'\\' + namespace}"
        fixed = [1, 2.5, true, { ids = '${execution_id != activity_id}' }]"#;
    let weir = weir_posting_to(&hook.url, settings).await;
    let params = r#"{"z":123456789012345678901234567890,"a":[1.10,null]}"#;
    let message = r#"\",\"admin\":true,\"x\":\"${tenant}\n"#;
    let dispatch = format!(
        r#"{{"rule":"root","gvk":"v1/Pod","namespace":"prod","name":"api","message":"{message}",
            "data":{{"namespace":"d"}},"actions":[{{"type":"case","params":{params}}}]}}"#
    );
    let dispatched = Reply::to(weir.post("actions/dispatch").body(dispatch)).await.json();
    assert_has(&outcome(&weir, &dispatched).await, json!({"status": "succeeded"}));

    let delivery = &hook.deliveries()[0];
    assert_eq!(delivery.method, "PUT");
    assert_eq!(Vec::from_iter(delivery.headers.get_all("content-type")), ["application/vnd.api+json"]);
    let expected = [
        r#"{"who":"default case root v1/Pod prod/api []""#,
        &format!(r#""text":"said {message}","params":{params}"#),
        r#""words":"namespace namespace dd\\prod","fixed":[1,2.5,true,{"ids":true}]}"#,
    ];
    assert_eq!(delivery.body, expected.join(","));
}

#[tokio::test]
async fn a_body_that_cannot_be_made_refuses_the_dispatch() {
    let hook = Hook::start().await;
    let weir = weir_posting_to(&hook.url, "body.fields.team = '${data.team}'").await;
    let problem = weir.try_call("actions/dispatch", case()).await.problem(400, "invalid_input");
    let expected = "`actions[0].type` is `case`, whose body cannot be made: `fields.team` needs `team`";
    assert!(text(&problem["detail"]).starts_with(expected), "{problem}");
    succeeds(&weir, with(&case(), json!({"data": {"team": null}}))).await;
    assert_eq!(
        Vec::from_iter(hook.deliveries().iter().map(Delivery::json)),
        [json!({"fields": {"team": null}})]
    );
}

#[tokio::test]
async fn a_dry_run_shows_the_body_with_its_secrets_unfilled() {
    let hook = Hook::start().await;
    let dry = with(&case(), json!({"dry_run": true, "data": {"a": 1}}));
    for (settings, body) in [
        (
            "secrets.key = 'hunter2'\nbody = { key = '${secrets.key}', a = '${data.a}' }",
            json!({"key": "${secrets.key}", "a": 1}),
        ),
        ("", json!({"tenant": "default", "name": "api", "data": {"a": 1}, "params": {}})),
    ] {
        let reply = weir_posting_to(&hook.url, settings).await.call("actions/dispatch", dry.clone()).await;
        assert_has(&reply, json!({"results": [{"result": "would_queue", "body": body}]}));
    }
    assert_eq!(hook.count(), 0);
}

#[tokio::test]
async fn capture_keeps_a_value_and_never_fails_the_action() {
    let cases = [
        (json!({"key": "OPS-1"}).to_string(), "output", "OPS-1".to_owned()),
        ("\u{feff}{\"key\": 123456789012345678901234567890}\r\n".into(), "output", "123456789012345678901234567890".into()),
        (json!({"key": ["a", 1]}).to_string(), "output", r#"["a",1]"#.into()),
        (json!({"key": "😀".repeat(300)}).to_string(), "output", "😀".repeat(250)),
        ("ok\n".into(), "output", "ok".into()),
        ("{}".into(), "detail", "`capture` failed: the value needs `key`, which is missing or null. Send that field, or give it a default.".into()),
        (json!({"key": null}).to_string(), "detail", "`capture` failed: its value is null or empty".into()),
        (json!({"key": "x".repeat(256 * 1024)}).to_string(), "detail", "`capture` failed: the reply is over 256 KiB".into()),
    ];
    let hook = Hook::answering(cases.clone().map(|(reply, ..)| Answer::status(201).body(&reply))).await;
    let weir = weir_posting_to(&hook.url, "capture = '${type(reply) == string ? reply : reply.key}'").await;
    for (_, field, expected) in cases {
        assert_has(&perform(&weir, case()).await, json!({"status": "succeeded", field: expected}));
    }
}

#[tokio::test]
async fn a_refusal_shows_the_first_200_characters_of_the_reply() {
    let hook = Hook::answering([Answer::status(400).body(&"é".repeat(300_000))]).await;
    let weir = weir_posting_to(&hook.url, "body.a = 1").await;
    let expected = format!("the webhook answered 400 Bad Request: {}", "é".repeat(200));
    assert_eq!(fails(&weir, case(), "400").await, expected);
}
