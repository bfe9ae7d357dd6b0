//! The sweep: acts on deadlines as they pass, and tells workers which tenants have work ready.
//!
//! Every replica sweeps, so a deadline is met while any one of them is up.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use super::{reference::Reference, write::write};
use crate::{
    agenda::DueTenants,
    error::Result,
    model::Tenant,
    service::Service,
    store::{Script, keys, script},
};

static DUE: Script = script!("execution/due", Read).sharing(keys::for_executions);
static OVERDUE: Script = script!("execution/overdue", Write).sharing(keys::for_executions).at_most(20);

const BEAT: Duration = Duration::from_millis(250);
const AFTER_FAILURE_US: u64 = 1_000_000;

/// Runs for ever. `on_ready` is told of each tenant that has something for a worker.
pub async fn keep_sweeping(service: Arc<Service>, on_ready: impl Fn(Tenant) + Clone + Send + 'static) {
    let mut sweeps = JoinSet::new();
    for tag in service.store.agendas() {
        sweeps.spawn(sweep(service.clone(), tag, on_ready.clone()));
    }
    sweeps.join_all().await;
}

async fn sweep(service: Arc<Service>, tag: Tenant, on_ready: impl Fn(Tenant) + Clone + Send + 'static) {
    // Each look is a task, so that a tenant whose Redis is slow holds up no other.
    let (mut looks, mut looking) = (JoinSet::new(), HashSet::new());
    loop {
        sleep(BEAT).await;
        while let Some(Ok(tenant)) = looks.try_join_next() {
            looking.remove(&tenant);
        }
        let Ok(DueTenants { tenants, now }) = service.agenda.due(&tag).await else {
            continue;
        };
        for tenant in tenants.into_iter().filter(|tenant| looking.insert(tenant.clone())) {
            let (service, tag, on_ready) = (service.clone(), tag.clone(), on_ready.clone());
            looks.spawn(async move {
                let next_in = look(&service, &tenant, on_ready).await.unwrap_or(Some(AFTER_FAILURE_US));
                let _ = service.agenda.postpone(&tag, &tenant, now, next_in).await;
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
            write::<Option<()>>(service, &OVERDUE, tenant, vec![key], json!(late))
        };
        try_join_all(overdue.iter().map(enforce)).await?;
    }
}
