//! Follows the manual's steps for a backup and a restore, and runs its script as it is printed.

use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/operations.md");

async fn succeeds(command: &mut Command) {
    let mut process = Process::spawn(command);
    assert!(process.exited().await.success(), "{command:?}: {}", process.stderr());
}

async fn dispatch(weir: &Client, execution_id: &str, action: &str) -> Value {
    let violation = json!({"rule": "r", "name": execution_id, "execution_id": execution_id, "actions": [{"type": action}]});
    let reply = weir.call("actions/dispatch", violation).await;
    json!({"execution_id": execution_id, "activity_id": reply["results"][0]["activity_id"]})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_by_the_manual_keeps_claims_and_runs_no_eviction_again() {
    let hangs = |delivery: &Delivery| delivery.json()["name"] == "running";
    let ok = || Answer::status(200);
    let hook = Hook::scripted(move |_, it| if hangs(it) { ok().once_released() } else { ok() }).await;
    let config = |workers: u32| {
        let webhook = format!("kind = 'webhook'\ntenants = ['*']\nurl = '{}'", hook.url);
        format!(
            "dispatch = {{ workers = {workers}, action_timeout = '5s' }}\n\
             throttle = {{ retry_min = '10ms', retry_max = '20ms', limits.drain = '1/hour' }}\n\
             [actions.remove]\n{webhook}\n[actions.drain]\n{webhook}"
        )
    };

    // At the time of the backup, one action is throttled, one is running and two are queued.
    let live = RedisServer::start(&[]).await;
    let weir = Replica::start(&live.url(), &config(1)).await;
    let claim = json!({"scope": "cid", "key": "k", "period": "1h"});
    weir.call("dedup/claim", claim.clone()).await;
    weir.until_status(&dispatch(&weir, "first", "drain").await, "succeeded").await;
    let throttled = dispatch(&weir, "throttled", "drain").await;
    weir.until_status(&throttled, "throttled").await;
    let running = dispatch(&weir, "running", "remove").await;
    hook.received(2).await;
    let queued = dispatch(&weir, r#"a "quoted" \ id"#, "remove").await;
    let elsewhere = dispatch(&weir.tenant("acme"), "elsewhere", "remove").await;
    let data = TempDir::new().unwrap();
    let mut backup = Command::new("redis-cli");
    succeeds(backup.args(["-u", &live.url(), "--rdb"]).arg(data.path().join("dump.rdb"))).await;
    hook.release();
    hook.received(4).await;
    drop((weir, live));

    let redis = RedisServer::start(&["--dir", data.path().to_str().unwrap(), "--appendonly", "no"]).await;
    redis.run::<()>(&["CONFIG", "SET", "appendonly", "yes"]).await;
    let idle = Replica::start(&redis.url(), &config(0)).await;
    assert_has(&idle.activity(&queued).await, json!({"status": "queued"}));
    let outcome = idle.until_status(&running, "failed").await;
    assert!(text(&outcome["error"]).contains("unknown"), "{outcome}");

    let script = MANUAL.split("```").find(|block| block.contains("activities/cancel")).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script.strip_prefix("bash").unwrap()]).env("no_proxy", "*");
    shell.env("REDIS", redis.url()).env("WEIR_URL", format!("http://{}", idle.address));
    succeeds(shell.env("WEIR_TOKEN", "unused")).await;
    drop(idle);

    let weir = Replica::start(&redis.url(), &config(1)).await;
    weir.until_status(&dispatch(&weir, "new", "remove").await, "succeeded").await;
    for (tenant, ids) in [("default", &throttled), ("default", &queued), ("acme", &elsewhere)] {
        assert_has(&weir.tenant(tenant).activity(ids).await, json!({"status": "cancelled"}));
    }
    assert_eq!(hook.count(), 5);
    assert_has(&weir.call("dedup/claim", claim).await, json!({"duplicate": true}));
}
