//! Puts a replica together, runs it, and drains it.

mod descriptors;
mod listener;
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

/// Returns once the replica has drained, has found its setup unfit, or has lost a task that it needs.
pub fn run(options: Options) -> anyhow::Result<()> {
    // The CEL evaluator's frames are large, and a stack takes memory only as it is used.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(32 << 20).build()?;
    let outcome = runtime.block_on(start(options));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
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
    let serving =
        async { serve(listener, options.config, access, RedisUrl::parse(&url, &options.tls)?).await };
    match private {
        Some(redis) => redis.keep_running_during(serving).await,
        None => serving.await,
    }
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

async fn serve(
    listener: TcpListener,
    mut config: Config,
    access: Access,
    url: RedisUrl,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (open_files, seeds) = (descriptors::raise_limit()?, url.seeds.len());
    let metrics = Metrics::default();
    let store = Store::new(url, config.min_replicas.get(), metrics.store.clone());
    let allow_eviction = config.allow_eviction.get();
    let actions = Actions::from_config(&config).await?;

    let mut obstacle = store.open_if_fit(allow_eviction).await?;
    if let Some(NotYet(cause)) = &obstacle {
        tracing::warn!(cause, "Redis does not answer; calls get 503 until it does");
    }
    let most_connections = descriptors::divide(open_files, store.primaries().max(seeds), &mut config);
    let service = Arc::new(Service::new(config, store.clone(), metrics, actions));

    // This runs on the main task, so a panic in it ends the replica.
    let guard = async {
        while obstacle.is_some() {
            sleep(Duration::from_millis(250)).await;
            obstacle = store.open_if_fit(allow_eviction).await?;
        }
        store.keep_up(allow_eviction).await;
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
        Ok(())
    };

    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let workers = tokio::spawn(dispatch::work(service.clone()));
    let server = tokio::spawn(http::serve(listener, service.clone(), access, most_connections));
    tokio::select! {
        refusal = guard => refusal,
        Err(death) = workers => Err(death).context("the dispatcher died"),
        served = async { tokio::try_join!(server, drain_on_signal) } => served.map(drop).context("the server died"),
    }
}
