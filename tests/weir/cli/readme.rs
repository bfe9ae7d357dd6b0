//! The README's `sh` blocks, as a newcomer would paste them.

use std::{env, path::Path};

use super::*;

#[tokio::test]
async fn the_shell_examples_do_what_the_readme_says() {
    let data = tempfile::tempdir().unwrap();
    let mut serve = weir_command(&["serve", "--listen", "127.0.0.1:0", "--data-dir"]);
    let weir = Replica::spawn(serve.arg(data.path())).await;
    let started: Value = serde_json::from_str(&weir.process.line_with("redis_cli").await).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap().display();
    let paste = async |example: &str| {
        let line = example
            .replace("localhost:7420", &weir.address)
            .replace("redis-cli -p 7421", text(&started["redis_cli"]));
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).env_clear().env("WEIR_URL", format!("http://{}", weir.address));
        ended(Process::spawn(shell.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap())))).await
    };

    let blocks = include_str!("../../../README.md").split("```").filter_map(|part| part.strip_prefix("sh\n"));
    let examples = blocks.flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let [claim, acquire, quota, entry, limiter, once, pace] = Vec::from_iter(examples)[..] else {
        panic!("the README's examples have changed; check each of them here");
    };
    let original = paste(claim).await.json();
    assert_has(&original, json!({"duplicate": false}));
    assert_has(&paste(claim).await.json(), json!({"duplicate": true}));
    assert_has(&paste(acquire).await.json(), json!({"admitted": true}));
    assert_has(&paste(quota).await.json(), json!({"dedup": {"used": 1}, "ratelimit": {"used": 1}}));
    assert!(paste(entry).await.output().contains(text(&original["originating_execution_id"])));
    assert!(paste(limiter).await.output().contains("limit\n10\n"));
    paste(once).await.printed(0, "sent\n");
    paste(once).await.printed(0, "").said("duplicate");
    paste(pace).await.printed(0, "my turn\n");
}
