//! Careful runners: each makes one kind of call over and over, repeats it until it is answered, and
//! records the answer.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::history::*;
use crate::support::*;

/// In a cluster of three, each is on a shard of its own.
pub const TENANTS: [&str; 3] = ["b", "c", "a"];
/// Of a contested claim and of a permit's lease, in seconds.
pub const SHORT_LIFE: i64 = 2;

#[derive(Clone, Copy)]
enum Job {
    Contest,
    ClaimForGood,
    Acquire(&'static str),
    HoldPermit,
    Dispatch,
}

/// Each job, and how many runners do it.
const RUNNERS: [(Job, usize); 7] = [
    (Job::Contest, 18),
    (Job::ClaimForGood, 4),
    (Job::Acquire("smooth"), 3),
    (Job::Acquire("bursty"), 3),
    (Job::Acquire("strict"), 3),
    (Job::HoldPermit, 4),
    (Job::Dispatch, 5),
];

#[derive(Clone)]
pub struct Workload {
    proxy: Client,
    pub history: Arc<Mutex<History>>,
    pub stop: CancellationToken,
}

struct Answered {
    reply: Value,
    first_try: i64,
    last_try: Span,
}

impl Answered {
    fn span(&self) -> Span {
        Span { began: self.first_try, ..self.last_try }
    }
}

impl Workload {
    pub fn new(proxy: &Client) -> Self {
        Self { proxy: proxy.clone(), history: Arc::default(), stop: CancellationToken::new() }
    }

    pub fn start(&self, seeds: &mut StdRng) -> JoinSet<()> {
        let jobs = RUNNERS.into_iter().flat_map(|(job, runners)| std::iter::repeat_n(job, runners));
        jobs.map(|job| self.clone().repeat(job, StdRng::seed_from_u64(seeds.random()))).collect()
    }

    async fn repeat(self, job: Job, mut rng: StdRng) {
        while !self.stop.is_cancelled() {
            let (id, tenant) = (format!("run-{:x}", rng.random::<u64>()), *TENANTS.choose(&mut rng).unwrap());
            match job {
                Job::Contest => self.contest(tenant, &id, &mut rng).await,
                Job::ClaimForGood => self.claim(tenant, &id, &id, 86_400).await.map(drop),
                Job::Acquire(tolerance) => self.acquire(tolerance, &id).await,
                Job::HoldPermit => self.hold_permit(&id).await,
                Job::Dispatch => self.dispatch(tenant, &id).await,
            };
            sleep(rng.random_range(0.0..0.2)).await;
        }
    }

    /// None if no try was answered in all of `PATIENCE`.
    async fn call(&self, tenant: &str, operation: &str, id: &str, input: Value) -> Option<Answered> {
        let input = with(&input, json!({"execution_id": id, "request_id": id}));
        let may_be_held = input.get("max_wait").or(input.get("timeout")).is_some();
        let first_try = now();
        let mut began = first_try;
        while began - first_try < PATIENCE.as_millis() as i64 {
            let exchange = async {
                let response = self.proxy.tenant(tenant).post(operation).json(&input).send().await?;
                reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
            };
            let cause = match exchange.await {
                Ok((200, body)) => {
                    let reply: Value = serde_json::from_str(&body).expect("a whole reply is JSON");
                    let last_try = Span::since(began);
                    let mut history = self.history.lock();
                    history.answers += 1;
                    history.replays += usize::from(reply["replayed"] == true);
                    return Some(Answered { reply, first_try, last_try });
                }
                // HAProxy turns a connection that broke before the reply into a 502.
                Ok((502 | 503, body)) => body,
                Ok(refusal) => panic!("{operation} {input}: {refusal:?}"),
                Err(error) => format!("{error:?}"),
            };
            self.history.lock().failures.push(Failure { span: Span::since(began), may_be_held, cause });
            sleep(0.2).await;
            began = now();
        }
        self.history.lock().abandoned.push(format!("{operation} {input}"));
        None
    }

    async fn claim(&self, tenant: &str, key: &str, id: &str, period: i64) -> Option<Claim> {
        let answer =
            self.call(tenant, "dedup/claim", id, with(&target(key), json!({"period": period}))).await?;
        let life = Life {
            key: format!("{tenant}/{key}"),
            claimed_at: millis(&answer.reply["claimed_at"]),
            expires_at: millis(&answer.reply["expires_at"]),
            owner: text(&answer.reply["originating_execution_id"]).into(),
        };
        let (original, retried) =
            (answer.reply["duplicate"] == false, answer.first_try < answer.last_try.began);
        let claim = Claim { caller: id.into(), original, life, span: answer.span(), retried };
        self.history.lock().claims.push(claim.clone());
        Some(claim)
    }

