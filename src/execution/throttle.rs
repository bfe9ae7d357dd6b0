//! The config file's throttle, as scripts take it.

use serde::Serialize;

use crate::{config::Config, model::Rate};

/// What a script needs for one attempt at an action. Times are microseconds.
#[derive(Serialize)]
pub struct Throttle<'a> {
    rate: Option<&'a Rate>,
    /// Random, so that activities which were throttled together do not come back together.
    retry_in: u64,
    timeout: u64,
}

impl<'a> Throttle<'a> {
    pub fn of(config: &'a Config, action: &str) -> Self {
        let throttle = &config.throttle;
        Self {
            rate: throttle.limit(action),
            retry_in: rand::random_range(throttle.retry_min.get()..=throttle.retry_max.get()).as_micros()
                as u64,
            timeout: throttle.timeout.get().as_micros() as u64,
        }
    }
}
