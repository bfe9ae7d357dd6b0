//! Messages from scripts to every replica. They can be lost, so each listener also has a timer.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;

pub const CHANNEL: &str = "weir:signals";

#[derive(Clone, Default)]
pub struct Signals(Arc<Mutex<HashMap<String, Vec<mpsc::Sender<String>>>>>);

pub struct Listener {
    signals: Signals,
    topic: String,
    payloads: mpsc::Receiver<String>,
}

impl Signals {
    pub fn listen(&self, topic: &str) -> Listener {
        let (sender, payloads) = mpsc::channel(1024);
        self.0.lock().entry(topic.to_owned()).or_default().push(sender);
        Listener { signals: self.clone(), topic: topic.to_owned(), payloads }
    }

    /// Takes a message as `lua/core/signal.lua` publishes it.
    pub fn deliver(&self, message: &str) {
        let (topic, payload) = message.split_once('\n').unwrap_or_default();
        for listener in self.0.lock().get(topic).into_iter().flatten() {
            let _ = listener.try_send(payload.to_owned());
        }
    }
}

impl Listener {
    pub async fn next(&mut self) -> String {
        self.payloads.recv().await.unwrap_or_default()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.payloads.close();
        let mut topics = self.signals.0.lock();
        if let Some(listeners) = topics.get_mut(&self.topic) {
            listeners.retain(|listener| !listener.is_closed());
            if listeners.is_empty() {
                topics.remove(&self.topic);
            }
        }
    }
}
