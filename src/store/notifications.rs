//! Tells waiters that a key may have changed, within a second, whatever happens to notifications.
//!
//! While any key is watched, a probe key is changed three times a second. As long as the probe's events
//! arrive, so do the others, and nothing is polled. When they do not, every watched key is rung on
//! each beat, which makes its reader poll.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use redis::{Client, aio::PubSubSink};
use tokio::{
    sync::{Notify, watch},
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Script, fitness,
    fitness::NOTIFY_SETTING,
    keys,
    link::Link,
    run::Request,
    script,
    settings::{NodeSettings, StoreMetrics, TIMEOUT},
    signals::{self, Signals},
};
use crate::model::{Id, Tenant};

/// Two beats and a read must fit in a second.
const BEAT: Duration = Duration::from_millis(350);
const SAFETY_NET_BEATS: u32 = 170;
/// After this many silent beats the connection is replaced, and the flags are set again.
const RECONNECT_BEATS: u32 = 30;

const HEARD_HASH_EVENT: u8 = 1;
const HEARD_GENERIC_EVENT: u8 = 2;
const PROBE_SURVIVED: u8 = 4;
const ALL_WELL: u8 = HEARD_HASH_EVENT | HEARD_GENERIC_EVENT | PROBE_SURVIVED;

static PROBE: Script = script!("store/probe", Chore);

pub struct Notifications {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    link: Arc<Link>,
    home: Tenant,
    signals: Signals,
    channel_prefix: String,
    probe_key: String,
    bells: Mutex<Bells>,
    /// Raised when a key has come or gone.
    stale: Notify,
    reconnect: Notify,
    /// What came back from the last probe.
    evidence: AtomicU8,
}

#[derive(Default)]
struct Bells {
    by_channel: HashMap<String, watch::Sender<()>>,
    /// Channels whose subscription may differ from what is wanted.
    changed: HashSet<String>,
}

/// One key's bell. Dropping the last one ends the subscription.
pub struct Bell {
    shared: Arc<Shared>,
    channel: String,
    bell: watch::Receiver<()>,
}

impl Bell {
    /// Returns when the key should be read again. It also rings once the subscription stands,
    /// so nothing is missed between a read and the subscription.
    pub async fn rung(&mut self) {
        let _ = self.bell.changed().await;
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let mut bells = self.shared.bells.lock();
        // Swapped out under the lock, so that of two watches dropped at once one is the last.
        self.bell = watch::channel(()).1;
        if bells.by_channel.get(&self.channel).is_some_and(watch::Sender::is_closed) {
            bells.by_channel.remove(&self.channel);
            bells.changed.insert(std::mem::take(&mut self.channel));
            self.shared.stale.notify_one();
        }
    }
}

impl Notifications {
    pub fn start(client: Client, link: Arc<Link>, home: &Tenant, settings: &NodeSettings) -> Self {
        let NodeSettings { metrics, signals, .. } = settings.clone();
        let shared = Arc::new(Shared {
            link,
            home: home.clone(),
            signals,
            channel_prefix: format!("__keyspace@{}__:", client.get_connection_info().redis_settings().db()),
            probe_key: keys::probe(home, &Id::random().0),
            bells: Mutex::default(),
            stale: Notify::new(),
            reconnect: Notify::new(),
            evidence: AtomicU8::new(0),
        });
        let task = tokio::spawn({
            let shared = shared.clone();
            async move {
                tokio::join!(shared.stay_subscribed(client), shared.keep_probing(metrics));
            }
        });
        Self { shared, _task: AbortOnDropHandle::new(task) }
    }

    pub fn watch(&self, key: &str) -> Bell {
        let channel = format!("{}{key}", self.shared.channel_prefix);
        let mut bells = self.shared.bells.lock();
        let bell =
            bells.by_channel.entry(channel.clone()).or_insert_with(|| watch::Sender::new(())).subscribe();
        bells.changed.insert(channel.clone());
        self.shared.stale.notify_one();
        Bell { shared: self.shared.clone(), channel, bell }
    }
}

/// Counts a node among those that poll, for as long as it lives.
struct Polling(Gauge);

