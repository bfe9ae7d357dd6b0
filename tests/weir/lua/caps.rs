//! What happens when a tenant holds as many activities or audit events as it may.

use redis::Commands;

use super::ledger::Ledger;
use super::{DAY, SECOND};
use crate::support::json;

#[test]
fn the_longest_idle_executions_make_room_and_pending_ones_never_do() {
    for (total, cap) in [("activities", 200_000), ("bytes", 256 << 20)] {
        let mut ledger = Ledger::new(None);
        ledger.start(0, "pending");
        ledger.start(1, "newer");
        ledger.start_and_finish(2, "older");
        ledger.start_and_finish(3, "newer");
        let fill = |ledger: &mut Ledger| ledger.redis.hset::<_, _, _, ()>("totals", total, cap).unwrap();

        for (now, victim) in [(4, "older"), (5, "newer")] {
            fill(&mut ledger);
            assert_eq!(ledger.start(now, &now.to_string())["started"], true);
            assert_eq!(ledger.status(now, victim), None, "{total}");
        }
        fill(&mut ledger);
        assert_eq!(ledger.run(6, "execution/start", "more", json!({}))["refused"], "quota_exceeded");
        assert_eq!(ledger.dispatch(6, "more", &[json!({})]), "dropped");
        assert_eq!(ledger.status(6, "pending").unwrap(), "in_progress");
    }
}

#[test]
fn an_execution_gives_its_share_back_after_seven_days() {
    let mut ledger = Ledger::new(None);
    ledger.start_and_finish(0, "old");
    ledger.start_and_finish(7 * DAY - 1, "second");
    assert_eq!(ledger.redis.hget("totals", "activities"), Ok(2));
    ledger.start_and_finish(7 * DAY, "third");
    assert_eq!(ledger.redis.hget("totals", "activities"), Ok(2));
    assert_eq!(ledger.status(7 * DAY, "old"), None);
}

#[test]
fn a_dispatch_is_dropped_while_a_hundred_thousand_are_throttled() {
    let mut ledger = Ledger::new(None);
    let backlog: Vec<_> = (0..100_000).map(|n| (0, n)).collect();
    let () = ledger.redis.zadd_multiple("throttled", &backlog).unwrap();
    assert_eq!(ledger.dispatch(0, "run", &[json!({})]), "dropped");
    let () = ledger.redis.zrem("throttled", 0).unwrap();
    assert_eq!(ledger.dispatch(0, "run", &[json!({})]), "queued");
}

#[test]
fn runs_and_refusals_each_keep_their_last_ten_thousand() {
    let mut ledger = Ledger::new(None);
    let length = |ledger: &mut Ledger, stream| redis::cmd("XLEN").arg(stream).query(&mut ledger.redis);
    let mut earlier_runs = redis::pipe();
    for n in 1..=10_000 {
        earlier_runs.cmd("XADD").arg("runs").arg(n).arg(&["event", "{}"]);
    }
    earlier_runs.exec(&mut ledger.redis).unwrap();

    ledger.dispatch(0, "run", &[json!({})]);
    ledger.lease(0, "run", "lease");
    ledger.report(0, "run", "lease", "ok");
    for _ in 0..11 {
        assert_eq!(ledger.dispatch(SECOND, "again", &vec![json!({}); 1000]), "duplicate");
    }
    assert_eq!((length(&mut ledger, "runs"), length(&mut ledger, "refusals")), (Ok(10_000), Ok(10_000)));
    let mut newest = redis::cmd("XREVRANGE");
    newest.arg(&["runs", "+", "-", "COUNT", "1"]);
    let newest: Vec<(String, [String; 2])> = newest.query(&mut ledger.redis).unwrap();
    assert!(newest[0].1[1].contains(r#""result":"ok""#), "{newest:?}");
}
