//! How long, and how many, results are remembered for retries.

use redis::Commands;

use super::{DAY, HOUR, Limiter, MINUTE, MS, RECORDS, RECORDS_BY_EXPIRY, SECOND, bursty, smooth};

#[test]
fn a_reservation_is_resumed_until_five_minutes_after_its_slot() {
    let mut limiter = Limiter::start();
    let call = smooth(1, HOUR).within(DAY);
    limiter.acquire(1, call.clone());
    let slot = limiter.acquire(1, call.clone().named("r")).slot;
    assert_eq!(slot, HOUR + 1);

    let repeat = limiter.acquire(slot + 5 * MINUTE, call.clone().named("r"));
    assert_eq!((repeat.replayed, repeat.slot), (true, slot));
    let too_late = limiter.acquire(slot + 5 * MINUTE + 2 * MS, call.named("r"));
    assert_eq!((too_late.replayed, too_late.slot), (false, slot + HOUR));
}

#[test]
fn past_the_cap_the_records_nearest_their_expiry_make_room() {
    const CAP: i64 = 100_000;
    const AT_ONCE: i64 = 100;
    let mut limiter = Limiter::start();
    let call = |replay_id: i64| bursty(1_000_000, DAY).at_once().named(replay_id);
    for round in 0..CAP / AT_ONCE + 2 {
        let calls: Vec<_> = (0..AT_ONCE).map(|place| call(round * AT_ONCE + place)).collect();
        limiter.acquire_all(round * MS, &calls);
    }
    assert_eq!(limiter.redis.hlen(RECORDS), Ok(CAP));
    assert_eq!(limiter.redis.zcard(RECORDS_BY_EXPIRY), Ok(CAP));

    let (newest, oldest_kept, last_dropped) = (CAP + 2 * AT_ONCE - 1, 2 * AT_ONCE, 2 * AT_ONCE - 1);
    let repeats = limiter.acquire_all(2 * SECOND, &[newest, oldest_kept, last_dropped].map(call));
    assert_eq!(repeats.iter().map(|repeat| repeat.replayed).collect::<Vec<_>>(), [true, true, false]);
}
