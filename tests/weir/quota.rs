//! Quotas, and cleaning up after definitions and tenants.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::input::*;
use crate::support::*;

async fn used(weir: &Client, family: &str) -> Value {
    weir.call("quota/view", json!({})).await[family]["used"].clone()
}

fn of(definition: &str, input: &Value) -> Value {
    with(input, json!({"scope": "definition", "definition_id": definition}))
}

#[tokio::test]
async fn a_full_quota_refuses_only_new_entries_and_frees_itself_with_no_replica_up() {
    let mut weir = Service::with_config("[quota]\ndedup = 10").await;
    weir.call_all("dedup/claim", (0..10).map(|n| claim(&format!("k{n}"), 2))).await;
    let refusal =
        weir.try_call("dedup/claim", of("wf", &claim("more", 2))).await.problem(429, "quota_exceeded");
    assert!(text(&refusal["detail"]).contains("10"), "{refusal}");
    assert_has(&weir.call("dedup/claim", claim("k0", 2)).await, json!({"duplicate": true}));
    assert_has(&weir.call("dedup/set-metadata", metadata("k0", "x")).await, json!({"updated": true}));
    weir.tenant("neighbour").call("dedup/claim", claim("more", 2)).await;

    weir.replica.process.stop(Signal::SIGKILL).await;
    eventually("all expire", async || weir.redis.keys(&entry_key("*")).await.is_empty()).await;
    let weir = Replica::start(&weir.redis.url(), "[quota]\ndedup = 10").await;
    let quota = weir.call("quota/view", json!({})).await;
    assert_has(
        &quota,
        json!({"dedup": {"limit": 10, "used": 0, "remaining": 10}, "ratelimit": {"limit": 10_000}}),
    );
    weir.call_all("dedup/claim", (0..10).map(|n| claim(&format!("new{n}"), 2))).await;
}

#[tokio::test]
async fn racing_calls_never_overshoot_the_limiter_quota() {
    let weir = Service::with_config("[quota]\nratelimit = 5").await;
    let acquire = |n| weir.try_call("ratelimit/acquire", rate(&format!("k{n}"), "bursty", 9, "1h"));
    let replies = futures_util::future::join_all((0..40).map(acquire)).await;
    let (created, refused): (Vec<_>, Vec<_>) = (0..40).partition(|n| replies[*n].status == 200);
    assert_eq!(created.len(), 5);
    for n in &refused {
        replies[*n].problem(429, "quota_exceeded");
    }

    assert_has(&acquire(created[0]).await.json(), json!({"admitted": true}));
    weir.call("ratelimit/delete", key(&format!("k{}", created[0]))).await;
    assert_has(&acquire(refused[0]).await.json(), json!({"admitted": true}));
}

#[tokio::test]
async fn a_tenants_quota_can_be_set_even_below_what_it_holds() {
    let weir = Service::start().await;
    weir.call_all("dedup/claim", [claim("a", 60), claim("b", 60)]).await;
    let quota = weir.call("quota/set", json!({"dedup": "1"})).await;
    assert_has(
        &quota,
        json!({"dedup": {"limit": 1, "used": 2, "remaining": 0}, "ratelimit": {"limit": 10_000}}),
    );
    weir.second_replica().await.try_call("dedup/claim", claim("c", 60)).await.problem(429, "quota_exceeded");
    assert_has(
        &weir.tenant("other").call("quota/view", json!({})).await,
        json!({"dedup": {"limit": 10_000}}),
    );

    weir.call("quota/set", json!({"dedup": 3})).await;
    weir.call("dedup/claim", claim("c", 60)).await;
}

#[tokio::test]
async fn an_entry_removed_by_hand_is_not_counted_twice_and_a_list_gives_it_back() {
    let weir = Service::with_config("[quota]\ndedup = 2").await;
    weir.call_all("dedup/claim", [claim("a", 0), claim("b", 60)]).await;
    weir.redis.on_key::<()>("DEL", &entry_key("a"), &[&entry_key("b")]).await;

    assert_has(&weir.call("dedup/claim", claim("a", 0)).await, json!({"duplicate": false}));
    let list = weir.call("dedup/list", json!({"scope": "cid"})).await;
    assert_has(&list, json!({"entries": [{"key": "a"}], "quota": {"used": 1}}));
    assert_eq!(used(&weir, "dedup").await, 1);
}

