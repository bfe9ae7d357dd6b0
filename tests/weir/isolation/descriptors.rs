//! Callers cannot take the open files that Redis, actions and health checks need.

use std::process::Command;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::support::input::*;
use crate::support::*;

/// Low, so that the test's own end of the connections fits the usual limit.
const OPEN_FILES: usize = 400;

/// A replica under a hard limit, with the action `page`, and what it said about that limit.
async fn confined(redis: &Redis, hook: &Hook, settings: &str) -> (Replica, Value) {
    let action = format!("[actions.page]\nkind = 'webhook'\ntenants = ['*']\nurl = '{}'", hook.url);
    let config = temp_file(&format!("{settings}\n[dispatch]\nworkers = 4\n{action}"));
    let (serve, mut shell) = (serve_command(&redis.url()), Command::new("/bin/sh"));
    shell.env_clear().args(["-c", &format!(r#"ulimit -n {OPEN_FILES} && exec "$@""#), "sh"]);
    shell.arg(serve.get_program()).args(serve.get_args()).arg("--config").arg(config.path());
    let weir = Replica::spawn(&mut shell).await;
    let notice = serde_json::from_str(&weir.process.line_with("max_held is lowered").await).unwrap();
    (weir, notice)
}

/// Everything here needs a new connection: to the replica, to Redis and to the receiver.
async fn assert_serves_a_newcomer(replica: &Replica, redis: &Redis, hook: &Hook) {
    for server in redis.servers() {
        server.run::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    }
    let weir = Client::new(&replica.address).tenant("newcomer");
    weir.until_ready().await;
    let violation = json!({"rule": "r", "name": "n", "actions": [{"type": "page"}], "request_id": "r"});
    let reply = weir.until_answered("actions/dispatch", violation).await;
    hook.received(1).await;
    let ids = with(&reply["results"][0], json!({"execution_id": reply["execution_id"]}));
    weir.until_status(&ids, "succeeded").await;
    assert!(!replica.process.stderr().contains("Too many open files"));
}

#[tokio::test]
async fn waits_past_the_limit_on_open_files_get_503_and_one_tenant_leaves_room() {
    let (redis, hook) = (Redis::start().await, Hook::start().await);
    let (weir, notice) = confined(&redis, &hook, "").await;
    let (most, share) =
        (number(&notice["max_held"]) as usize, number(&notice["max_held_per_tenant"]) as usize);
    assert!(most > OPEN_FILES / 4 && share == most - most / 4, "{notice}");

    let (mut waits, mut held) = (JoinSet::new(), 0);
    for tenant in ["a", "b", "c"] {
        let (client, room) = (Client::new(&weir.address).tenant(tenant), share.min(most - held));
        client.call("dedup/claim", claim("k", 600)).await;
        let wait = || Reply::to(client.post("dedup/wait").json(&key("k")));
        for _ in 0..room {
            waits.spawn(wait());
        }
        held += room;
        weir.until_holding(held as u32).await;
        let refusal = wait().await.problem(503, "unavailable");
        assert!(text(&refusal["detail"]).contains("max_held"), "{refusal}");
    }
    assert_eq!(weir.metric("weir_held_requests").await as usize, most);
    assert_serves_a_newcomer(&weir, &redis, &hook).await;
}

#[tokio::test]
async fn idle_and_slow_connections_make_room_and_held_ones_stay() {
    for sent in
        ["", "GET /heal", "POST /v1/dedup/claim HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{"]
    {
        let (redis, hook) = (Redis::start().await, Hook::start().await);
        let (weir, notice) = confined(&redis, &hook, "max_held_per_tenant = 3\nheartbeat = 0.1").await;
        assert_has(&notice, json!({"max_held_per_tenant": 3}));
        weir.call("dedup/claim", claim("k", 600)).await;
        let waiter = weir.hold("dedup/wait", key("k")).await;

        let mut crowd = Vec::new();
        for _ in 0..OPEN_FILES + 50 {
            let mut stream = TcpStream::connect(&weir.address).await.unwrap();
            stream.write_all(sent.as_bytes()).await.unwrap();
            crowd.push(stream);
        }
        assert_serves_a_newcomer(&weir, &redis, &hook).await;
        let is_open = |stream: &&TcpStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        assert!(crowd.iter().filter(is_open).count() > OPEN_FILES / 4, "the newcomer waited for timeouts");
        Client::new(&weir.address).until_answered("dedup/set-metadata", metadata("k", "kept")).await;
        assert_has(&waiter.await.unwrap(), json!({"metadata": "kept"}));
    }
}
