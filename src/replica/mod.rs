//! Puts a replica together, runs it, and drains it.

mod listener;
mod logging;
mod private_redis;

use std::{env, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use crate::{
    actions::Actions,
    config::Config,
    dispatch,
    http::{self, Access},
    service::{Metrics, Service},
    store::{NotYet, RedisUrl, Store, TlsFiles},
};
use private_redis::PrivateRedis;

pub struct Options {
    pub listen: String,
    pub config: Config,
    /// None starts a private Redis, which keeps its data in `data_dir`.
    pub redis_url: Option<String>,
    pub tls: TlsFiles,
    pub data_dir: Option<PathBuf>,
    pub admin_token: Option<String>,
    pub open: bool,
}

/// Returns once the replica has drained, or has found its setup unfit.
pub fn run(options: Options) -> anyhow::Result<()> {
    logging::start();
    // The CEL evaluator's frames are large, and a stack takes memory only as it is used.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(32 << 20).build()?;
    runtime.block_on(start(options))
}

async fn start(options: Options) -> anyhow::Result<()> {
    let access = Access::new(&options.config, options.admin_token.as_deref(), options.open);
    let listener = listener::bind(&options.listen, &access)?;

    let mut private = None;
    let url = match &options.redis_url {
        Some(url) => url.clone(),
        None => {
            let redis = private.insert(start_private_redis(&options, listener.local_addr()?).await?);
            format!("redis://127.0.0.1:{}", redis.port)
        }
    };
    let outcome =
        async { serve(listener, options.config, access, RedisUrl::parse(&url, &options.tls)?).await }.await;
    if let Some(redis) = private {
        redis.stop().await;
    }
    outcome
}

async fn start_private_redis(options: &Options, weir: SocketAddr) -> anyhow::Result<PrivateRedis> {
    let directory = (options.data_dir.clone())
        .or_else(|| Some(env::home_dir()?.join(".local/share/weir")))
        .context("there is no home folder; pass --data-dir")?;
    // After a port that the system picked, it may give the next one to another program at any moment.
    let preferred_port = if options.listen.ends_with(":0") { 0 } else { weir.port().wrapping_add(1) };
    let redis = PrivateRedis::start(&directory, preferred_port).await?;
    let redis_cli = format!("redis-cli -p {}", redis.port);
    tracing::info!(redis_cli, data_dir = %directory.display(), "started a private Redis");
    Ok(redis)
}

async fn serve(listener: TcpListener, config: Config, access: Access, url: RedisUrl) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let metrics = Metrics::default();
    let store = Store::new(url, config.min_replicas.get(), metrics.store.clone());
    let allow_eviction = config.allow_eviction.get();
    let actions = Actions::from_config(&config).await?;
    let service = Arc::new(Service::new(config, store.clone(), metrics, actions));

    let mut obstacle = store.open_if_fit(allow_eviction).await?;
    if let Some(NotYet(cause)) = &obstacle {
        tracing::warn!(cause, "Redis does not answer; calls get 503 until it does");
    }
    let guard = async {
        while obstacle.is_some() {
            sleep(Duration::from_millis(250)).await;
            obstacle = store.open_if_fit(allow_eviction).await?;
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
