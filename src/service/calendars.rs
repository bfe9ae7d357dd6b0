//! Tells scripts where calendar periods begin and end, since Lua has no time zones.
//!
//! A call carries the boundaries around this machine's time, as a guess. The script picks by Redis's clock. If it
//! needs another period it writes nothing and says which, and the call is made again with that one too.

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::Call;
use crate::{
    error::{Error, Result, Trouble},
    model::{Calendar, Moment},
    store::{Script, keys},
};

/// Enough for racing callers to book a whole day of minutes, which is the longest `max_wait`, in `MOST_ROUNDS`.
const PERIODS_WHEN_ASKED: usize = 100;
const MOST_ROUNDS: usize = 24;

/// Periods in a row, as `lua/core/calendar.lua` takes them.
#[derive(Serialize)]
struct Periods {
    calendar: String,
    boundaries: Vec<u64>,
}

impl Periods {
    fn starting_at(calendar: &Calendar, moment: Moment, count: usize) -> Option<Self> {
        let boundaries = calendar.boundaries_from(moment)?.take(count + 1).map(|at| at.0).collect();
        Some(Self { calendar: calendar.to_string(), boundaries })
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Sent<'a, A> {
    Plain(&'a A),
    WithPeriods {
        #[serde(flatten)]
        arguments: &'a A,
        periods: &'a [Periods],
    },
}

impl Call {
    /// As `script`, for one that may meet a calendar. `expected` are those that the caller named.
    pub async fn script_with_calendars<T: DeserializeOwned>(
        &self,
        script: &'static Script,
        keys: &[String],
        arguments: impl Serialize,
        expected: &[Calendar],
    ) -> Result<T> {
        let own_time = || Moment(Timestamp::now().as_microsecond() as u64);
        let guess = |calendar| Periods::starting_at(calendar, own_time(), 2);
        let mut periods: Vec<_> = expected.iter().filter_map(guess).collect();
        for _ in 0..MOST_ROUNDS {
            // Flattening is slow, and most calls have no calendar.
            let arguments = match periods.is_empty() {
                true => Sent::Plain(&arguments),
                false => Sent::WithPeriods { arguments: &arguments, periods: &periods },
            };
            match self.script(script, keys.to_vec(), arguments).await {
                Err(Error { trouble: Some(Trouble::NeedsPeriod(at)), detail: name, .. }) => {
                    let wanted = Calendar::named(&name)
                        .and_then(|calendar| Periods::starting_at(&calendar, Moment(at), PERIODS_WHEN_ASKED));
                    let unknown = || keys::damaged(&keys[0], "`calendar` is not one that Weir knows", None);
                    periods.push(wanted.ok_or_else(unknown)?);
                }
                result => return result,
            }
        }
        Err(Error::overload("The limiter's periods filled faster than this call could follow"))
    }
}
