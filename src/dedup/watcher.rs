//! One reader for each key that is waited on, shared by all of its waiters on this replica.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::entry::Snapshot;
use crate::{model::Tenant, store::Store};

const RETRY: Duration = Duration::from_millis(250);
/// Redis keeps a key through the millisecond of its expiry.
const PAST_EXPIRY: Duration = Duration::from_millis(2);

/// A snapshot, and the time at which its read began.
type Reading = Option<(Instant, Snapshot)>;

pub struct Watcher {
    latest: watch::Sender<Reading>,
    joined: Arc<Notify>,
    _reader: AbortOnDropHandle<()>,
}

/// The snapshots of a key that were read after joining. An older one may show an earlier claim.
pub struct Snapshots {
    since: Instant,
    latest: watch::Receiver<Reading>,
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

impl Watcher {
    pub fn start(store: &Store, tenant: &Tenant, key: &str) -> Self {
        let (latest, joined) = (watch::Sender::default(), Arc::new(Notify::new()));
        let reader =
            keep_reading(store.clone(), tenant.clone(), key.to_owned(), latest.clone(), joined.clone());
        Self { latest, joined, _reader: AbortOnDropHandle::new(tokio::spawn(reader)) }
    }

    pub fn snapshots(&self) -> Snapshots {
        let snapshots = Snapshots { since: Instant::now(), latest: self.latest.subscribe() };
        self.joined.notify_one();
        snapshots
    }
}

async fn keep_reading(
    store: Store,
    tenant: Tenant,
    key: String,
    latest: watch::Sender<Reading>,
    joined: Arc<Notify>,
) {
    let mut bell = store.watch(&tenant, &key);
    loop {
        let began = Instant::now();
        // Redis's `expired` event can come late, so the expiry is timed here.
        let mut next_read = RETRY;
        if let Ok(snapshot) = Snapshot::read(&store, &tenant, &key).await {
            let expiry = snapshot.entry.as_ref().and_then(|entry| entry.expires_at());
            next_read = expiry.map_or(Duration::MAX, |at| (at - snapshot.now).duration() + PAST_EXPIRY);
            latest.send_replace(Some((began, snapshot)));
        }
        tokio::select! {
            () = bell.rung() => {}
            () = joined.notified() => {}
            () = sleep(next_read) => {}
        }
    }
}
