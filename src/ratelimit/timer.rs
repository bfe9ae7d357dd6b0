//! How a held `acquire` learns that a resume has brought its slot forward.
//!
//! A resume wakes all of a limiter's held callers. Those on one replica share a reading of the limiter's
//! shift and set their timers by it, so each still asks Redis only when its own slot comes.

use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    model::Moment,
    service::Call,
    store::{Script, script},
};

static SHIFT: Script = script!("ratelimit/shift", Read);

#[derive(Clone, Copy, Deserialize)]
struct Shift {
    shift: Option<u64>,
    now: Moment,
}

#[derive(Clone, Copy)]
struct Reading {
    asked: Instant,
    answered: Instant,
    /// None if Redis did not answer.
    found: Option<Shift>,
}

#[derive(Default)]
pub struct SharedShift(Mutex<Option<Reading>>);

impl SharedShift {
    /// When a slot comes that was worked out under `old_shift`. None if Redis or the limiter cannot say.
    pub async fn when(&self, call: &Call, key: &str, slot: Moment, old_shift: u64) -> Option<Instant> {
        let woken = Instant::now();
        let mut latest = self.0.lock().await;
        if latest.is_none_or(|reading| reading.asked < woken) {
            let asked = Instant::now();
            let found = call.script(&SHIFT, vec![key.to_owned()], ()).await.ok();
            *latest = Some(Reading { asked, answered: Instant::now(), found });
        }
        let Reading { answered, found, .. } = (*latest)?;
        let Shift { shift, now } = found?;
        Some(answered + (Moment((slot.0 + shift?).saturating_sub(old_shift)) - now).duration())
    }
}
