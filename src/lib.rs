//! Weir gives workflow runners shared answers to "have I already handled this?" and "am I going too fast?".
//!
//! Programs use it over HTTP or through the `weir` command. The library offers only that command.

mod access;
mod batch;
mod cli;
mod concurrency;
mod config;
mod dedup;
mod dispatch;
mod doctor;
mod execution;
mod http;
mod model;
mod quota;
mod ratelimit;
mod routes;
mod service;
mod store;
mod workflow;

pub use cli::main;
