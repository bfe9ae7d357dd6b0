//! Shows a person at a terminal that a long wait is still going.

use std::{
    io::{IsTerminal, stderr},
    pin::pin,
    time::{Duration, Instant},
};

use tokio::time::timeout;

const CLEAR_LINE: &str = "\r\x1b[K";

/// Counts down from `left` if that is known, and otherwise up.
pub async fn during<T>(wait: impl Future<Output = T>, qualifier: &str, left: Option<Duration>) -> T {
    let (mut wait, began) = (pin!(wait), Instant::now());
    if !stderr().is_terminal() {
        return wait.await;
    }
    let mut erase = "";
    loop {
        if let Ok(outcome) = timeout(Duration::from_secs(1), &mut wait).await {
            eprint!("{erase}");
            return outcome;
        }
        erase = CLEAR_LINE;
        match left.and_then(|left| left.checked_sub(began.elapsed())) {
            Some(left) => eprint!("{CLEAR_LINE}waiting, {qualifier} {} left", clock(left.as_secs() + 1)),
            None => eprint!("{CLEAR_LINE}waiting, {} so far", clock(began.elapsed().as_secs())),
        }
    }
}

fn clock(seconds: u64) -> String {
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
