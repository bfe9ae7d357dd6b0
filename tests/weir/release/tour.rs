//! One fixed series of calls that makes a build store, answer and measure every kind of thing.
//!
//! Redis is described after each step, and only while nothing is under way, so that two tours by
//! one build leave the same traces.

use regex::Regex;

use super::builds::{Build, ConfinedRedis, Facts};
use super::pair::{at, key, queued, step, violation, webhook};
use super::stored::{describe_json, describe_redis};
use crate::support::*;

const TOKEN: &str = "the-token-of-the-admin-who-takes-the-tour";
const THROTTLE: &str =
    "[throttle]\nlimits = { email = '1/hour', scarce = '1/hour' }\nretry_min = '1h'\nretry_max = '1h'\n";

#[derive(Default)]
pub struct Traces {
    pub stored: Facts,
    /// The members of replies and of audit lines.
    pub answered: Facts,
    pub measured: Facts,
}

struct Tour<'a> {
    build: Build,
    redis: &'a ConfinedRedis,
    weir: Client,
    traces: Traces,
    /// The random ids that Weir gave to dispatched activities.
    activity_ids: Vec<String>,
    calls: u32,
}

pub async fn take(build: Build) -> Traces {
    let redis = ConfinedRedis::start().await;
    let hook = Hook::scripted(|_, delivery| match text(&delivery.json()["type"]) {
        "broken" => Answer::status(409),
        "slow" => Answer::status(200).once_released(),
        _ => Answer::status(200),
    })
    .await;
    let actions = ["page", "scarce", "broken", "slow"].map(|name| webhook(name, &hook)).concat();
    let replica = serve(build, &redis, &format!("{THROTTLE}{actions}[dispatch]\nworkers = 0")).await;
    let weir = replica.token(TOKEN);
    let mut tour =
        Tour { build, redis: &redis, weir, traces: Traces::default(), activity_ids: vec![], calls: 0 };

    tour.entries().await;
    tour.limiters().await;
    tour.permits().await;
    tour.activities().await;
    tour.actions(&actions, &hook).await;
    tour.tenant().await;
    tour.note_metrics(&replica).await;
    redis.assert_sound().await;
    tour.traces
}

async fn serve(build: Build, redis: &ConfinedRedis, config: &str) -> Replica {
    let file = temp_file(config);
    Replica::spawn(build.serve_command(redis).env("WEIR_ADMIN_TOKEN", TOKEN).env("WEIR_CONFIG", file.path()))
        .await
}

