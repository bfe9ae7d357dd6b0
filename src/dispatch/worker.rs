//! Workers: pick an activity, lease it, run it, and report.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::turns::Turns;
use crate::{
    actions::{Fault, Job},
    error::Result,
    execution::{self, Reference, Throttle},
    model::{Id, Tenant},
    service::Service,
    store::{Script, keys, ride_out, script},
};

static PICK: Script = script!("dispatch/pick", Chore);
static START_TRY: Script = script!("dispatch/start_try", Write).sharing(keys::for_executions).at_most(20);
static END_TRY: Script = script!("dispatch/end_try", Write).sharing(keys::for_executions).at_most(20);

/// A lease outlasts its try by this much, so that a live worker reports before anyone gives up on it.
const LEASE_SLACK: Duration = Duration::from_secs(3);
/// How long a worker keeps trying to reach Redis about one try.
const OUTAGE: Duration = Duration::from_secs(600);
/// After a time-out, an action that is not idempotent gets this many more, in case its true result still comes.
const LATE_TIMEOUTS: u32 = 10;

type Outcome = Result<Option<String>, Fault>;

/// Starts the workers, which end once the service drains, and then feeds them for ever.
pub async fn work(service: Arc<Service>) {
    let (turns, workers) = (Arc::new(Turns::default()), service.config.dispatch.workers.get());
    for _ in 0..workers {
        service.tasks.spawn(serve_turns(service.clone(), turns.clone()));
    }
    let offer = move |tenant| {
        if workers > 0 {
            turns.offer(tenant);
        }
    };
    let mut signals = service.store.listen("work");
    let listen = async {
        loop {
            if let Ok(tenant) = Tenant::new(&signals.next().await) {
                offer(tenant);
            }
        }
    };
    tokio::join!(listen, execution::keep_sweeping(service.clone(), offer.clone()));
}

async fn serve_turns(service: Arc<Service>, turns: Arc<Turns>) {
    #[derive(Deserialize)]
    struct Picked {
        reference: Reference,
        more: bool,
    }

    while let Some(Some(tenant)) = service.draining.run_until_cancelled(turns.next()).await {
        let Ok(Some(Picked { reference, more })) =
            service.store.call(&PICK, &tenant, vec![keys::ready(&tenant)], ()).await
        else {
            continue;
        };
        if more {
            turns.offer(tenant.clone());
        }
        let attempt = Arc::new(Try { service: service.clone(), tenant, reference, lease: Id::random() });
        if let Err(error) = attempt.make().await {
            let activity_id = &attempt.reference.activity_id;
            tracing::error!(tenant = %attempt.tenant, activity_id, %error, "a try could not be recorded");
        }
    }
}

struct Try {
    service: Arc<Service>,
    tenant: Tenant,
    reference: Reference,
    /// Tells this try from its successors.
    lease: Id,
}

impl Try {
    async fn make(self: &Arc<Self>) -> Result<()> {
        let Some(input) = ride_out(Instant::now() + OUTAGE, || self.start()).await? else {
            return Ok(());
        };
        let limit = self.service.config.dispatch.action_timeout.get();
        let this = self.clone();
        let mut running = Box::pin(async move { this.run(&input).await });
        if let Ok(outcome) = timeout(limit, &mut running).await {
            return self.report(outcome).await;
        }
        let reported = self.report(Err(Fault::Unknown(format!("no answer within {limit:?}")))).await;
        if self
            .service
            .actions
            .get(&self.reference.action, &self.tenant)
            .is_some_and(|action| !action.idempotent)
        {
            let this = self.clone();
            tokio::spawn(async move {
                if let Ok(outcome) = timeout(limit * LATE_TIMEOUTS, running).await {
                    let _ = this.report(outcome).await;
                }
            });
        }
        reported
    }

    /// Gives the action's input if the try may start. Repeating it renews the lease.
    async fn start(&self) -> Result<Option<String>> {
        let Self { service, tenant, reference, lease } = self;
        let action = &reference.action;
        let window = service.actions.get(action, tenant).map_or(Duration::ZERO, |action| action.window);
        let mut arguments = json!(reference);
        arguments["lease"] = json!(lease);
        arguments["lease_for"] =
            json!((service.config.dispatch.action_timeout.get() + LEASE_SLACK).as_micros());
        arguments["window"] = json!(window.as_micros());
        arguments["throttle"] = json!(Throttle::of(&service.config, action));
        let keys = vec![keys::execution(tenant, &reference.execution_id), keys::throttle(tenant, action)];
        loop {
            service.agenda.register(tenant).await?;
            let asked = Instant::now();
            let input: Option<String> =
                execution::write(service, &START_TRY, tenant, keys.clone(), arguments.clone()).await?;
            // After a stall, the lease may be someone else's by now.
            if input.is_none() || asked.elapsed() < LEASE_SLACK {
                return Ok(input);
            }
        }
    }

    async fn run(&self, input: &str) -> Outcome {
        let configured = (self.service.actions.get(&self.reference.action, &self.tenant))
            .ok_or_else(|| Fault::Failed("the action is no longer configured for this tenant".into()))?;
        let job: Job =
            serde_json::from_str(input).map_err(|_| Fault::Failed("its input cannot be read".into()))?;
        // The config may have changed since the job was admitted.
        configured.action.check(&job).map_err(|error| Fault::Failed(error.detail))?;
        configured.action.run(&job).await
    }

    async fn report(&self, outcome: Outcome) -> Result<()> {
        let Self { service, tenant, reference, lease } = self;
        let (outcome, detail) = match outcome {
            Ok(detail) => ("ok", detail),
            Err(Fault::Failed(why)) => ("failed", Some(why)),
            Err(Fault::Transient(why)) => ("transient", Some(why)),
            Err(Fault::Unknown(why)) => ("unknown", Some(why)),
            Err(Fault::Refused(by)) => ("refused", Some(by)),
        };
        let mut arguments = json!(reference);
        arguments["lease"] = json!(lease);
        arguments["outcome"] = json!(outcome);
        arguments["detail"] = json!(detail.as_deref().map(execution::cut));
        arguments["throttle"] = json!(Throttle::of(&service.config, &reference.action));
        let keys = vec![keys::execution(tenant, &reference.execution_id)];
        let send = || execution::write(service, &END_TRY, tenant, keys.clone(), arguments.clone());
        if ride_out(Instant::now() + OUTAGE, send).await? {
            // The sweep's next look was planned for the end of the lease. This brings it forward, for the next try.
            let _ = service.agenda.register(tenant).await;
        }
        Ok(())
    }
}
