//! Input as low-code tools send it, and the errors for input that is wrong.

use reqwest::Method;

use crate::support::input::*;
use crate::support::*;

fn valid_input(operation: &str) -> Value {
    match operation {
        "dedup/claim" => claim("k", 60),
        "dedup/set-metadata" => metadata("k", "x"),
        "ratelimit/acquire" => rate("k", "smooth", 1, "1s"),
        "dedup/list" | "ratelimit/list" => json!({"scope": "cid"}),
        "quota/set" | "definitions/delete" => json!({}),
        _ => key("k"),
    }
}

#[tokio::test]
async fn a_bad_field_is_named_and_nothing_is_stored() {
    let weir = Service::start().await;
    let long = |length: usize| "x".repeat(length);
    let mut accepted = vec![];
    for (operation, field, bad_values) in [
        (
            "dedup/claim",
            "key",
            json!([null, "", "a b", "a:b", "a.b", "{a}", "é", "a\n", long(151), 1.5, [], {}]),
        ),
        (
            "dedup/claim",
            "period",
            json!([null, "", " ", -1, 0.5, "soon", "5x", "NaN", "3700d", 1e300, true, []]),
        ),
        ("dedup/claim", "scope", json!(["", "global", "workflow", 1])),
        ("dedup/claim", "label", json!(["", long(251)])),
        ("dedup/claim", "definition_id", json!(["", "a:b", "a b", long(151)])),
        ("dedup/claim", "execution_id", json!(["", "a\nb", long(201)])),
        ("dedup/claim", "request_id", json!(["", "a\u{0}", long(201)])),
        ("dedup/claim", "peroid", json!([60])),
        ("dedup/set-metadata", "metadata", json!([null, "", "🦀".repeat(251), {"id": 1}])),
        ("dedup/delete", "if_owner", json!([""])),
        ("dedup/view", "period", json!([60])),
        ("dedup/wait", "timeout", json!(["", -1, "31m"])),
        ("dedup/wait", "heartbeat", json!(["", "maybe"])),
        ("dedup/list", "page_size", json!(["", 0, 10_001, 1.5])),
        ("dedup/list", "prefix", json!([""])),
        ("ratelimit/list", "cursor", json!([""])),
        ("ratelimit/list", "key", json!(["k"])),
        ("ratelimit/acquire", "limit", json!([null, "", 0, -1, 1.5, "many", 1_000_001, 1_000_000_001])),
        ("ratelimit/acquire", "every", json!(["", 0, 0.5, "367d", "P1M"])),
        ("ratelimit/acquire", "tolerance", json!(["", "lenient"])),
        ("ratelimit/acquire", "max_wait", json!([null, "", -1, 0.0005, "25h"])),
        ("ratelimit/acquire", "block", json!(["", "maybe"])),
        ("quota/set", "dedup", json!(["", -1, 1.5])),
        ("quota/set", "dedupe", json!([5])),
        ("definitions/delete", "definition_id", json!([null, "", "*"])),
    ] {
        for value in bad_values.as_array().unwrap() {
            let reply = weir.try_call(operation, with(&valid_input(operation), json!({field: value}))).await;
            if reply.status != 400 || reply.problem(400, "invalid_input")["field"] != field {
                accepted.push(format!("{operation} {field}={value}: {}", reply.body));
            }
        }
    }
    assert!(accepted.is_empty(), "not refused by name:\n{}", accepted.join("\n"));
    assert_eq!(weir.redis.keys("weir:{default}*").await, [""; 0]);
}

#[tokio::test]
async fn a_key_needs_one_source_and_a_place() {
    let weir = Service::start().await;
    let refusal = async |input| {
        let reply = weir.try_call("dedup/claim", with(&json!({"scope": "cid", "period": 60}), input)).await;
        reply.problem(400, "invalid_input")
    };
    assert_eq!(refusal(json!({})).await["field"], "key");
    assert_eq!(refusal(json!({"scope": null, "key": "k"})).await["field"], "definition_id");
    assert!(text(&refusal(json!({"key": "k", "key_from": "k"})).await["detail"]).contains("key_from"));
    assert!(text(&refusal(json!({"key": "k", "scope": "workflow"})).await["detail"]).contains("definition"));
    for key_from in json!(["", [], ["a", null], ["", ""], [["a"]], {"a": 1}]).as_array().unwrap() {
        assert_eq!(refusal(json!({"key_from": key_from})).await["field"], "key_from", "{key_from}");
    }
    assert_eq!(weir.redis.keys("weir:{default}*").await, [""; 0]);
}

