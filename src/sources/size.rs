//! Keeps work on a large body from holding up other requests.

use tokio::task::block_in_place;

/// Less than this is read, hashed or written in well under a millisecond.
const QUICK_BYTES: usize = 32 << 10;

/// Runs work on that many bytes. If they are many, another thread takes over this one's other requests.
pub fn work_on<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > QUICK_BYTES { block_in_place(work) } else { work() }
}