    /// Races for one of a few keys. The original hands over, gives up or vanishes, and the others wait.
    async fn contest(&self, tenant: &str, id: &str, rng: &mut StdRng) -> Option<()> {
        let key = format!("contested-{}", rng.random_range(0..3));
        let (timeout, work, fate) =
            (*[300, 2500].choose(rng)?, rng.random_range(0.1..0.6), rng.random_range(0..3));
        let Claim { original, life, .. } = self.claim(tenant, &key, id, SHORT_LIFE).await?;
        if !original {
            let input = with(&target(&key), json!({"timeout": timeout as f64 / 1000.0}));
            let Answered { reply, last_try: span, .. } = self.call(tenant, "dedup/wait", id, input).await?;
            let (reason, metadata) =
                (text(&reply["reason"]).into(), reply["metadata"].as_str().map(String::from));
            self.history.lock().waits.push(Wait { behind: life, timeout, reason, metadata, span });
            return Some(());
        }
        sleep(work).await;
        let owned = with(&target(&key), json!({"if_owner": id}));
        if fate == 0 {
            let input = with(&owned, json!({"metadata": id}));
            let span = self.call(tenant, "dedup/set-metadata", id, input).await?.span();
            self.history.lock().hand_offs.push(Change { life, span });
        } else if fate == 1 {
            let span = self.call(tenant, "dedup/delete", id, owned).await?.span();
            self.history.lock().deletes.push(Change { life, span });
        }
        Some(())
    }

    async fn acquire(&self, tolerance: &'static str, id: &str) -> Option<()> {
        let tenant = TENANTS[TOLERANCES.iter().position(|each| *each == tolerance)?];
        let limit = json!({"limit": LIMIT_PER_SECOND, "every": 1, "tolerance": tolerance, "max_wait": 2});
        let answer = self.call(tenant, "ratelimit/acquire", id, with(&target(tolerance), limit)).await?;
        if answer.reply["admitted"] == true {
            let (slot, answered) = (millis(&answer.reply["admit_at"]), answer.last_try.ended);
            self.history.lock().admissions.push(Admission { tolerance, slot, answered });
        }
        Some(())
    }

    async fn hold_permit(&self, id: &str) -> Option<()> {
        let input = with(&target("pool"), json!({"limit": PERMITS, "lease": SHORT_LIFE, "max_wait": 2}));
        let answer = self.call(TENANTS[0], "concurrency/acquire", id, input).await?;
        if answer.reply["admitted"] == true {
            sleep(0.2).await;
            let ended = now().min(answer.first_try + SHORT_LIFE * 1000);
            self.history.lock().permits.push(Span { began: answer.last_try.ended, ended });
            let input = with(&target("pool"), json!({"permit": answer.reply["permit"]}));
            self.call(TENANTS[0], "concurrency/release", id, input).await?;
        }
        Some(())
    }

    async fn dispatch(&self, tenant: &'static str, id: &str) -> Option<()> {
        let violation =
            json!({"rule": "privileged", "name": id, "actions": [{"type": "safe"}, {"type": "once"}]});
        let reply = self.call(tenant, "actions/dispatch", id, violation).await?.reply;
        self.history.lock().actions.extend(reply["results"].as_array()?.iter().map(|result| Action {
            tenant,
            execution_id: id.into(),
            idempotent: result["type"] == "safe",
            result: text(&result["result"]).into(),
            ..Action::default()
        }));
        Some(())
    }

    /// Claims every lasting key once more. If Redis lost one, the history then has its second original.
    pub async fn claim_again(&self) {
        let claims = self.history.lock().claims.clone();
        let again = async |claim: Claim| {
            let (tenant, key) = claim.life.key.split_once('/').unwrap();
            if key == claim.caller {
                self.claim(tenant, key, &format!("after-{key}"), 86_400).await;
            }
        };
        stream::iter(claims).for_each_concurrent(50, again).await;
    }

    /// Waits for the queue to drain, and records what became of each action.
    pub async fn follow_up_actions(&self, hook: &Hook) {
        let deadline = now() + PATIENCE.as_millis() as i64;
        let follow = async |mut action: Action| loop {
            let input = json!({"execution_id": action.execution_id});
            let view = self.proxy.tenant(action.tenant).try_call("executions/view", input).await;
            let (execution, name) = (view.json(), action_name(&action));
            let mut activities = execution["activities"].as_array().into_iter().flatten();
            if let Some(activity) = activities.find(|activity| activity["action"] == name) {
                action.status = text(&activity["status"]).into();
                action.error = activity["error"].as_str().unwrap_or_default().into();
            }
            if view.status == 404 || ["succeeded", "failed"].contains(&&*action.status) || now() > deadline {
                break action;
            }
            sleep(0.2).await;
        };
        let actions = self.history.lock().actions.clone();
        let mut actions: Vec<_> = stream::iter(actions).map(follow).buffered(50).collect().await;

        let mut deliveries = HashMap::new();
        for body in hook.deliveries().iter().map(Delivery::json) {
            *deliveries.entry(format!("{} {}", text(&body["name"]), text(&body["type"]))).or_insert(0) += 1;
        }
        for action in &mut actions {
            let delivery = format!("{} {}", action.execution_id, action_name(action));
            action.deliveries = deliveries.get(&delivery).copied().unwrap_or(0);
        }
        self.history.lock().actions = actions;
    }
}

fn action_name(action: &Action) -> &'static str {
    if action.idempotent { "safe" } else { "once" }
}

pub fn target(key: &str) -> Value {
    json!({"scope": "cid", "key": key})
}
