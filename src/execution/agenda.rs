//! The tenants that have something pending, and the sweep that acts when it falls due.
//!
//! Every replica sweeps, so a deadline is met while any one of them is up. A tenant with nothing pending
//! is not on the agenda, and costs nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::ledger::{self, Reference};
use crate::{
    model::{Moment, Result, Tenant},
    service::Service,
    store::{Script, Store, keys, script},
};

static REGISTER: Script = script!("execution/register", Write);
static AGENDA: Script = script!("execution/agenda", Read);
static POSTPONE: Script = script!("execution/postpone", Chore);
static DUE: Script = script!("execution/due", Read).sharing(keys::ledger);
static OVERDUE: Script = script!("execution/overdue", Write).sharing(keys::ledger).at_most(20);

const BEAT: Duration = Duration::from_millis(250);
/// How long one registration serves. With the calls around it, it must fit in postpone.lua's grace.
const REGISTERED_FOR: Duration = Duration::from_secs(2);
const AFTER_FAILURE_US: u64 = 1_000_000;

#[derive(Default)]
pub struct Agenda {
    registered: Mutex<HashMap<Tenant, Instant>>,
}

impl Agenda {
    /// Must come before any write that gives the tenant something pending.
    pub async fn register(&self, store: &Store, tenant: &Tenant) -> Result<()> {
        let began = Instant::now();
        if self.registered.lock().get(tenant).is_none_or(|at| at.elapsed() > REGISTERED_FOR) {
            let tag = store.agenda_for(tenant);
            store.call::<()>(&REGISTER, &tag, keys::agenda(&tag), json!({"tenant": tenant})).await?;
            self.registered.lock().insert(tenant.clone(), began);
        }
        Ok(())
    }
}

/// Runs for ever. `on_ready` is told of each tenant that has something for a worker.
pub async fn keep_sweeping(service: Arc<Service>, on_ready: impl Fn(Tenant) + Clone + Send + 'static) {
    let mut sweeps = JoinSet::new();
    for tag in service.store.agendas() {
        sweeps.spawn(sweep(service.clone(), tag, on_ready.clone()));
    }
    loop {
        sleep(REGISTERED_FOR).await;
        service.agenda.registered.lock().retain(|_, at| at.elapsed() < REGISTERED_FOR);
    }
}

async fn sweep(service: Arc<Service>, tag: Tenant, on_ready: impl Fn(Tenant) + Clone + Send + 'static) {
    #[derive(Deserialize)]
    struct DueTenants {
        tenants: Vec<Tenant>,
        now: Moment,
    }

    // Each look is a task, so that a tenant whose Redis is slow holds up no other.
    let (mut looks, mut looking) = (JoinSet::new(), HashSet::new());
    loop {
        sleep(BEAT).await;
        while let Some(Ok(tenant)) = looks.try_join_next() {
            looking.remove(&tenant);
        }
        let Ok(DueTenants { tenants, now }) = service.store.call(&AGENDA, &tag, keys::agenda(&tag), ()).await
        else {
            continue;
        };
        for tenant in tenants.into_iter().filter(|tenant| looking.insert(tenant.clone())) {
            let (service, tag, on_ready) = (service.clone(), tag.clone(), on_ready.clone());
            looks.spawn(async move {
                let next_in = look(&service, &tenant, on_ready).await.unwrap_or(Some(AFTER_FAILURE_US));
                let arguments = json!({"tenant": tenant, "looked_at": now.0, "next_in": next_in});
                let _ = service.store.call::<()>(&POSTPONE, &tag, keys::agenda(&tag), arguments).await;
                tenant
            });
        }
    }
}

/// Acts on all that is overdue. Gives the microseconds until anything more is due.
async fn look(service: &Arc<Service>, tenant: &Tenant, on_ready: impl Fn(Tenant)) -> Result<Option<u64>> {
    #[derive(Deserialize)]
    struct Due {
        overdue: Vec<Reference>,
        ready: bool,
        next_in: Option<u64>,
    }

    loop {
        let Due { overdue, ready, next_in } = service.store.call(&DUE, tenant, vec![], ()).await?;
        if ready {
            on_ready(tenant.clone());
        }
        if overdue.is_empty() {
            return Ok(next_in);
        }
        let enforce = |late: &Reference| {
            let key = keys::execution(tenant, &late.execution_id);
            ledger::write::<Option<()>>(service, &OVERDUE, tenant, vec![key], json!(late))
        };
        try_join_all(overdue.iter().map(enforce)).await?;
    }
}