#[tokio::test]
async fn a_duration_is_seconds_or_text() {
    let weir = Service::start().await;
    let table = json!([
        [90, 90],
        ["60", 60],
        [1.5, 2],
        ["1.5", 2],
        ["30s", 30],
        ["5m", 300],
        ["1h30m", 5400],
        ["7d", 604_800],
        ["PT1H", 3600],
        ["P1D", 86_400],
        ["3650d", 315_360_000],
        ["0", null],
    ]);
    for (n, row) in table.as_array().unwrap().iter().enumerate() {
        let reply = weir.call("dedup/claim", json!({"scope": "cid", "key": n, "period": row[0]})).await;
        assert_eq!(reply["period_remaining"], row[1], "{row}");
    }
}

#[tokio::test]
async fn quoted_values_any_case_and_nulls_are_understood() {
    let weir = Service::start().await;
    let input = json!({
        "scope": "CID", "key": "k", "key_from": null, "request_id": null, "limit": "1", "every": null,
        "tolerance": "Bursty", "max_wait": "120", "block": "false",
    });
    assert_has(
        &weir.call("ratelimit/acquire", input.clone()).await,
        json!({"admitted": true, "scope": "cid"}),
    );
    let booked = weir.call("ratelimit/acquire", input).await;
    assert_has(&booked, json!({"admitted": false, "exceeded_wait_timeout": false}));
    assert_has(&weir.call("ratelimit/view", key("k")).await, json!({"every": 60, "tolerance": "bursty"}));
}

#[tokio::test]
async fn the_largest_values_are_accepted() {
    let weir = Service::start().await;
    let (name, id) = ("x".repeat(150), "é ".repeat(100));
    let input = json!({
        "definition_id": name, "key": name, "period": 60, "label": "é".repeat(250),
        "execution_id": id, "request_id": id,
    });
    let entry = weir.tenant(&"t".repeat(64)).call("dedup/claim", input).await;
    assert_has(&entry, json!({"key": name, "originating_execution_id": id}));
    for fastest in [rate("a", "smooth", 1_000_000, "1s"), rate("b", "bursty", 1_000_000_000, "24h")] {
        assert_has(&weir.call("ratelimit/acquire", fastest).await, json!({"admitted": true}));
    }
}

#[tokio::test]
async fn a_whole_number_keeps_every_digit() {
    let weir = Service::start().await;
    let n = "123456789012345678901234567890";
    for (operation, fields) in [
        ("dedup/claim", format!(r#""period":60,"execution_id":{n}"#)),
        ("dedup/set-metadata", format!(r#""metadata":{n}"#)),
    ] {
        Reply::to(weir.post(operation).body(format!(r#"{{"definition_id":{n},"key":{n},{fields}}}"#))).await;
    }
    let entry = weir.call("dedup/view", json!({"definition_id": n, "key": n})).await;
    assert_has(&entry, json!({"originating_execution_id": n, "metadata": n}));

    let hashed =
        Reply::to(weir.post("dedup/view").body(format!(r#"{{"scope":"cid","key_from":[{n}]}}"#))).await;
    assert_eq!(hashed.json(), weir.call("dedup/view", json!({"scope": "cid", "key_from": [n]})).await);
}

#[tokio::test]
async fn a_body_is_a_json_object_whatever_its_content_type() {
    let weir = Service::start().await;
    let form = weir.header("content-type", "application/x-www-form-urlencoded");
    let send = async |body: &str| Reply::to(form.post("quota/view").body(body.to_owned())).await;
    let mebibyte = " ".repeat((1 << 20) - 2) + "{}";

    for body in ["", "{}", "{\r\n}\r\n", "\u{feff}{}", &mebibyte] {
        let reply = send(body).await;
        assert_eq!(reply.status, 200, "{}", reply.body);
        assert_eq!(reply.headers["content-type"], "application/json");
    }
    for body in ["{", "[]", "7", "key=k", "{} {}"] {
        send(body).await.problem(400, "invalid_input");
    }
    send(&(mebibyte + " ")).await.problem(413, "too_large");
}

#[tokio::test]
async fn a_wrong_route_method_or_tenant_is_a_problem_document() {
    let weir = Service::start().await;
    weir.try_call("dedup/nothing", json!({})).await.problem(404, "not_found");
    weir.get("/nothing").await.problem(404, "not_found");
    weir.get("/v1/dedup/claim").await.problem(405, "method_not_allowed");
    Reply::to(weir.request(Method::POST, "/healthz")).await.problem(405, "method_not_allowed");
    for tenant in ["", "a b", "a}:b", "*", &"t".repeat(65)] {
        weir.tenant(tenant).try_call("quota/view", json!({})).await.problem(400, "invalid_input");
    }
}
