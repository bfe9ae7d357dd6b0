//! Common moments for calls that are in no hurry. Calls that leave together share runs of their script.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

pub const GRID: Duration = Duration::from_millis(250);
static GRID_START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The last point of the grid that is not after `at`.
pub fn on_grid(at: Instant) -> Instant {
    let past_point = at.saturating_duration_since(*GRID_START).as_nanos() % GRID.as_nanos();
    at - Duration::from_nanos(past_point as u64)
}