impl Tour<'_> {
    /// Makes a call with a `request_id`, so that its retry record is stored too.
    async fn call(&mut self, operation: &str, input: Value) -> Value {
        self.calls += 1;
        let request_id = json!({"request_id": format!("call-{}", self.calls)});
        self.call_unrecorded(operation, with(&request_id, input)).await
    }

    async fn call_unrecorded(&mut self, operation: &str, input: Value) -> Value {
        let reply = self.weir.call(operation, input).await;
        if let Some(id) = reply["results"][0]["activity_id"].as_str() {
            self.activity_ids.push(id.into());
        }
        describe_json(&format!("call {}, {operation}: reply", self.calls), &reply, &mut self.traces.answered);
        self.note_stored().await;
        reply
    }

    async fn note_stored(&mut self) {
        for fact in describe_redis(&self.redis.server).await {
            let fact = self.activity_ids.iter().fold(fact, |fact, id| fact.replace(id, "<activity>"));
            self.traces.stored.insert(fact);
        }
    }

    /// Notes each label by itself, so that a series may gain another.
    async fn note_metrics(&mut self, replica: &Replica) {
        let label = Regex::new(r#"\w+="[^"]*""#).unwrap();
        for line in
            replica.header("accept", "application/openmetrics-text").get("/metrics").await.body.lines()
        {
            if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
                self.traces.measured.insert(name_and_type.into());
            } else if !line.starts_with('#') {
                let name = line.split(['{', ' ']).next().unwrap();
                self.traces.measured.insert(name.into());
                self.traces
                    .measured
                    .extend(label.find_iter(line).map(|label| format!("{name} {}", label.as_str())));
            }
        }
    }

    async fn entries(&mut self) {
        let claim =
            at("alert", json!({"period": "1h", "lease": "5m", "label": "Alert", "execution_id": "run"}));
        let owned = at("alert", json!({"if_owner": "run"}));
        self.call("dedup/claim", claim.clone()).await;
        self.call("dedup/claim", claim).await;
        self.call_unrecorded("dedup/renew", with(&owned, json!({"lease": "10m"}))).await;
        self.call("dedup/confirm", owned.clone()).await;
        self.call("dedup/set-metadata", with(&owned, json!({"metadata": "CS-1"}))).await;
        self.call("dedup/wait", key("alert")).await;
        self.call("dedup/view", key("alert")).await;
        self.call("dedup/list", json!({"scope": "cid"})).await;
        self.call("dedup/delete", owned).await;
        let for_ever =
            json!({"definition_id": "triage", "execution_id": "run", "key_from": ["a", 1], "period": 0});
        self.call("batch", json!({"calls": [{"op": "dedup/claim", "input": for_ever}]})).await;
    }

    async fn limiters(&mut self) {
        for tolerance in ["smooth", "bursty", "strict"] {
            let rate = json!({"tolerance": tolerance, "limit": 3, "every": "1h", "cost": 2, "max_wait": 0});
            let acquire = at(tolerance, rate);
            let reserve = with(&acquire, json!({"max_wait": "24h", "block": false, "request_id": "booking"}));
            self.call("ratelimit/acquire", acquire.clone()).await;
            self.call("ratelimit/acquire", acquire.clone()).await;
            self.call("ratelimit/acquire", reserve).await;
            self.call("ratelimit/cancel", at(tolerance, json!({"request_id": "booking"}))).await;
            self.call("ratelimit/pause", at(tolerance, json!({"duration": "1h"}))).await;
            self.call("ratelimit/acquire", with(&acquire, json!({"limit": 2}))).await;
            self.call("ratelimit/view", key(tolerance)).await;
        }
        let limits = ["minute", "day"].map(|name| at(name, json!({"limit": 1, "every": "1h"})));
        for _admitted_then_shed in 0..2 {
            self.call("ratelimit/acquire-all", json!({"limits": limits, "max_wait": 0})).await;
        }
        self.call("ratelimit/list", json!({"scope": "cid", "page_size": 1})).await;
        self.call("ratelimit/delete", key("day")).await;
    }

    async fn permits(&mut self) {
        let acquire = at("scans", json!({"limit": 1, "lease": "1h", "max_wait": 0}));
        let permit =
            at("scans", json!({"permit": self.call("concurrency/acquire", acquire.clone()).await["permit"]}));
        self.call("concurrency/acquire", acquire.clone()).await;
        let wait = with(&acquire, json!({"max_wait": "1h", "request_id": "waiter"}));
        let waiter = self.weir.hold("concurrency/acquire", wait).await;
        let has_joined = async || self.weir.call("concurrency/view", key("scans")).await["waiting"] == 1;
        eventually("the waiter is in line", has_joined).await;
        self.call("concurrency/list", json!({"scope": "cid"})).await;
        self.call_unrecorded("concurrency/renew", with(&permit, json!({"lease": "2h"}))).await;

        self.weir.call("concurrency/release", with(&permit, json!({"request_id": "release"}))).await;
        waiter.await.unwrap();
        self.call("concurrency/view", key("scans")).await;
    }

    async fn activities(&mut self) {
        let start = json!({"action": "scan", "attempt": 2, "after": ["fetch"], "definition_id": "triage"});
        self.call("activities/start", step("scan", start)).await;
        self.call("activities/finish", step("scan", json!({"status": "failed", "error": "no host"}))).await;
        self.call("activities/retry", step("scan", json!({}))).await;
        self.call("activities/start", step("scan", json!({"action": "scan", "attempt": 1}))).await;
        self.call("activities/finish", step("scan", json!({"status": "succeeded"}))).await;
        for id in ["passes", "waits"] {
            self.call("activities/start", step(id, json!({"action": "email", "block": false}))).await;
        }
        self.call("throttle/list", json!({})).await;
        self.call("activities/cancel", step("waits", json!({}))).await;
        self.call("executions/view", json!({"execution_id": "run"})).await;
    }

    /// Queues an action, in an execution that is named after its target.
    async fn dispatch(&mut self, target: &str, action: Value) -> Value {
        self.call("actions/dispatch", with(&violation(target, action), json!({"execution_id": target}))).await
    }

    async fn actions(&mut self, actions: &str, hook: &Hook) {
        let limited = json!({"type": "page", "params": {"queue": 7}, "rateLimit": "1/hour", "per": "rule"});
        let succeeds = queued(&self.dispatch("api", limited.clone()).await);
        let fails = queued(&self.dispatch("db", json!({"type": "broken", "rateLimit": "1/hour"})).await);
        self.dispatch("api", limited.clone()).await;
        self.dispatch("web", limited).await;
        self.dispatch("web", json!({"type": "unconfigured"})).await;
        self.call("activities/start", step("uses-it-up", json!({"action": "scarce"}))).await;
        let waits = queued(&self.dispatch("queue", json!({"type": "scarce"})).await);

        let worker = serve(self.build, self.redis, &format!("{THROTTLE}{actions}")).await;
        for (ids, status) in [(&succeeds, "succeeded"), (&fails, "failed"), (&waits, "throttled")] {
            self.weir.until_status(ids, status).await;
        }
        self.note_audit(&worker, 2).await;
        drop(worker);

        // This try is given up on, and then succeeds after all.
        let late = queued(&self.dispatch("cache", json!({"type": "slow"})).await);
        let impatient =
            serve(self.build, self.redis, &format!("{actions}[dispatch]\naction_timeout = 2")).await;
        self.weir.until_status(&late, "failed").await;
        self.note_stored().await;
        hook.release();
        self.weir.until_status(&late, "succeeded").await;
        self.note_audit(&impatient, 2).await;

        for id in ["api", "db", "queue", "cache"] {
            self.call("executions/view", json!({"execution_id": id})).await;
        }
        for list in ["audit/list", "executions/list", "actions/list"] {
            self.call(list, json!({})).await;
        }
    }

    /// Waits until a worker has told of that many `events`, and notes how it did.
    async fn note_audit(&mut self, worker: &Replica, events: u8) {
        for line in worker.audit_lines(events.into()).await {
            describe_json(&format!("audit line for {}", line["result"]), &line, &mut self.traces.answered);
        }
        let are_counted = async || worker.metric("portal_actions_total").await >= events.into();
        eventually("the events are counted", are_counted).await;
        self.note_metrics(worker).await;
    }

    async fn tenant(&mut self) {
        self.call("quota/set", json!({"dedup": 50, "ratelimit": 60, "concurrency": 70})).await;
        for read in ["quota/view", "access/view", "definitions/list"] {
            self.call(read, json!({})).await;
        }
        self.call("definitions/delete", json!({"definition_id": "triage"})).await;
        self.call("workflows/validate", json!({"workflow": "trigger: {next: [missing]}"})).await;
        let problem = self.weir.try_call("dedup/claim", key("no-period")).await.problem(400, "invalid_input");
        describe_json("problem", &problem, &mut self.traces.answered);
    }
}
