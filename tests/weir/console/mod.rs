//! The console, in real Chromium. A browser is slow to start, so each test is a whole visit.

mod access;
mod browser;
mod entries;
mod oncall;
mod runs;

use self::browser::*;
use crate::support::input::*;
use crate::support::*;

const ONE_EMAIL_AN_HOUR: &str = "[throttle]\nretry_min = '10m'\nretry_max = '20m'\nlimits.email = '1/hour'\n";
const MARKUP: &str = r#"<img src=x onerror="document.title='ran'"><b>bold</b> &amp; </td>"#;
const INJECTED: &str = "//main//img | //main//b | //dialog//img | //dialog//b";
const ROWS: &str = "//tbody/tr";
const PANEL: &str = "//section[@aria-label='Activity']";

/// Makes the runs `sent`, `stuck` (throttled) and `broken` (failed, with markup in its error).
async fn three_runs(weir: &Client) {
    for (run, action) in [("sent", "email"), ("stuck", "email"), ("broken", "lookup")] {
        weir.call("activities/start", start(run, "a", action)).await;
    }
    weir.call("activities/finish", with(&ids("sent", "a"), json!({"status": "succeeded"}))).await;
    weir.call("activities/finish", with(&ids("broken", "a"), json!({"status": "failed", "error": MARKUP})))
        .await;
}

fn link(label: &str) -> String {
    format!("//a[.='{label}']")
}

/// A value in the activity's panel.
fn fact(name: &str) -> String {
    format!("{PANEL}//dt[.='{name}']/following-sibling::dd[1]")
}

/// Presses a page's button, and then the one that confirms it.
async fn confirm(browser: &Browser, label: &str) {
    browser.click(&format!("//main//button[.='{label}']")).await;
    browser.click(&format!("//dialog//button[.='{label}']")).await;
}
