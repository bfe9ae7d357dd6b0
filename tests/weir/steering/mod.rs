//! Steering a tenant while it runs.

mod actions;
mod activities;
mod keys;
mod limiters;
