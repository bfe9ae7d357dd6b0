//! Named bells, by which a message from Redis wakes the tasks that wait for it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

/// Whoever is woken reads Redis. So when all bells are rung, it is this many at a time, with a pause between.
const RUNG_AT_ONCE: usize = 200;
const PAUSE: Duration = Duration::from_millis(4);

pub struct Bells {
    by_name: Mutex<HashMap<String, watch::Sender<()>>>,
    /// Is given the name of each bell that comes or goes.
    on_change: Box<dyn Fn(&str) + Send + Sync>,
}

/// Several tasks may listen to one name. Its bell goes with the last of them.
pub struct Bell {
    bells: Arc<Bells>,
    name: String,
    rings: watch::Receiver<()>,
}

impl Bells {
    pub fn new(on_change: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { by_name: Mutex::default(), on_change: Box::new(on_change) })
    }

    pub fn listen(self: &Arc<Self>, name: &str) -> Bell {
        let rings = self.by_name.lock().entry(name.to_owned()).or_default().subscribe();
        (self.on_change)(name);
        Bell { bells: self.clone(), name: name.to_owned(), rings }
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.lock().contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.lock().is_empty()
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.lock().keys().cloned().collect()
    }

    pub fn ring(&self, name: &str) {
        if let Some(bell) = self.by_name.lock().get(name) {
            bell.send_replace(());
        }
    }

    pub async fn ring_paced(&self, names: &[String]) {
        for (position, some) in names.chunks(RUNG_AT_ONCE).enumerate() {
            if position > 0 {
                sleep(PAUSE).await;
            }
            some.iter().for_each(|name| self.ring(name));
        }
    }
}

impl Bell {
    /// Returns at once if the bell has rung since the last call. Several rings count as one.
    pub async fn rung(&mut self) {
        let _ = self.rings.changed().await;
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let mut by_name = self.bells.by_name.lock();
        // Given up under the lock, so that of two listeners that leave at once, one sees that it was the last.
        self.rings = watch::channel(()).1;
        if by_name.get(&self.name).is_some_and(watch::Sender::is_closed) {
            by_name.remove(&self.name);
            drop(by_name);
            (self.bells.on_change)(&self.name);
        }
    }
}
