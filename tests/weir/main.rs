//! Black-box tests: the real `weir` binary, over HTTP, on a real Redis.

mod support;
