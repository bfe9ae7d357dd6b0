//! Keeps Weir off a Redis on which its answers could be wrong.

use std::time::Duration;

use anyhow::{bail, ensure};
use deadpool_redis::PoolError;
use futures_util::future::join_all;
use redis::{ErrorKind, InfoDict, RedisError};
use serde_json::json;
use tokio::time::sleep;

use super::{Script, Store, keys, run::Request, script, url::Deployment};
use crate::model::{Error, Tenant};

pub const FORMAT_VERSION: u32 = 1;

static FORMAT: Script = script!("store/format", Chore);

/// Why Redis could not be checked yet. It may be starting too.
pub struct NotYet(pub String);

impl Store {
    /// Checks Redis, and opens the store to calls if it is fit. An error is one that waiting will not mend.
    pub async fn admit(&self, allow_eviction: bool) -> anyhow::Result<Option<NotYet>> {
        let obstacle = self.examine(allow_eviction).await?;
        if let Some(NotYet(cause)) = &obstacle {
            *self.0.objection.write() =
                Some(Error::unavailable(format!("Redis has not answered yet ({cause})")));
        }
        Ok(obstacle)
    }

    async fn examine(&self, allow_eviction: bool) -> anyhow::Result<Option<NotYet>> {
        let topology = &self.0.topology;
        if let Err(error) = topology.refresh().await {
            error.downcast_ref().map_or(Ok(()), refuse_bad_login)?;
            return Ok(Some(NotYet(error.to_string())));
        }
        let (nodes, command) = (topology.nodes(), redis::cmd("INFO"));
        let mut silent = Vec::new();
        for answer in join_all(nodes.iter().map(|node| node.link.query(&command))).await {
            match answer {
                Ok(info) => vet(&info, &topology.url.deployment, allow_eviction)?,
                // Where INFO is denied, there is nothing to see.
                Err(PoolError::Backend(error)) if matches!(error.code(), Some("ERR" | "NOPERM")) => {}
                Err(PoolError::Backend(error)) => {
                    refuse_bad_login(&error).map(|()| silent.push(error.to_string()))?
                }
                Err(error) => silent.push(error.to_string()),
            }
        }
        if silent.len() == nodes.len() {
            return Ok(silent.pop().map(NotYet));
        }
        self.check_format().await
    }

    /// Follows failovers, notices when a newer release has migrated the data, and marks a Redis that was emptied.
    pub async fn keep_up(&self) {
        let check_format = async {
            loop {
                sleep(Duration::from_secs(10)).await;
                if let Err(objection) = self.check_format().await {
                    tracing::error!(%objection, "refusing all calls");
                    *self.0.objection.write() = Some(Error::unavailable(objection));
                }
            }
        };
        tokio::join!(self.0.topology.keep_fresh(), check_format);
    }

    async fn check_format(&self) -> anyhow::Result<Option<NotYet>> {
        let ours = json!({"version": FORMAT_VERSION.to_string()});
        let request = Request::new(&FORMAT, &Tenant::default(), vec![keys::FORMAT.into()], ours);
        let stored: String = match self.send(keys::FORMAT, request).await {
            Ok(stored) => stored,
            Err(error) => return Ok(Some(NotYet(error.detail))),
        };
        ensure!(
            stored.parse().is_ok_and(|version: u32| version <= FORMAT_VERSION),
            "{} is {stored:?}, and this release knows format {FORMAT_VERSION}; run a newer Weir",
            keys::FORMAT
        );
        *self.0.objection.write() = None;
        Ok(None)
    }
}

fn refuse_bad_login(error: &RedisError) -> anyhow::Result<()> {
    if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("NOAUTH") {
        bail!("Redis refused the login; check the user and password in the Redis URL");
    }
    Ok(())
}

fn vet(info: &InfoDict, deployment: &Deployment, allow_eviction: bool) -> anyhow::Result<()> {
    if let Some(version) = info.get::<String>("redis_version") {
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        ensure!(major >= Some(7), "Redis is version {version}; use Redis 7.0 or later, or Valkey");
    }
    let mode = info.get::<String>("redis_mode").or_else(|| info.get("server_mode"));
    if let Some(mode @ ("cluster" | "sentinel")) = mode.as_deref() {
        ensure!(
            *deployment != Deployment::Standalone,
            "Redis runs in {mode} mode; begin its URL with redis+{mode}://"
        );
    }
    if let Some(policy) = info.get::<String>("maxmemory_policy") {
        ensure!(
            policy == "noeviction" || allow_eviction,
            "Redis has maxmemory-policy {policy}, so it can evict a claim and let a second original through; \
             set it to noeviction, or accept that with `allow_eviction = true` in the config file"
        );
    }
    Ok(())
}
