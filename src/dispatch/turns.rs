//! The tenants that have something for a worker, served in turn.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::model::Tenant;

/// A tenant stands in line at most once, however much work it has.
pub struct Turns {
    line: Mutex<(VecDeque<Tenant>, HashSet<Tenant>)>,
    length: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self { line: Mutex::default(), length: Semaphore::new(0) }
    }
}

impl Turns {
    pub fn offer(&self, tenant: Tenant) {
        let (order, members) = &mut *self.line.lock();
        if members.insert(tenant.clone()) {
            order.push_back(tenant);
            self.length.add_permits(1);
        }
    }

    pub async fn next(&self) -> Option<Tenant> {
        self.length.acquire().await.ok()?.forget();
        let (order, members) = &mut *self.line.lock();
        order.pop_front().inspect(|tenant| _ = members.remove(tenant))
    }
}
