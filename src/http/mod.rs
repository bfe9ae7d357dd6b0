//! The HTTP face of the operations: routes, access, held requests and problem documents.

mod access;
mod api;
mod console;
mod held;
mod openapi;
mod pages;
mod problem;
mod server;

use std::sync::Arc;

pub use access::Access;
pub use server::serve;

use crate::service::Service;

struct App {
    service: Arc<Service>,
    access: Access,
}