impl Polling {
    fn begin(nodes: &Gauge) -> Self {
        tracing::warn!("keyspace notifications do not arrive, so waiters poll; see notify-keyspace-events");
        nodes.inc();
        Self(nodes.clone())
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Shared {
    fn ring(&self, channel: &str) {
        if let Some(bell) = self.bells.lock().by_channel.get(channel) {
            bell.send_replace(());
        }
    }

    async fn stay_subscribed(&self, client: Client) {
        loop {
            tokio::select! {
                Err(error) = self.listen(&client) => tracing::debug!(%error, "not subscribed to notifications"),
                () = self.reconnect.notified() => {}
            }
            self.bells.lock().changed.clear();
            sleep(BEAT).await;
        }
    }

    async fn listen(&self, client: &Client) -> anyhow::Result<()> {
        let (mut sink, mut messages) = timeout(TIMEOUT, client.get_async_pubsub()).await??.split();
        if let Err(error) = self.add_flags().await {
            tracing::debug!(%error, "cannot set notify-keyspace-events");
        }
        let probe = format!("{}{}", self.channel_prefix, self.probe_key);
        timeout(TIMEOUT, sink.subscribe(&[&probe, signals::CHANNEL])).await??;

        let deliver = async {
            while let Some(message) = messages.next().await {
                match (message.get_channel_name() == probe, message.get_payload_bytes()) {
                    (true, b"hincrby") => _ = self.evidence.fetch_or(HEARD_HASH_EVENT, Ordering::Relaxed),
                    (true, b"expire") => _ = self.evidence.fetch_or(HEARD_GENERIC_EVENT, Ordering::Relaxed),
                    // Only the count of duplicates went up, which no waiter cares about.
                    (_, b"hincrby") => {}
                    (_, signal) if message.get_channel_name() == signals::CHANNEL => {
                        self.signals.deliver(&String::from_utf8_lossy(signal));
                    }
                    _ => self.ring(message.get_channel_name()),
                }
            }
        };
        tokio::select! {
            () = deliver => anyhow::bail!("the connection was closed"),
            outcome = self.follow_watches(&mut sink) => outcome,
        }
    }

    async fn add_flags(&self) -> anyhow::Result<()> {
        let (_, set): (String, String) =
            self.link.query(redis::cmd("CONFIG").arg("GET").arg(NOTIFY_SETTING)).await?;
        let added = fitness::missing_notify_flags(&set);
        if !added.is_empty() {
            self.link
                .query::<()>(redis::cmd("CONFIG").arg("SET").arg(NOTIFY_SETTING).arg(set + &added))
                .await?;
        }
        Ok(())
    }

    /// Keeps this connection's subscriptions equal to the watched keys.
    async fn follow_watches(&self, sink: &mut PubSubSink) -> anyhow::Result<()> {
        let mut wanted: Vec<String> = self.bells.lock().by_channel.keys().cloned().collect();
        let mut unwanted = Vec::new();
        loop {
            if !wanted.is_empty() {
                timeout(TIMEOUT, sink.subscribe(&wanted)).await??;
                // The reply confirms only the first channel. The ping's follows them all.
                timeout(TIMEOUT, sink.ping::<redis::Value>()).await??;
                wanted.iter().for_each(|channel| self.ring(channel));
            }
            if !unwanted.is_empty() {
                timeout(TIMEOUT, sink.unsubscribe(&unwanted)).await??;
            }
            self.stale.notified().await;
            let Bells { by_channel, changed } = &mut *self.bells.lock();
            (wanted, unwanted) = changed.drain().partition(|channel| by_channel.contains_key(channel));
        }
    }

    async fn keep_probing(&self, metrics: StoreMetrics) {
        let mut beats = interval(BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut silent, mut probes, mut polling) = (0, 0, None);
        for beat in (1..=SAFETY_NET_BEATS).cycle() {
            beats.tick().await;
            let all_well = self.evidence.swap(0, Ordering::Relaxed) == ALL_WELL;
            let watching = !self.bells.lock().by_channel.is_empty();
            silent = if all_well || !watching { 0 } else { silent + 1 };
            // The first beats after a quiet time have no earlier probe to go by.
            if silent <= 3 {
                polling = None;
            } else if polling.is_none() {
                polling = Some(Polling::begin(&metrics.polling_nodes));
            }
            if !watching {
                continue;
            }
            if !all_well || beat == SAFETY_NET_BEATS {
                self.bells.lock().by_channel.values().for_each(|bell| bell.send_replace(()));
            }
            if silent > 0 && silent % RECONNECT_BEATS == 0 {
                self.reconnect.notify_waiters();
            }
            let probe = Request::new(&PROBE, &self.home, vec![self.probe_key.clone()], ());
            if let Ok(Ok(count)) = timeout(BEAT, self.link.call::<u64>(probe)).await
                && std::mem::replace(&mut probes, count) + 1 == count
                && count > 1
            {
                self.evidence.fetch_or(PROBE_SURVIVED, Ordering::Relaxed);
            }
        }
    }
}
