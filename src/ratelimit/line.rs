//! The held `acquire-all` calls on this replica that one limiter is holding up.
//!
//! They reserve nothing, so each would have to keep asking Redis. In a line only the first asks, and what
//! it learns serves all the others.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::{
    sync::{MutexGuard, oneshot},
    time::Instant,
};

pub struct Line {
    /// Whoever holds this is first. Tokio hands it on in arrival order.
    front: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    /// The limiter has no slot before this, as far as anyone here has heard.
    free_at: Instant,
    /// The waiters by their deadline and a number. Dropping a sender wakes its waiter.
    by_deadline: BTreeMap<(Instant, u64), oneshot::Sender<()>>,
    joined: u64,
}

struct Place<'a>(&'a Line, (Instant, u64));

impl Default for Line {
    fn default() -> Self {
        let state = State { free_at: Instant::now(), by_deadline: BTreeMap::new(), joined: 0 };
        Self { front: tokio::sync::Mutex::default(), state: Mutex::new(state) }
    }
}

impl Line {
    pub fn free_at(&self) -> Instant {
        self.state.lock().free_at
    }

    /// Takes what Redis has just said, and wakes the waiters whose deadline comes before that.
    pub fn learn(&self, free_at: Instant) {
        let mut state = self.state.lock();
        state.free_at = free_at;
        state.by_deadline = state.by_deadline.split_off(&(free_at, 0));
    }

    /// Waits to be first. None as soon as it seems that `deadline` cannot be met.
    pub async fn reach_front(&self, deadline: Instant) -> Option<MutexGuard<'_, ()>> {
        let (sender, too_late) = oneshot::channel();
        let _place = {
            let mut state = self.state.lock();
            state.joined += 1;
            let place = (deadline, state.joined);
            state.by_deadline.insert(place, sender);
            Place(self, place)
        };
        tokio::select! {
            biased;
            front = self.front.lock() => Some(front),
            _ = tokio::time::timeout_at(deadline, too_late) => None,
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.state.lock().by_deadline.remove(&self.1);
    }
}
