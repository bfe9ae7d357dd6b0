//! Holding Weir to a promised time, on a machine that may be overloaded.
//!
//! A wall clock cannot tell a slow Weir from a starved machine. So time is counted in ticks: a sleep of
//! 0.1 s, and then a trivial request to the same replica. On an idle machine, ten ticks take barely over a
//! second. When the test or the replica gets no CPU, the tick waits too, so a stall of any length costs one tick.

use super::{Client, sleep};

const TICK: f64 = 0.1;

impl Client {
    /// Awaits `promised`, and fails the test if that takes over `seconds`. Time in which Redis stalls is
    /// not counted either.
    pub async fn within<T>(&self, seconds: f64, what: &str, promised: impl Future<Output = T>) -> T {
        self.race_ticks("/readyz", seconds, what, promised).await
    }

    /// Awaits calls that may find Redis down or frozen. Weir promises a reply in 3 s all the same.
    pub async fn promptly<T>(&self, calls: impl Future<Output = T>) -> T {
        self.race_ticks("/healthz", 3.0, "a reply", calls).await
    }

    async fn race_ticks<T>(
        &self,
        path: &str,
        seconds: f64,
        what: &str,
        promised: impl Future<Output = T>,
    ) -> T {
        let ticks = async {
            for _ in 0..(seconds / TICK).round() as u32 {
                sleep(TICK).await;
                self.get(path).await;
            }
        };
        tokio::select! {
            biased;
            outcome = promised => outcome,
            () = ticks => panic!("{what} took over {seconds} s"),
        }
    }
}
