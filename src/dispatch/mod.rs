//! The dispatcher: Weir performs response actions itself, once, under the same throttle as runners'.

mod admission;
mod attempt;
mod feeder;
mod workers;

pub use admission::{Dispatch, ListActions};
pub use feeder::work;
