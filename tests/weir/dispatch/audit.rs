//! The three records of every attempt: a line, a counter and the stored log.

use super::*;

#[tokio::test]
async fn every_result_is_printed_counted_and_listed() {
    let settings = "[dispatch]\nqueue = 1";
    let (weir, _hook) =
        dispatcher(settings, [ok().after(0.2), Answer::status(400), ok().once_released()]).await;
    let hourly = |name| {
        with(
            &violation(name, &[]),
            json!({"actions": [{"type": "safe", "rateLimit": "1/hour", "per": "rule"}]}),
        )
    };
    let first = weir.call("actions/dispatch", hourly("a")).await;
    weir.replica.audit_lines(1).await;
    queue(&weir, "b", "once").await;
    weir.replica.audit_lines(2).await;
    for refused in [hourly("a"), hourly("c"), violation("d", &["missing"]), violation("e", &["safe", "once"])]
    {
        weir.call("actions/dispatch", refused).await;
    }

    let lines = weir.replica.audit_lines(6).await;
    let expected = [
        ("ok", "safe", "a"),
        ("error", "once", "b"),
        ("duplicate", "safe", "a"),
        ("ratelimited", "safe", "c"),
        ("unknown", "missing", "d"),
        ("dropped", "once", "e"),
    ];
    for (line, (result, action, name)) in lines.iter().zip(expected) {
        let event = json!({"result": result, "action": action, "target": format!("v1/Pod prod {name}")});
        assert_has(line, with(&event, json!({"tenant": "default", "rule": "privileged"})));
        assert!(millis(&line["time"]) > 0 && number(&line["latency"]) >= 0.0);
        assert_eq!(line["reason"].is_string(), result != "ok", "{line}");
        let label = action.replace("missing", "*");
        let series = format!(r#"portal_actions_total{{action="{label}",result="{result}"}}"#);
        assert_eq!(weir.metric(&series).await, 1.0, "{series}");
        let listed = weir.all_pages("audit/list", "events", json!({"result": result})).await;
        assert_eq!(json!(listed), json!([line]));
    }
    assert_eq!(weir.metric("portal_actions_total").await, 6.0);
    let ids =
        json!({"execution_id": first["execution_id"], "activity_id": first["results"][0]["activity_id"]});
    assert_has(&lines[0], ids);
    assert_between(&lines[0]["latency"], 0.2..=30.0);

    for page_size in [1, 2, 4, 100] {
        let mut listed = weir.all_pages("audit/list", "events", json!({"page_size": page_size})).await;
        listed.reverse();
        assert_eq!(listed, lines);
    }
    assert_eq!(audit_log(&weir.tenant("other")).await.len(), 0);
}

#[tokio::test]
async fn a_page_has_a_hundred_and_a_filter_reaches_past_a_thousand_others() {
    let (weir, _hook) = dispatcher("", [ok()]).await;
    weir.call("actions/dispatch", violation("api", &["safe", "safe"])).await;
    weir.call_all("actions/dispatch", (0..40).map(|n| violation(n, &["missing"; 32]))).await;
    assert_eq!(weir.call("audit/list", json!({})).await["events"].as_array().unwrap().len(), 100);
    assert_eq!(weir.all_pages("audit/list", "events", json!({"result": "unknown"})).await.len(), 1280);
    assert_eq!(weir.all_pages("audit/list", "events", json!({"result": "duplicate"})).await.len(), 1);
}

#[tokio::test]
async fn users_text_stays_text_in_the_line_and_out_of_the_metrics() {
    let (weir, hook) = dispatcher("", [Answer::status(400).body("no\n{\"result\":\"ok\"}")]).await;
    let awkward = r#"x","result":"ok"} {t} \n <b>é🙂</b> %s"#;
    let changes = json!({"rule": awkward, "execution_id": awkward, "message": "two\r\nlines\0"});
    weir.call("actions/dispatch", with(&violation(awkward, &["safe", "never-configured"]), changes)).await;
    assert_has(&hook.received(1).await[0].json(), json!({"rule": awkward, "message": "two\r\nlines\0"}));

    let event = json!({"rule": awkward, "execution_id": awkward, "target": format!("v1/Pod prod {awkward}")});
    let mut lines = weir.replica.audit_lines(2).await;
    lines.sort_by_key(|line| line["result"].to_string());
    assert_has(&lines.into(), json!([with(&event, json!({"result": "error"})), event]));
    let metrics = weir.get("/metrics").await.body;
    assert!(!metrics.contains("never-configured") && !metrics.contains("<b>"));
}

#[tokio::test]
async fn an_event_that_cannot_be_read_is_skipped_and_counted() {
    let weir = Service::start().await;
    results(&weir, violation("api", &["unconfigured"])).await;
    weir.redis.on_key::<()>("XADD", "weir:{default}:audit:refusals", &["*", "event", "{oops"]).await;
    let page = weir.call("audit/list", json!({})).await;
    assert_has(&page, json!({"events": [{"result": "unknown"}], "damaged": 1}));
}
