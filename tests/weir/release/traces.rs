//! Each build takes the same tour on a Redis of its own. Ours must leave every trace that the release does.

use regex::Regex;

use super::builds::{Build, Facts, assert_kept, released_file};
use super::tour::{self, Traces};

/// Asserts that the tour reaches all that the released manual says is stored and measured, since
/// what it misses could be renamed unseen.
fn assert_tour_is_complete(released: &Traces) {
    let (quoted, placeholder) = (Regex::new("`([^`]+)`").unwrap(), Regex::new("…|<[a-z_]+>").unwrap());
    let assert_seen = |cell: &str, facts: &Facts| {
        for (_, [name]) in quoted.captures_iter(cell).map(|found| found.extract()) {
            let pattern = Regex::new(&placeholder.replace_all(&regex::escape(name), ".+")).unwrap();
            assert!(facts.iter().any(|fact| pattern.is_match(fact)), "the tour never sees {name}");
        }
    };
    let field = Regex::new("`[a-z_]+`").unwrap();
    for row in released_file("docs/redis-layout.md").lines() {
        // No other replica reads an acknowledgement or a probe.
        let is_shared = !row.contains(":ack`") && !row.contains(":probe:");
        if is_shared && (row.starts_with("| `…") || row.starts_with("| `weir:")) {
            assert_seen(row.split('|').nth(1).unwrap(), &released.stored);
            field.find_iter(row).for_each(|name| assert_seen(name.as_str(), &released.stored));
        }
    }
    let manual = released_file("docs/configuration.md");
    for row in manual.split_once("| Metric |").unwrap().1.lines().skip(2) {
        row.split('|').skip(1).take(2).for_each(|cell| assert_seen(cell, &released.measured));
    }
}

#[tokio::test]
#[ignore = "needs scripts/test --all"]
async fn the_same_calls_store_answer_and_measure_all_that_they_did() {
    let released = tour::take(Build::Released).await;
    assert_tour_is_complete(&released);
    let current = tour::take(Build::Current).await;
    assert_kept(&released.stored, &current.stored);
    assert_kept(&released.answered, &current.answered);
    assert_kept(&released.measured, &current.measured);
}
