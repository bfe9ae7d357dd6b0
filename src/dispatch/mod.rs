//! The dispatcher: Weir performs response actions itself, once, under the same throttle as runners'.

mod action;
mod actions;
mod admission;
mod turns;
mod violation;
mod worker;

pub use actions::Actions;
pub use admission::{Dispatch, ListActions};
pub use worker::work;
