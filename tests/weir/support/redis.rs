//! Real Redis servers. `WEIR_TEST_REDIS_SERVER` names the program, to test another version or Valkey.

use std::process::Command;

use redis::FromRedisValue;
use redis::aio::MultiplexedConnection;
use tempfile::TempDir;

use super::{PATIENCE, Process, Signal, free_port};

/// The Redis behind an ordinary test, which must not care how it is deployed.
pub struct Redis {
    server: RedisServer,
}

impl Redis {
    pub async fn start() -> Self {
        Self { server: RedisServer::start(&[]).await }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Runs `command key args...` on the server that holds `key`.
    pub async fn on_key<T: FromRedisValue>(&self, command: &str, key: &str, args: &[&str]) -> T {
        self.server.run(&[&[command, key], args].concat()).await
    }

    /// Every stored key that matches `pattern`, sorted.
    pub async fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.server.run(&["KEYS", pattern]).await;
        keys.sort();
        keys
    }
}

/// One standalone server, for tests that configure, inspect or break it.
pub struct RedisServer {
    pub port: u16,
    process: Process,
    command: Command,
    _data: TempDir,
}

impl RedisServer {
    /// Starts a server with extra arguments, such as `["--appendonly", "yes"]`.
    pub async fn start(args: &[&str]) -> Self {
        let program = std::env::var("WEIR_TEST_REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let (port, data) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        command.arg("--dir").arg(data.path()).args(args);
        Self { port, process: Self::launch(&mut command).await, command, _data: data }
    }

    async fn launch(command: &mut Command) -> Process {
        let process = Process::spawn(command);
        process.line_with("Ready to accept connections").await;
        process
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn connect(&self) -> MultiplexedConnection {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let client = redis::Client::open(self.url()).unwrap();
        client.get_multiplexed_async_connection_with_config(&config).await.unwrap()
    }

    /// Runs one command on a connection of its own, as redis-cli would.
    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let reply = redis::cmd(words[0]).arg(&words[1..]).query_async(&mut self.connect().await).await;
        reply.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// A number from `INFO`.
    pub async fn info(&self, name: &str) -> u64 {
        self.run::<redis::InfoDict>(&["INFO"]).await.get(name).unwrap()
    }

    /// Shuts down cleanly. The data survives if the server was started with `--appendonly yes`.
    pub async fn stop(&mut self) {
        self.process.stop(Signal::SIGTERM).await;
    }

    /// Starts a stopped server again, on the same port and data.
    pub async fn start_again(&mut self) {
        self.process = Self::launch(&mut self.command).await;
    }

    /// Keeps connections open but answers nothing, like a server behind a broken network.
    pub fn freeze(&self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::SIGCONT);
    }
}
