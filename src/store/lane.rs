//! A lane: one long-lived connection, and the task that feeds it.
//!
//! What queued up during the last round trip goes out in the next, with a tenant's calls of one script
//! gathered into one run of it. No timer is involved, so a lone caller waits for nobody. A lane never
//! sends a call again unless Redis said that it did not run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use deadpool_redis::{Connection, Pool, PoolError};
use futures_util::{StreamExt, stream::FuturesOrdered};
use redis::{
    RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::sync::oneshot;

use super::{
    Script, keys,
    queue::Queue,
    run::{Failure, Job, Request, Run, gather},
    script,
    settings::StoreMetrics,
    url::Address,
};
use crate::{
    background::{Task, supervise},
    error::Error,
    model::Tenant,
};

static ACKNOWLEDGE: Script = script!("store/acknowledge", Write);

/// With two, Redis decides one while this replica answers the other. More would make runs smaller.
const TRIPS_AT_ONCE: usize = 2;
/// After this long without a call, the pool checks the connection before it is trusted again.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
const WAIT_FOR_REPLICAS_MS: u64 = 1000;

pub struct Lane {
    queue: Arc<Queue>,
    _driver: Task,
}

impl Lane {
    /// Its answers wait until `min_replicas` replicas have the writes. A primary's lanes share `demotions`.
    pub fn start(
        pool: &Pool,
        (host, port): &Address,
        metrics: &StoreMetrics,
        min_replicas: u64,
        demotions: &Arc<AtomicU32>,
    ) -> Self {
        let queue = Arc::new(Queue::default());
        let (node, pool, metrics) = (format!("{host}:{port}"), pool.clone(), metrics.clone());
        let (demotions, calls) = (demotions.clone(), queue.clone());
        let drive = move || {
            let (node, pool, metrics, demotions) =
                (node.clone(), pool.clone(), metrics.clone(), demotions.clone());
            Driver { node, pool, metrics, min_replicas, demotions, open: None, failing: false }
                .run(calls.clone())
        };
        Self { queue, _driver: supervise("lane", drive) }
    }

    pub async fn call(&self, request: Request) -> Result<Vec<u8>, Failure> {
        let (reply, result) = oneshot::channel();
        self.queue.push(Job { request, reply })?;
        result.await.map_err(|_| Error::outage("Redis gave no answer"))?
    }
}

struct Driver {
    node: String,
    pool: Pool,
    metrics: StoreMetrics,
    min_replicas: u64,
    /// Raised when the server answers that it is a replica. All its lanes then connect again, since the
    /// host name may lead to the new primary by now.
    demotions: Arc<AtomicU32>,
    open: Option<OpenConnection>,
    /// An outage is logged when it begins and ends, not for every call.
    failing: bool,
}

struct OpenConnection {
    connection: Connection,
    used: Instant,
    demotions: u32,
}

fn is_error(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == code)
}

