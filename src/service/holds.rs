//! Counts held requests, so that neither one tenant nor all of them can exhaust a replica.

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

use crate::{
    config::Config,
    error::{Error, Result},
    model::Tenant,
    tally::Tally,
};

pub struct Holds {
    most: u64,
    most_per_tenant: u64,
    total: Gauge,
    by_tenant: Mutex<Tally<Tenant>>,
}

pub struct Hold<'a> {
    holds: &'a Holds,
    tenant: &'a Tenant,
}

impl Holds {
    pub fn new(config: &Config, total: Gauge) -> Self {
        let (most, most_per_tenant) = (config.max_held.get(), config.max_held_per_tenant.get());
        Self { most, most_per_tenant, total, by_tenant: Mutex::default() }
    }

    pub fn has_room(&self, tenant: &Tenant) -> Result<()> {
        // Far from both limits, the hot path takes no lock.
        if (self.total.get() as u64) < self.most.min(self.most_per_tenant) {
            return Ok(());
        }
        self.check(self.by_tenant.lock().of(tenant))
    }

    pub fn take<'a>(&'a self, tenant: &'a Tenant) -> Result<Hold<'a>> {
        let mut by_tenant = self.by_tenant.lock();
        self.check(by_tenant.of(tenant))?;
        by_tenant.add(tenant.clone());
        self.total.inc();
        Ok(Hold { holds: self, tenant })
    }

    fn check(&self, of_tenant: usize) -> Result<()> {
        let (setting, most) = if self.total.get() as u64 >= self.most {
            ("max_held", self.most)
        } else if of_tenant as u64 >= self.most_per_tenant {
            ("max_held_per_tenant", self.most_per_tenant)
        } else {
            return Ok(());
        };
        Err(Error::overload(format!("This replica holds {most} waiting requests, its `{setting}`")))
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut by_tenant = self.holds.by_tenant.lock();
        self.holds.total.dec();
        by_tenant.subtract(self.tenant);
    }
}
