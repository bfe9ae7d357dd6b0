//! A lane: one long-lived connection, and the task that feeds it.
//!
//! Whatever queued up during the last round trip goes out in the next, a tenant's calls of one script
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
use redis::{RedisResult, Value, aio::ConnectionLike};
use tokio::{
    sync::{mpsc, oneshot},
    task::{coop::unconstrained, yield_now},
};

use super::{
    Script, StoreMetrics, keys,
    node::NodeSettings,
    run::{Failure, Job, Request, Run, gather},
    script,
    url::Address,
};
use crate::model::{Error, Tenant};

static ACKNOWLEDGE: Script = script!("store/acknowledge", Write);

/// Bounds what callers that have given up on a slow Redis leave behind.
const QUEUE: usize = 16_384;
const MOST_CALLS_PER_TRIP: usize = 1024;
/// After this long without a call, the pool checks the connection before it is trusted again.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
const WAIT_FOR_REPLICAS_MS: u64 = 1000;

pub struct Lane(mpsc::Sender<Job>);

impl Lane {
    /// A lane for reads, and one whose answers wait for `min_replicas`.
    pub fn start_pair(pool: &Pool, (host, port): &Address, settings: &NodeSettings) -> [Self; 2] {
        let demotions = Arc::new(AtomicU32::new(0));
        [0, settings.min_replicas].map(|min_replicas| {
            let (sender, jobs) = mpsc::channel(QUEUE);
            let driver = Driver {
                node: format!("{host}:{port}"),
                pool: pool.clone(),
                metrics: settings.metrics.clone(),
                min_replicas,
                demotions: demotions.clone(),
                held: None,
                failing: false,
            };
            tokio::spawn(driver.run(jobs));
            Self(sender)
        })
    }

    pub async fn call(&self, request: Request) -> Result<Vec<u8>, Failure> {
        let (reply, result) = oneshot::channel();
        // A task that is made to yield here could send a batch's calls out of order.
        let _ = unconstrained(self.0.send(Job { request, reply })).await;
        result.await.map_err(|_| Error::unavailable("Redis gave no answer"))?
    }
}

struct Driver {
    node: String,
    pool: Pool,
    metrics: StoreMetrics,
    min_replicas: u64,
    /// Raised when the server turns out to be a replica. Its name may lead to the new primary by now.
    demotions: Arc<AtomicU32>,
    held: Option<Held>,
    /// An outage is logged when it begins and ends, not for every call.
    failing: bool,
}

struct Held {
    connection: Connection,
    answered: Instant,
    demotions: u32,
}

fn is_error(reply: &Value, code: &str) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == code)
}

impl Driver {
    async fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, MOST_CALLS_PER_TRIP).await > 0 {
            // Requests that have already arrived get to join in: a run costs Redis more than a call does.
            while jobs.len() < MOST_CALLS_PER_TRIP {
                yield_now().await;
                if queue.is_empty() {
                    break;
                }
                let room = MOST_CALLS_PER_TRIP - jobs.len();
                queue.recv_many(&mut jobs, room).await;
            }
            // Nobody is left to hear the answer of these, so they must not spend anything.
            jobs.retain(|job| !job.reply.is_closed());
            let runs = gather(&mut jobs);
            if runs.is_empty() {
                continue;
            }
            let cause = match self.round_trip(&runs).await {
                Ok(Some(replies)) => {
                    if std::mem::take(&mut self.failing) {
                        tracing::info!(node = self.node, "Redis answers again");
                    }
                    let refused = replies.iter().filter(|reply| matches!(reply, Value::ServerError(_)));
                    self.metrics.errors.inc_by(refused.count() as u64);
                    runs.into_iter().zip(replies).for_each(|(run, reply)| run.answer(reply));
                    continue;
                }
                Ok(None) => {
                    format!("Fewer Redis replicas than `min_replicas` ({}) have the write", self.min_replicas)
                }
                Err(error) => format!("Redis does not answer ({error})"),
            };
            self.metrics.errors.inc();
            if !std::mem::replace(&mut self.failing, true) {
                tracing::warn!(node = self.node, "{cause}");
            }
            runs.into_iter().for_each(|run| run.fail(&cause));
        }
    }

    /// None if the replies cannot be trusted to survive a failover.
    async fn round_trip(&mut self, runs: &[Run]) -> Result<Option<Vec<Value>>, PoolError> {
        let demotions = self.demotions.load(Ordering::Relaxed);
        let mut connection = self.connection(demotions).await?;
        self.metrics.script_calls.inc_by(runs.len() as u64);
        let exchange = async {
            let replies = send(&mut connection, runs).await?;
            if replies.iter().any(|reply| is_error(reply, "READONLY")) {
                self.demotions.fetch_add(1, Ordering::Relaxed);
            }
            let ran = runs.iter().zip(&replies).find(|(_, reply)| matches!(reply, Value::Array(_)));
            if let Some((run, _)) = ran.filter(|_| self.min_replicas > 0) {
                return Ok(replicated(&mut connection, run.tenant(), self.min_replicas)
                    .await?
                    .then_some(replies));
            }
            RedisResult::Ok(Some(replies))
        };
        let outcome = exchange.await;
        match outcome {
            Ok(_) => self.held = Some(Held { connection, answered: Instant::now(), demotions }),
            Err(_) => drop(Connection::take(connection)),
        }
        Ok(outcome?)
    }

    async fn connection(&mut self, demotions: u32) -> Result<Connection, PoolError> {
        match self.held.take() {
            Some(held) if held.demotions != demotions => {
                drop(Connection::take(held.connection));
                self.pool.retain(|_, _| false);
            }
            Some(held) if held.answered.elapsed() < TRUSTED_IDLE => return Ok(held.connection),
            _ => {}
        }
        self.pool.get().await
    }
}

/// Sends the runs as one pipeline, and once more, with their source, those that Redis did not know.
async fn send(connection: &mut Connection, runs: &[Run]) -> RedisResult<Vec<Value>> {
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
async fn replicated(connection: &mut Connection, tenant: &Tenant, min_replicas: u64) -> RedisResult<bool> {
    let mut pipeline = redis::pipe();
    pipeline.cmd("EVAL").arg(ACKNOWLEDGE.source).arg(1).arg(keys::acknowledgement(tenant));
    pipeline.cmd("WAIT").arg(min_replicas).arg(WAIT_FOR_REPLICAS_MS);
    let replies = connection.req_packed_commands(&pipeline, 0, 2).await?;
    Ok(matches!(replies[..], [Value::Okay, Value::Int(replicas)] if replicas as u64 >= min_replicas))
}
