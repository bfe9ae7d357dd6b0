//! One reader for each key that is waited on, shared by all of its waiters on this replica.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::entry::Snapshot;
use crate::{model::Tenant, store::Store};

const RETRY: Duration = Duration::from_millis(250);
/// Redis keeps a key through the millisecond of its expiry.
const PAST_EXPIRY: Duration = Duration::from_millis(2);

#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<HashMap<String, Arc<Watcher>>>>);

#[derive(Default)]
struct Watcher {
    /// With the time at which its read began.
    latest: watch::Sender<Option<(Instant, Snapshot)>>,
    joined: Notify,
}

/// The snapshots of a key that were read after joining. An older one may show an earlier claim.
pub struct Snapshots {
    since: Instant,
    latest: watch::Receiver<Option<(Instant, Snapshot)>>,
}

impl Snapshots {
    pub async fn next(&mut self) -> Snapshot {
        while self.latest.changed().await.is_ok() {
            if let Some((_, snapshot)) =
                self.latest.borrow_and_update().as_ref().filter(|(at, _)| *at >= self.since)
            {
                return snapshot.clone();
            }
        }
        pending().await
    }
}

impl Watchers {
    pub fn join(&self, store: &Store, tenant: &Tenant, key: &str) -> Snapshots {
        let since = Instant::now();
        let mut watchers = self.0.lock();
        if let Some(watcher) = watchers.get(key) {
            let latest = watcher.latest.subscribe();
            watcher.joined.notify_one();
            return Snapshots { since, latest };
        }
        let watcher = Arc::new(Watcher::default());
        let latest = watcher.latest.subscribe();
        watchers.insert(key.to_owned(), watcher.clone());
        tokio::spawn(self.clone().serve(watcher, store.clone(), tenant.clone(), key.to_owned()));
        Snapshots { since, latest }
    }

    async fn serve(self, watcher: Arc<Watcher>, store: Store, tenant: Tenant, key: String) {
        let deserted = async {
            loop {
                watcher.latest.closed().await;
                let mut watchers = self.0.lock();
                if watcher.latest.is_closed() {
                    return drop(watchers.remove(&key));
                }
            }
        };
        tokio::select! {
            () = deserted => {}
            () = watcher.keep_reading(&store, &tenant, &key) => {}
        }
    }
}

impl Watcher {
    async fn keep_reading(&self, store: &Store, tenant: &Tenant, key: &str) {
        let mut bell = store.watch(tenant, key);
        loop {
            let began = Instant::now();
            // Redis's `expired` event can come late, so the expiry is timed here.
            let mut next_read = RETRY;
            if let Ok(snapshot) = Snapshot::read(store, tenant, key).await {
                let expiry = snapshot.entry.as_ref().and_then(|entry| entry.expires_at());
                next_read = expiry.map_or(Duration::MAX, |at| (at - snapshot.now).duration() + PAST_EXPIRY);
                self.latest.send_replace(Some((began, snapshot)));
            }
            tokio::select! {
                () = bell.rung() => {}
                () = self.joined.notified() => {}
                () = sleep(next_read) => {}
            }
        }
    }
}
