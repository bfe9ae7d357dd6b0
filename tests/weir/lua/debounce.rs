//! Bursts on an injected clock.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

struct Bursts {
    redis: Connection,
    sha: String,
    _server: RedisServer,
}

impl Bursts {
    fn start() -> Self {
        let (server, mut redis) = start_redis();
        Self { sha: load(&mut redis, "debounce/join"), redis, _server: server }
    }

    /// The request and its item are both `number`, unless `changes` says otherwise.
    fn join_on(&mut self, key: &str, now: i64, number: u32, changes: Value) -> Value {
        let usual = json!({
            "request": format!("{number:x}"), "item": number.to_string(), "quota": 100,
            "quiet_us": 30 * SECOND, "max_delay_us": 5 * MINUTE, "max_items": 1000,
        });
        let own = ["", ":items", ":requests", ":firings", ":fired-items"]
            .map(|suffix| format!("weir:{{t}}:debounce:cid:{key}{suffix}"));
        let shared = ["quota", "by_expiry", "by_name", "debounce_bytes"];
        let keys: Vec<_> = shared.into_iter().chain(own.iter().map(String::as_str)).collect();
        let list = json!([shared.len(), own.len(), crate::support::with(&usual, changes)]);
        evaluate(&mut self.redis, &self.sha, &keys, &list, now).remove(0)
    }

    fn join(&mut self, now: i64, number: u32) -> Value {
        self.join_on("k", now, number, json!({}))
    }
}

fn items(reply: &Value) -> Option<Vec<u32>> {
    reply["firing"]["items"].as_str().map(|list| serde_json::from_str(list).unwrap())
}

#[test]
fn a_steady_stream_fires_at_max_delay() {
    let mut bursts = Bursts::start();
    for number in 0..15 {
        let now = i64::from(number) * 20 * SECOND;
        assert_eq!(bursts.join(now, number)["due_in_us"], (30 * SECOND).min(5 * MINUTE - now));
    }
    assert_eq!(bursts.join(5 * MINUTE - 1, 14)["due_in_us"], 1);
    assert_eq!(items(&bursts.join(5 * MINUTE, 14)), Some((0..15).collect()));
}

#[test]
fn an_uncollected_burst_goes_to_the_next_caller() {
    let mut bursts = Bursts::start();
    bursts.join(0, 1);
    assert_eq!(items(&bursts.join(23 * HOUR, 2)), Some(vec![1, 2]));
    assert_eq!(bursts.join(23 * HOUR, 1), json!({"replayed": true}));
}

#[test]
fn a_caller_that_finds_the_burst_full_fires_it_and_opens_the_next() {
    let mut bursts = Bursts::start();
    bursts.join(0, 1);
    bursts.join(0, 2);
    for _ in 0..2 {
        assert_eq!(items(&bursts.join_on("k", 0, 3, json!({"max_items": 2}))), Some(vec![1, 2]));
    }
    assert_eq!(items(&bursts.join(HOUR, 4)), Some(vec![3, 4]));
}

#[test]
fn a_request_is_remembered_for_five_minutes_after_its_burst() {
    let mut bursts = Bursts::start();
    bursts.join(0, 1);
    assert_eq!(items(&bursts.join(HOUR, 1)), Some(vec![1]));
    assert_eq!(items(&bursts.join(HOUR + 5 * MINUTE, 1)), Some(vec![1]));
    assert_eq!(bursts.join(HOUR + 5 * MINUTE + MS, 1)["replayed"], false);
    assert_eq!(bursts.redis.exists("weir:{t}:debounce:cid:k:fired-items"), Ok(false));
}

#[test]
fn a_firing_holds_at_most_1_mib_and_a_tenant_64() {
    let mut bursts = Bursts::start();
    let large = json!({"item": format!("{:?}", "x".repeat(4094))});
    assert!((0..255).all(|number| bursts.join_on("k", 0, number, large.clone())["firing"].is_null()));
    assert_eq!(bursts.join_on("k", 0, 255, large.clone())["firing"]["count"], 256);

    // The script takes an item of any size, which fills the tenant in few calls.
    let huge = json!({"item": "1".repeat(1 << 20)});
    let taken = (0..70).filter(|&n| bursts.join_on("big", 0, n, huge.clone())["refused"].is_null()).count();
    assert_eq!(taken, 62);
    assert_eq!(bursts.join_on("big", 7 * MINUTE, 99, huge)["firing"]["count"], 1);
}

#[test]
fn no_item_is_dropped_or_fired_twice_under_repeats_and_vanished_callers() {
    let mut bursts = Bursts::start();
    for seed in 0..20 {
        let (mut random, key, mut now) = (StdRng::seed_from_u64(seed), format!("k{seed}"), 0);
        // For each request: when it joined, and what it fired.
        let mut callers = BTreeMap::<u32, (i64, Option<Vec<u32>>)>::new();
        let mut fired = Vec::new();
        for step in 0..=300 {
            now += [0, MS, SECOND, 40 * SECOND, HOUR]
                [random.random_range(0..5usize).min(random.random_range(0..5))];
            let fresh = callers.len() as u32;
            let earlier = fresh.saturating_sub(random.random_range(1..4));
            let may_repeat = callers.get(&earlier).is_some_and(|(joined, _)| now - joined < 5 * MINUTE);
            let number = if may_repeat && random.random_bool(0.5) && step < 300 { earlier } else { fresh };
            // The last step collects whatever is left.
            let changes = match step {
                300 => json!({"item": null, "max_delay_us": 0}),
                _ => {
                    json!({"max_items": random.random_range(1..12), "quiet_us": random.random_range(100 * MS..MINUTE)})
                }
            };
            let reply = bursts.join_on(&key, now, number, changes);
            assert_eq!(reply["replayed"], number != fresh, "seed {seed}: {reply}");
            let (_, firing) = callers.entry(number).or_insert((now, None));
            match firing {
                Some(_) => assert_eq!(items(&reply), *firing, "seed {seed}"),
                None => {
                    *firing = items(&reply);
                    fired.extend(firing.iter().flatten().copied());
                }
            }
        }
        assert_eq!(fired, (0..callers.len() as u32 - 1).collect::<Vec<_>>(), "seed {seed}");
    }
}
