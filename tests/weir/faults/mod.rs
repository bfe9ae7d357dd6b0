//! The fault test: runners call through HAProxy while replicas and Redis are broken under them, and a
//! checker then judges what they were told.
//!
//! `WEIR_FAULT_SEED` fixes the order and targets of the faults and each runner's choices, though not how
//! they interleave. Rounds of every fault go on until `WEIR_FAULT_SECONDS` have passed; by default there is one.

mod broken;
mod checker;
mod history;
mod inject;
mod restore;
mod stack;
mod workload;

use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::StdRng;

use self::inject::Fault;
use self::stack::{Deployment, Stack};
use self::workload::{SHORT_LIFE, Workload};
use crate::support::*;

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number"));
    std::env::var(name).map_or(default, parse)
}

async fn run(redis: Deployment) {
    let (seed, seconds) = (setting("WEIR_FAULT_SEED", 1), setting("WEIR_FAULT_SECONDS", 0));
    let mut rng = StdRng::seed_from_u64(seed);
    let mut stack = Stack::start(redis).await;
    let workload = Workload::new(&stack.proxy);
    let (runners, began, mut planned) = (workload.start(&mut rng), Instant::now(), Vec::new());
    while planned.is_empty() || began.elapsed().as_secs() < seconds {
        for fault in Fault::round(&stack.redis, &mut rng) {
            sleep(0.7).await;
            println!("seed {seed}, at {:.1?}: {fault:?}", began.elapsed());
            let injected = fault.inject(&mut stack, &mut rng).await;
            workload.history.lock().faults.push(injected);
            planned.push(fault);
        }
    }
    workload.stop.cancel();
    runners.join_all().await;
    println!("seed {seed}, at {:.1?}: the runners have stopped", began.elapsed());

    let contested_claims_expire = sleep(SHORT_LIFE as f64 + 0.1);
    tokio::join!(workload.claim_again(), workload.follow_up_actions(&stack.hook), contested_claims_expire);
    let quotas = stack.quotas().await;
    let history = history::History { quotas, ..workload.history.lock().clone() };
    println!("{history}");

    let breaches = checker::check(&history, &planned).0;
    for (promise, evidence) in &breaches {
        println!("{promise:?} was broken {} times:", evidence.len());
        evidence.iter().take(5).for_each(|each| println!("  {each}"));
    }
    assert!(breaches.is_empty(), "seed {seed} broke {:?}", breaches.keys());
}

#[tokio::test(flavor = "multi_thread")]
async fn promises_hold_under_sentinel() {
    run(Deployment::sentinel().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn promises_hold_in_a_cluster() {
    run(Deployment::cluster().await).await;
}
