//! Black-box tests: the real `weir` binary, over HTTP, on a real Redis.

mod access;
mod actions;
mod batch;
mod concurrency;
mod dedup;
mod deploy;
mod dispatch;
mod execution;
mod expressions;
mod held;
mod input;
mod keys;
mod leases;
mod limits;
mod lua;
mod observability;
mod quota;
mod ratelimit;
mod resilience;
mod retries;
mod serve;
mod support;
mod waiting;
mod workflow;