#[tokio::test]
async fn deleting_a_definition_removes_all_that_it_holds_and_nothing_else() {
    let weir = Service::start().await;
    let limit = rate("k", "smooth", 1, "1h");
    // More than one script call can take, beside definitions whose ids begin the same way.
    weir.call_all("dedup/claim", (0..1200).map(|n| of("wf", &claim(&format!("k{n}"), 600)))).await;
    weir.call_all("dedup/claim", [claim("k", 600), of("wf.2", &claim("k", 0)), of("wf2", &claim("k", 0))])
        .await;
    weir.call_all("ratelimit/acquire", [of("wf", &limit), of("limits-only", &limit), limit]).await;
    weir.tenant("other").call("dedup/claim", of("wf", &claim("k", 600))).await;
    let entries = weir.call("dedup/list", json!({"definition_id": "wf"})).await;
    assert_eq!((entries["entries"].as_array().unwrap().len(), entries.get("next_cursor")), (1200, None));

    let first = weir.call("definitions/list", json!({"page_size": 2})).await;
    assert_eq!(column(&first["definitions"], "definition_id"), json!(["limits-only", "wf"]), "{first}");
    let last = weir.call("definitions/list", json!({"page_size": 2, "cursor": first["next_cursor"]})).await;
    assert_eq!(column(&last["definitions"], "definition_id"), json!(["wf.2", "wf2"]));
    assert_eq!(last.get("next_cursor"), None);

    let deleted = weir.call("definitions/delete", json!({"definition_id": "wf"})).await;
    assert_has(&deleted, json!({"entries_deleted": 1200, "limiters_deleted": 1}));
    assert_eq!(weir.redis.keys("weir:{default}:*:def:wf:*").await, [""; 0]);
    assert_has(
        &weir.call("quota/view", json!({})).await,
        json!({"dedup": {"used": 3}, "ratelimit": {"used": 2}}),
    );
    let left = weir.call("definitions/list", json!({})).await;
    assert_eq!(column(&left["definitions"], "definition_id"), json!(["limits-only", "wf.2", "wf2"]));
    assert_eq!(used(&weir.tenant("other"), "dedup").await, 1);
}

#[tokio::test]
async fn a_tenant_that_goes_quiet_leaves_nothing_behind() {
    let weir = Service::start().await;
    let retriable = weir.header("idempotency-key", "r");
    retriable
        .call_all("dedup/claim", [claim("k", 60), claim("forever", 0), of("wf", &claim("k", 600))])
        .await;
    retriable.call("dedup/set-metadata", metadata("k", "x")).await;
    retriable.call("ratelimit/acquire", rate("k", "smooth", 1, "1s")).await;
    retriable.call("dedup/delete", key("forever")).await;

    let keys = weir.redis.keys("weir:{default}*").await;
    assert!(keys.len() > 3, "{keys:?}");
    for key in keys {
        let ttl: i64 = weir.redis.on_key("TTL", &key, &[]).await;
        assert!(ttl > 0, "{key} would stay for ever");
    }
}

/// Plays random calls against a model of what is alive. A round ends by letting its brief claims
/// expire; until then they may or may not have, so the model gives bounds.
async fn play(weir: &Client, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut lasting, mut brief) = (BTreeSet::new(), BTreeSet::new());
    for _round in 0..3 {
        for _step in 0..40 {
            let definition = ["a", "b", "c"][random.random_range(0..3)];
            let name = format!("k{}", random.random_range(0..6));
            let entry = (definition, name.clone());
            match random.random_range(0..20) {
                0 => {
                    weir.call("definitions/delete", json!({"definition_id": definition})).await;
                    lasting.retain(|(owner, _)| *owner != definition);
                    brief.retain(|(owner, _)| *owner != definition);
                }
                1..=5 => {
                    weir.call("dedup/delete", of(definition, &key(&name))).await;
                    lasting.remove(&entry);
                    brief.remove(&entry);
                }
                _ => {
                    let period = [0, 1, 1, 600][random.random_range(0..4)];
                    let reply = weir.call("dedup/claim", of(definition, &claim(&name, period))).await;
                    if reply["duplicate"] == false {
                        brief.remove(&entry);
                        let is_new = if period == 1 { &mut brief } else { &mut lasting }.insert(entry);
                        assert!(is_new, "seed {seed}: a second original");
                    }
                }
            }
            let used = number(&used(weir, "dedup").await) as usize;
            assert!((lasting.len()..=lasting.len() + brief.len()).contains(&used), "seed {seed}: {used}");
        }
        sleep(1.01).await;
        brief.clear();
        assert_eq!(used(weir, "dedup").await, lasting.len(), "seed {seed}");
        let holders: BTreeSet<_> = lasting.iter().map(|(definition, _)| definition).collect();
        let listed = weir.call("definitions/list", json!({})).await;
        assert_eq!(column(&listed["definitions"], "definition_id"), json!(holders), "seed {seed}");
    }
}

#[tokio::test]
async fn after_any_mix_of_claims_deletes_and_expiries_the_quota_equals_what_is_alive() {
    let weir = Service::start().await;
    let game = async |seed| {
        let tenant = weir.tenant(&format!("t{seed}"));
        play(&tenant, seed).await;
        let alive = weir.redis.keys(&format!("weir:{{t{seed}}}:dedup:def:*")).await;
        assert_eq!(used(&tenant, "dedup").await, alive.len(), "seed {seed}");
    };
    futures_util::future::join_all((0..8).map(game)).await;
}