impl Driver {
    async fn run(mut self, queue: Arc<Queue>) {
        // WAIT stalls its connection, so a second trip would only queue behind it.
        let most_trips = if self.min_replicas == 0 { TRIPS_AT_ONCE } else { 1 };
        let mut trips = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some((runs, outcome)) = trips.next() => self.settle(runs, outcome),
                mut jobs = queue.next_trip(), if trips.len() < most_trips => {
                    let runs = gather(&mut jobs);
                    match self.connection(trips.is_empty()).await {
                        Ok(connection) => trips.push_back(round_trip(connection, runs, self.min_replicas)),
                        Err(error) => self.settle(runs, Err(error)),
                    }
                }
            }
        }
    }

    fn settle(&mut self, runs: Vec<Run>, outcome: Outcome) {
        self.metrics.script_calls.inc_by(runs.len() as u64);
        let cause = match outcome {
            Ok(Some(replies)) => {
                if std::mem::take(&mut self.failing) {
                    tracing::info!(node = self.node, "Redis answers again");
                }
                if replies.iter().any(|reply| is_error(reply, "READONLY")) {
                    self.demotions.fetch_add(1, Ordering::Relaxed);
                }
                let refused = replies.iter().filter(|reply| matches!(reply, Value::ServerError(_)));
                self.metrics.errors.inc_by(refused.count() as u64);
                return runs.into_iter().zip(replies).for_each(|(run, reply)| run.answer(reply));
            }
            Ok(None) => {
                format!("Fewer Redis replicas than `min_replicas` ({}) have the write", self.min_replicas)
            }
            Err(error) => {
                self.discard_connection();
                format!("Redis does not answer ({error})")
            }
        };
        self.metrics.errors.inc();
        if !std::mem::replace(&mut self.failing, true) {
            tracing::warn!(node = self.node, "{cause}");
        }
        runs.into_iter().for_each(|run| run.fail(&cause));
    }

    /// It stays the same while a trip is under way, so that calls keep their order.
    async fn connection(&mut self, idle: bool) -> Result<MultiplexedConnection, PoolError> {
        let demotions = self.demotions.load(Ordering::Relaxed);
        if self.open.as_ref().is_some_and(|open| open.demotions != demotions) {
            self.discard_connection();
            self.pool.retain(|_, _| false);
        }
        let connection = match self.open.take().filter(|open| !idle || open.used.elapsed() < TRUSTED_IDLE) {
            Some(open) => open.connection,
            None => self.pool.get().await?,
        };
        Ok(self
            .open
            .insert(OpenConnection { connection, used: Instant::now(), demotions })
            .connection
            .clone())
    }

    fn discard_connection(&mut self) {
        drop(self.open.take().map(|open| Connection::take(open.connection)));
    }
}

/// None if the replies cannot be trusted to survive a failover.
type Outcome = Result<Option<Vec<Value>>, PoolError>;

async fn round_trip(
    mut connection: MultiplexedConnection,
    runs: Vec<Run>,
    min_replicas: u64,
) -> (Vec<Run>, Outcome) {
    let exchange = async {
        let replies = send(&mut connection, &runs).await?;
        let ran = runs.iter().zip(&replies).find(|(_, reply)| matches!(reply, Value::Array(_)));
        if let Some((run, _)) = ran.filter(|_| min_replicas > 0) {
            return Ok(replicated(&mut connection, run.tenant(), min_replicas).await?.then_some(replies));
        }
        Ok(Some(replies))
    };
    let outcome = exchange.await;
    (runs, outcome)
}

/// Sends the runs as one pipeline, and once more, with their source, those that Redis did not know.
async fn send(connection: &mut MultiplexedConnection, runs: &[Run]) -> RedisResult<Vec<Value>> {
    let mut pipeline = redis::Pipeline::with_capacity(runs.len());
    for run in runs {
        pipeline.add_command(run.command("EVALSHA", run.script().sha1()));
    }
    let mut replies = connection.req_packed_commands(&pipeline, 0, runs.len()).await?;

    let unknown = |reply: &Value| is_error(reply, "NOSCRIPT");
    pipeline.clear();
    for (run, _) in runs.iter().zip(&replies).filter(|(_, reply)| unknown(reply)) {
        pipeline.add_command(run.command("EVAL", run.script().source));
    }
    if !pipeline.is_empty() {
        let second = connection.req_packed_commands(&pipeline, 0, pipeline.len()).await?;
        replies
            .iter_mut()
            .filter(|reply| unknown(reply))
            .zip(second)
            .for_each(|(reply, second)| *reply = second);
    }
    Ok(replies)
}

/// Whether enough replicas have everything that the primary has done so far.
async fn replicated(
    connection: &mut MultiplexedConnection,
    tenant: &Tenant,
    min_replicas: u64,
) -> RedisResult<bool> {
    let mut pipeline = redis::pipe();
    pipeline.cmd("EVAL").arg(ACKNOWLEDGE.source).arg(1).arg(keys::acknowledgement(tenant));
    pipeline.cmd("WAIT").arg(min_replicas).arg(WAIT_FOR_REPLICAS_MS);
    let replies = connection.req_packed_commands(&pipeline, 0, 2).await?;
    Ok(matches!(replies[..], [Value::Okay, Value::Int(replicas)] if replicas as u64 >= min_replicas))
}
