//! A reader of the replica's output that stalls or leaves costs only the lines that it misses.

use std::process::Stdio;

use nix::{sys::signal::kill, unistd::Pid};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::support::input::*;
use crate::support::*;

const DROPPED_AUDIT: &str = r#"weir_output_dropped_total{stream="audit"}"#;
const DROPPED_LOG: &str = r#"weir_output_dropped_total{stream="log"}"#;
const LINES_PER_CALL: usize = 10;

/// A replica whose two outputs are pipes that nobody reads yet.
async fn unread(redis: &Redis, config: &str, log: &str) -> (Child, Client) {
    let (address, config) = (hosts([free_port()]), temp_file(config));
    let mut command =
        Command::from(weir_command(&["serve", "--listen", &address, "--redis-url", &redis.url()]));
    command.env("WEIR_CONFIG", config.path()).env("WEIR_LOG", log);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let weir = Client::new(&address);
    let answers = async || weir.request(reqwest::Method::GET, "/healthz").send().await.is_ok();
    eventually("the replica listens", answers).await;
    weir.until_ready().await;
    (child, weir)
}

fn terminate(child: &Child) {
    kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
}

/// Each of its actions is unknown, and so makes an audit line at once.
fn noisy(number: usize) -> Value {
    let actions: Value = (0..LINES_PER_CALL).map(|n| json!({"type": format!("unknown-{n}")})).collect();
    json!({"rule": format!("{number:0>200}"), "name": "n".repeat(200), "actions": actions})
}

#[tokio::test]
async fn a_stalled_reader_misses_counted_lines_and_gets_the_rest_whole_and_in_order() {
    let redis = Redis::start().await;
    let (mut child, weir) = unread(&redis, "", "info").await;
    let page = weir.get("/metrics").await.body;
    assert!([DROPPED_AUDIT, DROPPED_LOG].iter().all(|it| page.contains(&format!("{it} 0\n"))), "{page}");

    let calls = 900;
    for number in 0..calls {
        weir.call("actions/dispatch", noisy(number)).await;
    }
    weir.tenant("other").call("dedup/claim", claim("k", 60)).await;
    let dropped = weir.metric(DROPPED_AUDIT).await as usize;
    assert!(dropped > 0);

    terminate(&child);
    let mut printed = String::new();
    child.stdout.take().unwrap().read_to_string(&mut printed).await.unwrap();
    let rules: Vec<_> = printed
        .lines()
        .map(|line| text(&serde_json::from_str::<Value>(line).unwrap()["rule"]).to_owned())
        .collect();
    assert!(rules.is_sorted());
    assert_eq!(rules.len() + dropped, calls * LINES_PER_CALL);
}

#[tokio::test]
async fn sigterm_ends_a_replica_whose_readers_have_stalled() {
    let redis = Redis::start().await;
    let (mut child, weir) = unread(&redis, "", "trace").await;
    weir.call_all("actions/dispatch", (0..50).map(noisy)).await;
    terminate(&child);
    assert_eq!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code(), Some(0));
}

#[tokio::test]
async fn actions_run_after_both_readers_have_left() {
    let (redis, hook) = (Redis::start().await, Hook::answering([Answer::status(400)]).await);
    let config = format!("[actions.page]\nkind = 'webhook'\ntenants = ['*']\nurl = '{}'", hook.url);
    let (mut child, weir) = unread(&redis, &config, "info").await;
    drop((child.stdout.take(), child.stderr.take()));

    let violation = |n: usize| json!({"rule": "r", "name": n.to_string(), "actions": [{"type": "page"}]});
    weir.call_all("actions/dispatch", (0..100).map(violation)).await;
    eventually("every line is counted", async || weir.metric(DROPPED_AUDIT).await == 100.0).await;
    assert_eq!(hook.count(), 100);

    redis.servers().iter().for_each(RedisServer::freeze);
    eventually("the outage's log line is counted", async || weir.metric(DROPPED_LOG).await > 0.0).await;
    redis.servers().iter().for_each(RedisServer::thaw);
    weir.until_answered("dedup/claim", claim("k", 60)).await;
    terminate(&child);
    assert_eq!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code(), Some(0));
}

#[tokio::test]
async fn a_healthy_reader_misses_nothing_of_a_burst_just_before_the_exit() {
    let mut weir = Service::start().await;
    weir.call_all("actions/dispatch", (0..200).map(noisy)).await;
    weir.replica.process.stop(Signal::SIGTERM).await;
    assert_eq!(weir.replica.process.stdout().lines().count(), 200 * LINES_PER_CALL);
}
