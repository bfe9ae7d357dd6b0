//! The dispatcher: Weir performs response actions itself, once, under the same throttle as runners'.

mod admission;
mod turns;
mod worker;

pub use admission::{Dispatch, ListActions};
pub use worker::work;
