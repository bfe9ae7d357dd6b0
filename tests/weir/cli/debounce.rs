//! `weir debounce`, with a command and with an operation.

use super::*;

const LONG_NUMBER: &str = "123456789012345678901234567890.10";

/// Joins a burst that only its third item ends.
fn join(weir: &Client, item: &str, program: &str) -> Process {
    let line = "debounce --key k --quiet 1h --max-items 3 --item";
    Process::spawn(&mut command(&weir.address, line, &[item, "--", program]))
}

/// What the third caller makes of a burst, once the first two have exited 0 without running anything.
async fn last_of_three(program: &str) -> Ended {
    let weir = Service::start().await;
    let first = join(&weir, "{\r\n\t\"text\":\"a\\nb\"\r\n}", program);
    weir.until_holding(1).await;
    let second = join(&weir, LONG_NUMBER, program);
    assert_eq!(ended(first).await.printed(0, "").stderr, "");
    let third = join(&weir, "1e999", program);
    ended(second).await.printed(0, "");
    ended(third).await
}

fn three_lines() -> String {
    format!("{{\"text\":\"a\\nb\"}}\n{LONG_NUMBER}\n1e999\n")
}

#[tokio::test]
async fn the_last_caller_runs_with_each_item_on_a_line() {
    last_of_three("cat").await.printed(0, &three_lines());
}

#[tokio::test]
async fn items_are_printed_if_the_command_cannot_run() {
    last_of_three("./no-such-program").await.printed(127, &three_lines()).said("standard output");
}

#[tokio::test]
async fn a_burst_without_items_gives_empty_input_and_the_commands_status() {
    let weir = Service::start().await;
    ended(guard(&weir, "debounce --key k --quiet 100ms", "cat; exit 7")).await.printed(7, "");
}

#[tokio::test]
async fn a_key_or_a_command_may_be_named_like_an_operation() {
    let weir = Service::start().await;
    let mut named = command(&weir.address, "debounce --key list --quiet 100ms -- view", &[]);
    ended(Process::spawn(named.env("PATH", "/nowhere"))).await.printed(127, "").said("cannot run view");
    run(&weir, "debounce -- view", &[]).await.printed(2, "").said("--quiet");
    run(&weir, "debounce --key k --quiet 1s view", &[]).await.printed(2, "");
    let view = run(&weir, "debounce view --scope cid --key k --json", &[]).await;
    assert_has(&view.json(), json!({"exists": false}));
}

#[tokio::test]
async fn the_join_operation_takes_any_json_and_prints_every_digit() {
    let weir = Service::start().await;
    let line = "debounce join --scope cid --key k --quiet 100ms --item";
    let json = run(&weir, line, &[LONG_NUMBER, "--json"]).await;
    assert!(json.output().contains(&format!("[{LONG_NUMBER}]")), "{json:?}");
    assert!(run(&weir, line, &[LONG_NUMBER]).await.rows().contains(&format!("items {LONG_NUMBER}")));
}

#[tokio::test]
async fn nothing_runs_on_bad_input_or_without_an_answer() {
    let weir = Service::start().await;
    for (flags, complaint) in [("--item oops", "--item is not JSON"), ("--max-delay 1s", "max_delay")] {
        let line = format!("debounce --key k --quiet 2s {flags}");
        ended(guard(&weir, &line, "echo ran")).await.printed(2, "").said(complaint);
    }
    ended(guard(&vacant(), "debounce --key k --quiet 1s --retry-for 0", "echo ran")).await.printed(69, "");
}
