//! Alerts, read back from a real Alertmanager.

use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::*;

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn an_alert_fires_now_and_lasts_three_windows() {
    let (address, data) = (format!("127.0.0.1:{}", free_port()), TempDir::new().unwrap());
    let routes = temp_file("route: {receiver: nobody}\nreceivers: [{name: nobody}]");
    let _process = Process::spawn(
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
    let alertmanager = Client::new(&address);
    let alerts = async |rule: &str| {
        alertmanager.get(&format!("/alerting/api/v2/alerts?filter=alertname%3D{rule}")).await.json()
    };
    let config = format!("[actions.alertmanager]\ntenants = ['*']\nurl = 'http://{address}/alerting/'");
    let weir = Service::with_config(&config).await;

    let message = "runs \"privileged\" {{ .Labels }}\nü";
    let full = with(&pod("api"), json!({"rule": "root", "severity": "high", "message": message}));
    succeeds(&weir.tenant("acme"), violation(&full, "alertmanager", json!({}))).await;
    let alert = &alerts("root").await[0];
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

    let bare = json!({"rule": "bare", "name": "host-1"});
    succeeds(&weir, violation(&bare, "alertmanager", json!({}))).await;
    let labels = json!([{"alertname": "bare", "tenant": "default", "name": "host-1"}]);
    assert_eq!(column(&alerts("bare").await, "labels"), labels);
}
