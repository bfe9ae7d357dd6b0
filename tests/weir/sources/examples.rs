//! The files in `examples/sources/`, as shipped, and `scripts/example tickets`.

use super::*;

/// Posts each payload to the shipped source. All but the last must be skipped, and the last is sent on.
async fn ticket(source: &str, payloads: &[Value]) -> Value {
    let (redis, hook) = (Redis::start().await, Hook::start().await);
    let shipped = std::fs::read_to_string(format!("examples/sources/{source}.toml")).unwrap();
    let config = temp_file(&(shipped + &webhook(&hook, "jira", "acme")));
    let mut serve = serve_command(&redis.url());
    let weir =
        Replica::spawn(serve.env("GITHUB_WEBHOOK_SECRET", "key").arg("--config").arg(config.path())).await;
    for (position, payload) in payloads.iter().enumerate() {
        let reply =
            signed_as_github(&weir, "key", payload).call(&format!("sources/{source}"), payload.clone()).await;
        let is_last = position + 1 == payloads.len();
        let expected =
            if is_last { json!({"results": [{"result": "queued"}]}) } else { json!({"skipped": true}) };
        assert_has(&reply["results"], json!([expected]));
    }
    hook.received(1).await[0].json()
}

#[tokio::test]
async fn alertmanager() {
    let group = |status: &str, labels: Value| {
        let alert = json!({
            "status": status, "labels": labels, "annotations": {}, "startsAt": "2026-01-02T03:04:05Z",
            "endsAt": "0001-01-01T00:00:00Z", "generatorURL": "", "fingerprint": "c4d1f00d",
        });
        json!({"version": "4", "status": status, "receiver": "weir", "truncatedAlerts": 0, "alerts": [alert]})
    };
    let labels = json!({"alertname": "DiskFull", "instance": "db:9100", "severity": "page"});
    let sent = ticket("alertmanager", &[group("resolved", labels.clone()), group("firing", labels)]).await;
    assert_has(&sent, json!({"rule": "DiskFull", "name": "db:9100", "severity": "page"}));
    let sent = ticket("alertmanager", &[group("firing", json!({"alertname": "Watchdog"}))]).await;
    assert_eq!(sent["name"], "c4d1f00d");
}

#[tokio::test]
async fn falco() {
    let event = |priority: &str, fields: Value| {
        json!({
            "uuid": "5f0c", "output": "A shell ran", "priority": priority, "rule": "Shell in container",
            "time": "2026-01-02T03:04:05Z", "output_fields": fields, "source": "syscall", "hostname": "node-1",
        })
    };
    let pod = json!({"k8s.ns.name": "prod", "k8s.pod.name": "api-0"});
    let sent = ticket("falco", &[event("Notice", pod.clone()), event("Critical", pod)]).await;
    assert_has(&sent, json!({"gvk": "v1/Pod", "namespace": "prod", "name": "api-0", "severity": "critical"}));
    for host in [json!({"k8s.ns.name": null, "k8s.pod.name": null}), json!({"proc.name": "sh"})] {
        assert_has(&ticket("falco", &[event("Error", host)]).await, json!({"gvk": "", "name": "node-1"}));
    }
}

#[tokio::test]
async fn policy_reporter() {
    let result = |status: &str, resource: &Value| {
        json!({
            "message": "The label `team` is required", "policy": "labels", "rule": "team", "status": status,
            "scored": true, "resource": resource, "creationTimestamp": "2026-01-02T03:04:05Z", "source": "kyverno",
        })
    };
    let app = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "api", "namespace": "prod", "uid": "u-1"});
    let sent = ticket("policy-reporter", &[result("pass", &app), result("fail", &app)]).await;
    assert_has(
        &sent,
        json!({"rule": "labels/team", "gvk": "apps/v1/Deployment", "namespace": "prod", "uid": "u-1"}),
    );
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "name": "prod", "uid": ""});
    assert_eq!(ticket("policy-reporter", &[result("fail", &namespace)]).await["gvk"], "v1/Namespace");
}

#[tokio::test]
async fn github() {
    let alert = json!({"number": 7, "secret_type": "npm_token", "secret": "hunter2", "html_url": "https://example.com/7"});
    let created = json!({"action": "created", "alert": alert, "repository": {"full_name": "acme/api"}});
    let payloads = [
        json!({"zen": "Ping", "hook_id": 1}),
        with(&created, json!({"action": "resolved"})),
        with(&created, json!({"location": {"type": "commit"}})),
        created,
    ];
    let sent = ticket("github", &payloads).await;
    assert_has(&sent, json!({"rule": "leaked-npm_token", "name": "acme/api#7"}));
    assert!(!sent.to_string().contains("hunter2"));
}

/// The example checks its own outcome, and bounds its own waits.
fn tickets(flags: &[&str]) -> String {
    let mut example = std::process::Command::new("python3");
    example.args(["-B", "examples/tickets.py"]).args(flags).env("WEIR_BIN", env!("CARGO_BIN_EXE_weir"));
    let output = example.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
#[ignore = "needs scripts/test --all"]
fn the_real_alertmanager_gets_one_ticket_for_each_target_through_an_outage() {
    let printed = tickets(&[]);
    assert_eq!(printed.matches("duplicate of OPS-").count(), 25, "{printed}");
}

#[test]
#[ignore = "needs scripts/test --all"]
fn a_replica_killed_in_the_outage_loses_at_most_the_try_in_flight() {
    let printed = tickets(&["--kill"]);
    assert!(printed.contains("kill -9") && printed.matches("duplicate of OPS-").count() >= 24, "{printed}");
}
