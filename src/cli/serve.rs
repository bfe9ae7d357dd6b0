//! `weir serve`

use std::{
    env,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::{Args, builder::BoolishValueParser};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tracing_subscriber::EnvFilter;

use super::setup::Setup;
use crate::{
    config::Config,
    dispatch::{self, Actions},
    http::{self, Access},
    service::{Metrics, Service},
    store::{NotYet, PrivateRedis, RedisUrl, Store},
};

#[derive(Args)]
pub struct Serve {
    /// The address to serve on; port 0 picks a free one
    #[arg(long, env = "WEIR_LISTEN", default_value = "127.0.0.1:7420")]
    listen: String,
    #[command(flatten)]
    setup: Setup,
    /// Where the private Redis keeps its data [default: ~/.local/share/weir]
    #[arg(long, env = "WEIR_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// With no token configured, serve beyond loopback, and make everyone an admin
    #[arg(long, env = "WEIR_OPEN", value_parser = BoolishValueParser::new())]
    open: bool,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        // The CEL evaluator's frames are large, and a stack takes memory only as it is used.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(32 << 20).build()?;
        runtime.block_on(self.start())
    }

    async fn start(self) -> anyhow::Result<ExitCode> {
        start_logging();
        let config = self.setup.config()?;
        let access = Access::new(&config, admin_token()?.as_deref(), self.open);
        let listener = self.bind(&access)?;

        let mut private = None;
        let url = match &self.setup.redis_url {
            Some(url) => url.clone(),
            None => {
                let redis = private.insert(self.start_private_redis(listener.local_addr()?).await?);
                format!("redis://127.0.0.1:{}", redis.port)
            }
        };
        let outcome =
            async { serve(listener, config, access, RedisUrl::parse(&url, &self.setup.tls)?).await }.await;
        if let Some(redis) = private {
            redis.stop().await;
        }
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn bind(&self, access: &Access) -> anyhow::Result<TcpListener> {
        let address = (self.listen.to_socket_addrs().ok().and_then(|mut found| found.next()))
            .with_context(|| format!("--listen {:?} is no address; write host:port", self.listen))?;
        ensure!(
            address.ip().is_loopback() || !matches!(access, Access::Local(_)),
            "with no token configured Weir serves only on loopback; set WEIR_ADMIN_TOKEN, add [[tokens]] to the \
             config file, or pass --open to make everyone who can reach {address} an admin"
        );
        // Every held request is an open socket, and the usual soft limit is 1,024.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));

        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket
            .bind(address)
            .with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
        Ok(socket.listen(4096)?)
    }

    async fn start_private_redis(&self, weir: SocketAddr) -> anyhow::Result<PrivateRedis> {
        let directory = (self.data_dir.clone())
            .or_else(|| Some(env::home_dir()?.join(".local/share/weir")))
            .context("there is no home folder; pass --data-dir")?;
        // Beside a port that was picked at random, the next one may be about to be given to someone else.
        let preferred_port = if self.listen.ends_with(":0") { 0 } else { weir.port().wrapping_add(1) };
        let redis = PrivateRedis::start(&directory, preferred_port).await?;
        let redis_cli = format!("redis-cli -p {}", redis.port);
        tracing::info!(redis_cli, data_dir = %directory.display(), "started a private Redis");
        Ok(redis)
    }
}

fn start_logging() {
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new("warn,weir=info"));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
}

fn admin_token() -> anyhow::Result<Option<String>> {
    let token = env::var_os("WEIR_ADMIN_TOKEN").map(|token| token.to_string_lossy().trim().to_owned());
    // An unset secret in a deployment must not quietly switch access control off.
    ensure!(token.as_deref() != Some(""), "WEIR_ADMIN_TOKEN is empty; give it a token, or unset it");
    Ok(token)
}

async fn serve(listener: TcpListener, config: Config, access: Access, url: RedisUrl) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let metrics = Metrics::default();
    let store = Store::new(url, config.min_replicas.get(), metrics.store.clone());
    let allow_eviction = config.allow_eviction.get();
    let actions = Actions::from_config(&config).await?;
    let service = Arc::new(Service::new(config, store.clone(), metrics, actions));

    let mut obstacle = store.admit(allow_eviction).await?;
    if let Some(NotYet(cause)) = &obstacle {
        tracing::warn!(cause, "Redis does not answer; calls get 503 until it does");
    }
    let guard = async {
        while obstacle.is_some() {
            sleep(Duration::from_millis(250)).await;
            obstacle = store.admit(allow_eviction).await?;
        }
        store.keep_up().await;
        anyhow::Ok(())
    };
    let drain_on_signal = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        service.draining.cancel();
        // Actions that are running get their full time, and a moment to be recorded.
        service.tasks.close();
        let _ = timeout(
            service.config.dispatch.action_timeout.get() + Duration::from_secs(3),
            service.tasks.wait(),
        )
        .await;
    };

    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    tokio::spawn(dispatch::work(service.clone()));
    let server = tokio::spawn(http::serve(listener, service.clone(), access));
    tokio::select! {
        refusal = guard => refusal,
        (served, ()) = async { tokio::join!(server, drain_on_signal) } => Ok(served?),
    }
}
