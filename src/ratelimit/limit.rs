//! One limiter, as a call asks for it.

use crate::model::{Count, DAY, Error, Result, Span, Target, choice, input};

choice! {
    pub enum Tolerance {
        Smooth = "smooth",
        Bursty = "bursty",
    }
}

input! {
    pub struct Limit {
        target: Target,
        /// How many calls pass in `every`.
        limit: Count<1, 1_000_000_000>,
        /// The span that `limit` applies to.
        every: Span<DAY> = "1m",
        /// `smooth` spaces calls evenly; `bursty` lets up to `limit` pass at once.
        tolerance: Tolerance = "smooth",
    }
}

impl Limit {
    pub fn check(&self) -> Result<()> {
        // Redis's clock cannot space calls closer than a microsecond.
        if u128::from(self.limit.0) > self.every.0.as_micros() {
            let fix = "Send a lower `limit` or a longer `every`.";
            return Err(Error::invalid("limit", format!("makes a rate of over 1,000,000 a second. {fix}")));
        }
        Ok(())
    }
}
