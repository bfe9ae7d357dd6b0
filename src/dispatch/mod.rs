//! The dispatcher: Weir performs response actions itself, once, under the same throttle as runners'.

mod admission;
mod attempt;
mod feeder;
mod list;
mod workers;

pub use admission::{Admission, Dispatch, Dispatched};
pub use feeder::work;
pub use list::ListActions;
