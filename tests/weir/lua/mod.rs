//! The scripts that the binary embeds, run on a real Redis with only their clock replaced.

mod caps;
mod ledger;
mod properties;
mod replay;
mod throttle;
mod timeline;

use redis::{Commands, Connection};
use serde::Deserialize;

use crate::support::{RedisServer, json};

// Times are microseconds since `EPOCH`.
const MS: i64 = 1_000;
const SECOND: i64 = 1_000 * MS;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The year 2100: Redis's own clock expires nothing, and timestamps need all sixteen digits.
const EPOCH: i64 = 4_102_444_800 * SECOND;

const LIMITER: &str = "weir:{t}:ratelimit:cid:k";
const RECORDS: &str = "records";
const RECORDS_BY_EXPIRY: &str = "records-by-expiry";
const SHARED_KEYS: [&str; 5] = ["quota", "by-expiry", "by-name", RECORDS, RECORDS_BY_EXPIRY];

fn start_redis() -> (RedisServer, Connection) {
    let server = tokio::runtime::Runtime::new().unwrap().block_on(RedisServer::start(&[]));
    let connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    (server, connection)
}

/// Loads a bundled script that takes its time from two more arguments, and returns its SHA-1.
fn load(redis: &mut Connection, script: &str) -> String {
    const CLOCK: &str = r#"redis.call("TIME")"#;
    let source = std::fs::read_to_string(format!("{}/lua/{script}.lua", env!("OUT_DIR"))).unwrap();
    assert_eq!(source.matches(r#""TIME""#).count(), source.matches(CLOCK).count(), "an unreplaced clock");
    redis::cmd("SCRIPT").arg("LOAD").arg(source.replace(CLOCK, "{ ARGV[2], ARGV[3] }")).query(redis).unwrap()
}

#[derive(Clone, Copy, Debug)]
struct Rate {
    limit: i64,
    every: i64,
    tolerance: &'static str,
}

fn smooth(limit: i64, every: i64) -> Rate {
    Rate { limit, every, tolerance: "smooth" }
}

fn bursty(limit: i64, every: i64) -> Rate {
    Rate { limit, every, tolerance: "bursty" }
}

#[derive(Clone)]
struct Call {
    rate: Rate,
    max_wait: i64,
    record: Option<String>,
}

impl Rate {
    fn within(self, max_wait: i64) -> Call {
        Call { rate: self, max_wait, record: None }
    }

    fn at_once(self) -> Call {
        self.within(0)
    }
}

#[derive(Debug, Deserialize)]
struct Decision {
    slot: i64,
    remaining: i64,
    #[serde(default)]
    shed: bool,
    #[serde(default)]
    replayed: bool,
}

/// One limiter, and the script that decides for it.
struct Limiter {
    redis: Connection,
    sha: String,
    _server: RedisServer,
}

impl Limiter {
    fn start() -> Self {
        let (server, mut redis) = start_redis();
        let sha = load(&mut redis, "ratelimit/acquire");
        Self { redis, sha, _server: server }
    }

    fn reset(&mut self) {
        redis::cmd("FLUSHALL").exec(&mut self.redis).unwrap();
    }

    fn expires_at(&mut self) -> Option<i64> {
        let at_ms: i64 = self.redis.pexpire_time(LIMITER).unwrap();
        (at_ms > 0).then_some(at_ms * MS - EPOCH)
    }

    fn acquire(&mut self, now: i64, call: Call) -> Decision {
        self.acquire_all(now, &[call]).remove(0)
    }

    /// Decides `calls` in one run of the script.
    fn acquire_all(&mut self, now: i64, calls: &[Call]) -> Vec<Decision> {
        // What Redis would have done by now, were it on the same clock.
        if self.expires_at().is_some_and(|expiry| expiry / MS < now / MS) {
            let () = self.redis.del(LIMITER).unwrap();
        }
        let mut invocation = redis::cmd("EVALSHA");
        invocation.arg(&self.sha).arg(SHARED_KEYS.len() + calls.len()).arg(&SHARED_KEYS);
        let mut list = vec![json!(SHARED_KEYS.len())];
        for Call { rate, max_wait, record } in calls {
            invocation.arg(LIMITER);
            let arguments = json!({
                "limit": rate.limit, "every": rate.every, "tolerance": rate.tolerance,
                "max_wait": max_wait, "record": record, "quota": 10,
            });
            list.extend([json!(1), arguments]);
        }
        invocation.arg(rmp_serde::to_vec(&list).unwrap()).arg((EPOCH + now) / SECOND).arg(now % SECOND);
        let results: Vec<Vec<u8>> = invocation.query(&mut self.redis).unwrap();
        let decisions = results.iter().map(|result| rmp_serde::from_slice::<Decision>(result).unwrap());
        decisions.map(|decision| Decision { slot: decision.slot - EPOCH, ..decision }).collect()
    }
}
