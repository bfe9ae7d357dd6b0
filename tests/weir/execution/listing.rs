//! An execution's status, and the execution log.

use super::activities::bring_to;
use super::*;

#[tokio::test]
async fn failure_outranks_throttling_which_outranks_progress() {
    let weir = after_one_email(ONE_EMAIL_AN_HOUR).await;
    for (added, overall) in [
        ("cancelled", "cancelled"),
        ("succeeded", "succeeded"),
        ("queued", "in_progress"),
        ("in_progress", "in_progress"),
        ("throttled", "throttled"),
        ("failed", "failed"),
    ] {
        bring_to(&weir, "run", added, added).await;
        assert_eq!(weir.execution(&json!("run")).await["status"], overall);
    }
    weir.call("activities/retry", ids("run", "failed")).await;
    assert_eq!(weir.execution(&json!("run")).await["status"], "throttled");
}

#[tokio::test]
async fn the_log_is_newest_first_in_every_filter_and_page_size() {
    let weir = Service::start().await;
    let status = |n: usize| ["in_progress", "succeeded", "failed"][n % 3];
    let definition = |n: usize| ["even", "odd"][n % 2];
    for n in 0..12 {
        let input = with(&start(&n.to_string(), "a", "x"), json!({"definition_id": definition(n)}));
        weir.call("activities/start", input).await;
    }
    for n in (0..12).rev().filter(|n| n % 3 != 0) {
        weir.call("activities/finish", finish(&n.to_string(), "a", status(n))).await;
    }

    for wanted_status in [None, Some("failed"), Some("in_progress"), Some("throttled")] {
        for wanted_definition in [None, Some("odd"), Some("none")] {
            let expected = (0..12)
                .rev()
                .filter(|n| wanted_status.is_none_or(|wanted| wanted == status(*n)))
                .filter(|n| wanted_definition.is_none_or(|wanted| wanted == definition(*n)))
                .map(|n| json!({"execution_id": n.to_string(), "status": status(n), "definition_id": definition(n)}));
            for page_size in [1, 2, 5, 100] {
                let input = json!({"status": wanted_status, "definition_id": wanted_definition, "page_size": page_size});
                let listed = weir.all_pages("executions/list", "executions", input).await;
                assert_has(&listed.into(), expected.clone().collect());
            }
        }
    }
    assert_has(&weir.tenant("other").call("executions/list", json!({})).await, json!({"executions": []}));
}

#[tokio::test]
async fn a_page_has_a_hundred_and_a_filter_reaches_past_a_thousand_others() {
    let weir = Service::start().await;
    weir.call("activities/start", with(&start("old", "a", "x"), json!({"definition_id": "rare"}))).await;
    weir.call_all("activities/start", (0..1100).map(|n| start(&n.to_string(), "a", "x"))).await;
    let page = weir.call("executions/list", json!({})).await;
    assert_eq!(page["executions"].as_array().unwrap().len(), 100);
    let rare = weir.all_pages("executions/list", "executions", json!({"definition_id": "rare"})).await;
    assert_has(&rare.into(), json!([{"execution_id": "old"}]));
}
