//! Black-box tests: the real `weir` binary, over HTTP, on a real Redis.

mod deploy;
mod lua;
mod support;
