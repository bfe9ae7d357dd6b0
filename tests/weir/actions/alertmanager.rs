//! Alerts, read back from a real Alertmanager.

use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::*;

struct Alertmanager {
    client: Client,
    url: String,
    process: Process,
    _data: TempDir,
}

impl Alertmanager {
    async fn start() -> Self {
        let (address, data) = (format!("127.0.0.1:{}", free_port()), TempDir::new().unwrap());
        let routes = temp_file("route: {receiver: nobody}\nreceivers: [{name: nobody}]");
        let process = Process::spawn(
            Command::new("prometheus-alertmanager")
                .args([
                    "--cluster.listen-address=",
                    "--web.route-prefix=/alerting",
                    "--web.listen-address",
                    &address,
                ])
                .arg("--config.file")
                .arg(routes.path())
                .arg("--storage.path")
                .arg(data.path()),
        );
        eventually("Alertmanager listens", async || TcpStream::connect(&address).await.is_ok()).await;
        Self {
            client: Client::new(&address),
            url: format!("http://{address}/alerting/"),
            process,
            _data: data,
        }
    }

    async fn alerts(&self, rule: &str) -> Value {
        self.client.get(&format!("/alerting/api/v2/alerts?filter=alertname%3D{rule}")).await.json()
    }
}

async fn weir_alerting(urls: Value) -> Service {
    Service::with_config(&format!(
        "[dispatch]\naction_timeout = '2s'\n[actions.alertmanager]\ntenants = ['*']\nurl = {urls}"
    ))
    .await
}

fn alert(rule: &str) -> Value {
    violation(&json!({"rule": rule, "name": "host-1"}), "alertmanager", json!({}))
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn an_alert_fires_now_and_lasts_three_windows() {
    let alertmanager = Alertmanager::start().await;
    let weir = weir_alerting(json!(alertmanager.url)).await;

    let message = "runs \"privileged\" {{ .Labels }}\nü";
    let full = with(&pod("api"), json!({"rule": "root", "severity": "high", "message": message}));
    succeeds(&weir.tenant("acme"), violation(&full, "alertmanager", json!({}))).await;
    let alert = &alertmanager.alerts("root").await[0];
    assert_eq!(
        alert["labels"],
        json!({
            "alertname": "root", "tenant": "acme", "gvk": "v1/Pod", "namespace": "prod", "name": "api",
            "severity": "high",
        })
    );
    assert_has(alert, json!({"annotations": {"message": message}, "status": {"state": "active"}}));
    assert!(millis(&alert["startsAt"]) <= jiff::Timestamp::now().as_millisecond());
    assert_eq!(millis(&alert["endsAt"]) - millis(&alert["startsAt"]), 3 * 5 * 60 * 1000);

    succeeds(&weir, self::alert("bare")).await;
    let labels = json!([{"alertname": "bare", "tenant": "default", "name": "host-1"}]);
    assert_eq!(column(&alertmanager.alerts("bare").await, "labels"), labels);
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn every_alertmanager_gets_the_alert_and_one_is_enough() {
    let (first, second) = tokio::join!(Alertmanager::start(), Alertmanager::start());
    let down = format!("http://127.0.0.1:{}", free_port());
    let weir = weir_alerting(json!([down, first.url, second.url])).await;
    let accepted =
        |count| json!({"status": "succeeded", "detail": format!("{count} of 3 Alertmanagers accepted it")});
    assert_has(&perform(&weir, alert("both")).await, accepted(2));
    assert_has(&first.alerts("both").await, json!([{"status": {"state": "active"}}]));
    assert_has(&second.alerts("both").await, json!([{"status": {"state": "active"}}]));

    first.process.signal(Signal::SIGSTOP);
    assert_has(&perform(&weir, alert("one")).await, accepted(1));
    first.process.signal(Signal::SIGCONT);
    assert_has(&second.alerts("one").await, json!([{"status": {"state": "active"}}]));
}

#[tokio::test]
async fn an_alert_waits_while_any_alertmanager_may_still_accept_it() {
    let refusing = Hook::answering([Answer::status(400)]).await;
    let weir = weir_alerting(json!([refusing.url, format!("http://127.0.0.1:{}", free_port())])).await;
    assert!(waits(&weir, alert("waits")).await.contains("cannot connect"));
    fails(&*weir_alerting(json!([refusing.url, refusing.url])).await, alert("fails"), "400").await;
}
