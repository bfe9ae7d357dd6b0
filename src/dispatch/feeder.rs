//! Finds work for the workers: one feeder for each tenant that has activities ready.
//!
//! A feeder picks no more of an action while some of it still waits here for a worker. So an action that
//! hangs stays in Redis, and the tenant's other actions are picked from behind it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, interval},
};

use super::{attempt, workers::Workers};
use crate::{
    background::supervise,
    execution,
    model::Tenant,
    service::Service,
    store::{Script, keys, script},
    tally::Tally,
};

static PICK: Script = script!("dispatch/pick", Chore).at_most(4);

const MOST_PICKED: usize = 8;
const HAND_OUT_BEAT: Duration = Duration::from_millis(250);
/// Bookmarks rely on Redis's clock not going back, so they are thrown away now and then.
const BOOKMARKS_LAST: Duration = Duration::from_secs(30);

/// Sweeps and feeds the workers, for ever. No try starts once the service drains.
pub async fn work(service: Arc<Service>) {
    let _sweeps = execution::start_sweeping(&service);
    let total = service.settings().config.dispatch.workers.get() as usize;
    let workers = Workers::new(total);
    let _feeders =
        (total > 0).then(|| supervise("feeders", move || start_feeders(service.clone(), workers.clone())));
    std::future::pending().await
}

async fn start_feeders(service: Arc<Service>, workers: Workers) {
    let (mut announced, mut beats) = (service.store.listen_for_work(), interval(HAND_OUT_BEAT));
    let (mut nudges, mut feeders) = (HashMap::<Tenant, Arc<Notify>>::new(), FuturesUnordered::new());
    loop {
        let tenant = tokio::select! {
            () = service.draining.cancelled() => return,
            _ = beats.tick() => {
                workers.hand_out();
                continue;
            }
            Some(tenant) = feeders.next() => match nudges.remove(&tenant) {
                // Work was announced just as its feeder ended.
                Some(nudge) if nudge.notified().now_or_never().is_some() => tenant,
                _ => continue,
            },
            // An announcement that is lost is made again by the sweep.
            Ok(tenant) = announced.recv() => tenant,
        };
        if let Some(nudge) = nudges.get(&tenant) {
            nudge.notify_one();
            continue;
        }
        let nudge = nudges.entry(tenant.clone()).or_default().clone();
        let (service, workers, fed) = (service.clone(), workers.clone(), tenant.clone());
        let feeder =
            supervise("feeder", move || feed(service.clone(), workers.clone(), fed.clone(), nudge.clone()));
        feeders.push(feeder.map(|_| tenant));
    }
}

#[derive(Deserialize)]
struct Pick {
    picked: Vec<String>,
    more: bool,
    reached: i64,
    skipped: Vec<(String, i64)>,
}

/// Ends when nothing is ready, and all that it picked has started.
async fn feed(service: Arc<Service>, workers: Workers, tenant: Tenant, nudge: Arc<Notify>) {
    let (mut waiting, mut starts, mut bookmarks) =
        (Tally::<String>::default(), FuturesUnordered::new(), Bookmarks::new());
    loop {
        let skip: Vec<_> = waiting.keys().cloned().collect();
        let most = workers.free().clamp(1, MOST_PICKED);
        let arguments = json!({"most": most, "skip": skip, "from": bookmarks.start(&skip)});
        let pick =
            service.store.call::<Pick>(&PICK, &tenant, vec![keys::ready(&tenant)], arguments).await.ok();
        for member in pick.iter().flat_map(|pick| &pick.picked) {
            let action = member.split('\t').next().unwrap_or_default().to_owned();
            let (on_start, started) = oneshot::channel();
            service.tasks.spawn(attempt::make(
                service.clone(),
                workers.clone(),
                tenant.clone(),
                member.clone(),
                on_start,
            ));
            waiting.add(action.clone());
            starts.push(started.map(|_| action));
        }
        let more = pick.as_ref().is_some_and(|pick| pick.more);
        bookmarks.advance(&skip, pick);
        if !more && starts.is_empty() {
            return;
        }
        // Waits for a reason to pick again: an action that no longer has to be skipped, or new work.
        loop {
            tokio::select! {
                biased;
                Some(action) = starts.next() => {
                    waiting.subtract(&action);
                    if waiting.of(&action) > 0 {
                        continue;
                    }
                }
                () = std::future::ready(()), if more => {}
                () = nudge.notified() => {}
            }
            break;
        }
    }
}

/// How far the tenant's ready set has been searched, so that a skipped backlog is not read again for each pick.
/// The set is in order of time, and whatever joins it has a time from now on.
struct Bookmarks {
    /// Before this score there are only activities of the actions in `skipped`.
    searched: i64,
    /// For each of those actions, a score before which it has none.
    skipped: HashMap<String, i64>,
    made: Instant,
}

impl Bookmarks {
    fn new() -> Self {
        Self { searched: 0, skipped: HashMap::new(), made: Instant::now() }
    }

    fn start(&mut self, skip: &[String]) -> i64 {
        if self.made.elapsed() > BOOKMARKS_LAST {
            *self = Self::new();
        }
        let wanted = self.skipped.iter().filter(|(action, _)| !skip.contains(action));
        let first = wanted.map(|(_, score)| *score).fold(self.searched, i64::min);
        if skip.is_empty() { 0 } else { first }
    }

    fn advance(&mut self, skip: &[String], pick: Option<Pick>) {
        let Some(Pick { reached, skipped, .. }) = pick else { return };
        self.searched = self.searched.max(reached);
        for (_, score) in self.skipped.iter_mut().filter(|(action, _)| !skip.contains(action)) {
            *score = reached.max(*score);
        }
        for (action, score) in skipped {
            self.skipped.entry(action).or_insert(score);
        }
    }
}
