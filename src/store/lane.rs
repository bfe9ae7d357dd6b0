//! A lane: one long-lived connection, and the task that feeds it.
//!
//! Whatever queued up during the last round trip goes out in the next, a tenant's calls of one script
//! gathered into one run of it. There is no timer, so a lone caller waits for nobody. A lane never
//! sends a call again unless Redis said that it did not run.

use std::time::{Duration, Instant};

use deadpool_redis::{Connection, Pool, PoolError};
use redis::{RedisError, Value, aio::ConnectionLike};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::{Script, StoreMetrics};
use crate::model::{Error, Result, Tenant};

/// Bounds the memory that a slow Redis can make a replica use.
const QUEUE: usize = 16_384;
const MOST_CALLS_PER_TRIP: usize = 1024;
/// After this long without a call, the pool checks the connection before it is trusted again.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);

pub struct Request {
    pub script: &'static Script,
    pub tenant: Tenant,
    keys: Vec<String>,
    /// MessagePack: the number of keys, then the arguments.
    packed: Vec<u8>,
}

impl Request {
    pub fn new(
        script: &'static Script,
        tenant: &Tenant,
        keys: Vec<String>,
        arguments: impl Serialize,
    ) -> Self {
        let mut packed = Vec::with_capacity(160);
        pack(&mut packed, &keys.len());
        pack(&mut packed, &arguments);
        Self { script, tenant: tenant.clone(), keys, packed }
    }
}

fn pack(into: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write_named(into, value).expect("arguments are plain data, and a Vec takes any write");
}

struct Job {
    request: Request,
    /// Gets the result as MessagePack.
    reply: oneshot::Sender<Result<Vec<u8>>>,
}

pub struct Lane(mpsc::Sender<Job>);

impl Lane {
    pub fn start(pool: Pool, metrics: StoreMetrics) -> Self {
        let (sender, jobs) = mpsc::channel(QUEUE);
        tokio::spawn(Driver { pool, metrics, connection: None, failing: false }.run(jobs));
        Self(sender)
    }

    pub async fn call(&self, request: Request) -> Result<Vec<u8>> {
        let (reply, result) = oneshot::channel();
        self.0
            .try_send(Job { request, reply })
            .map_err(|_| Error::unavailable("This replica is overloaded"))?;
        result.await.map_err(|_| Error::unavailable("Redis gave no answer"))?
    }
}

struct Driver {
    pool: Pool,
    metrics: StoreMetrics,
    /// With the time of its last answer.
    connection: Option<(Connection, Instant)>,
    /// An outage is logged when it begins and ends, not for every call.
    failing: bool,
}

impl Driver {
    async fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, MOST_CALLS_PER_TRIP).await > 0 {
            // Nobody is left to hear the answer of these, so they must not spend anything.
            jobs.retain(|job| !job.reply.is_closed());
            let runs = gather(&mut jobs);
            if runs.is_empty() {
                continue;
            }
            match self.round_trip(&runs).await {
                Ok(replies) => {
                    if std::mem::take(&mut self.failing) {
                        tracing::info!("Redis answers again");
                    }
                    runs.into_iter().zip(replies).for_each(|(run, reply)| self.answer(run, reply));
                }
                Err(cause) => {
                    self.metrics.errors.inc();
                    if !std::mem::replace(&mut self.failing, true) {
                        tracing::warn!(%cause, "Redis does not answer");
                    }
                    let error = Error::unavailable(format!("Redis does not answer ({cause})"));
                    runs.into_iter().for_each(|run| run.fail(&error));
                }
            }
        }
    }

    async fn round_trip(&mut self, runs: &[Run]) -> Result<Vec<Value>, PoolError> {
        let trusted = self.connection.take().filter(|(_, used)| used.elapsed() < TRUSTED_IDLE);
        let mut connection = match trusted {
            Some((connection, _)) => connection,
            None => self.pool.get().await?,
        };
        self.metrics.script_calls.inc_by(runs.len() as u64);
        match send(&mut connection, runs).await {
            Ok(replies) => {
                self.connection = Some((connection, Instant::now()));
                Ok(replies)
            }
            Err(error) => {
                drop(Connection::take(connection));
                Err(error.into())
            }
        }
    }

    fn answer(&self, run: Run, reply: Value) {
        match reply {
            Value::Array(results) => {
                for (job, result) in run.0.into_iter().zip(results) {
                    let _ = job.reply.send(unwrap_result(result));
                }
            }
            refusal => {
                self.metrics.errors.inc();
                run.fail(&Error::unavailable(match refusal {
                    Value::ServerError(error) if error.code() == "OOM" => "Redis is full".to_owned(),
                    Value::ServerError(error) => format!("Redis refused the call ({error})"),
                    _ => "Redis gave an answer that Weir does not understand".to_owned(),
                }));
            }
        }
    }
}

/// A call's result, or the `{code, detail}` that it was refused with.
fn unwrap_result(result: Value) -> Result<Vec<u8>> {
    if let Value::BulkString(packed) = result {
        return Ok(packed);
    }
    let (code, detail): (String, String) = redis::from_redis_value(result).map_err(Error::unavailable)?;
    Err(Error::new(serde_json::from_value(code.into()).map_err(Error::unavailable)?, detail))
}

/// Sends the runs as one pipeline, and once more, with their source, those that Redis did not know.
async fn send(connection: &mut Connection, runs: &[Run]) -> Result<Vec<Value>, RedisError> {
    let mut pipeline = redis::Pipeline::with_capacity(runs.len());
    for run in runs {
        pipeline.add_command(run.command("EVALSHA", run.script().sha1()));
    }
    let mut replies = connection.req_packed_commands(&pipeline, 0, runs.len()).await?;

    let unknown = |reply: &Value| matches!(reply, Value::ServerError(error) if error.code() == "NOSCRIPT");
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

/// One tenant's calls of one script, in arrival order. Never empty.
struct Run(Vec<Job>);

fn gather(jobs: &mut Vec<Job>) -> Vec<Run> {
    fn group(job: &Job) -> (*const Script, &Tenant) {
        (job.request.script, &job.request.tenant)
    }
    jobs.sort_by(|a, b| group(a).cmp(&group(b)));
    let mut runs: Vec<Run> = Vec::new();
    for job in jobs.drain(..) {
        match runs.last_mut() {
            Some(Run(run)) if group(&run[0]) == group(&job) && run.len() < job.request.script.most_calls => {
                run.push(job);
            }
            _ => runs.push(Run(vec![job])),
        }
    }
    runs
}

impl Run {
    fn script(&self) -> &'static Script {
        self.0[0].request.script
    }

    fn command(&self, verb: &str, script: &str) -> redis::Cmd {
        let shared = (self.script().shared_keys)(&self.0[0].request.tenant);
        let own: Vec<_> = self.0.iter().flat_map(|job| &job.request.keys).collect();

        const ARRAY_16: u8 = 0xdc;
        let mut calls = vec![ARRAY_16];
        calls.extend((1 + 2 * self.0.len() as u16).to_be_bytes());
        pack(&mut calls, &shared.len());
        self.0.iter().for_each(|job| calls.extend_from_slice(&job.request.packed));

        let keys = shared.len() + own.len();
        let mut command = redis::Cmd::with_capacity(keys + 4, 64 * keys + calls.len() + 64);
        command.arg(verb).arg(script).arg(keys).arg(shared).arg(own).arg(calls);
        command
    }

    fn fail(self, error: &Error) {
        for job in self.0 {
            let _ = job.reply.send(Err(error.clone()));
        }
    }
}
