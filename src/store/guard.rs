//! Keeps Weir off a Redis on which its answers could be wrong.

use std::time::Duration;

use anyhow::{bail, ensure};
use deadpool_redis::PoolError;
use redis::{ErrorKind, InfoDict};
use serde_json::json;
use tokio::time::sleep;

use super::{Script, Store, keys, lane::Request, script};
use crate::model::{Error, Tenant};

pub const FORMAT_VERSION: u32 = 1;

static FORMAT: Script = script!("store/format", Chore);

impl Store {
    /// Checks Redis, and opens the store to calls if it is fit. False means that it did not answer.
    pub async fn admit(&self, allow_eviction: bool) -> anyhow::Result<bool> {
        let node = self.0.topology.node_for(&Tenant::default());
        match node.link.query(&redis::cmd("INFO")).await {
            Ok(info) => vet(&info, allow_eviction)?,
            Err(PoolError::Backend(error))
                if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("NOAUTH") =>
            {
                bail!("Redis refused the login; check the user and password in the Redis URL")
            }
            // Where INFO is denied there is nothing to see, and the format check tells if Redis answers.
            Err(PoolError::Backend(error)) if error.code().is_some_and(|code| code != "LOADING") => {}
            Err(_) => return Ok(false),
        }
        self.check_format().await
    }

    /// Notices when a newer release has migrated the data, and marks a Redis that was emptied.
    pub async fn keep_checking_format(self) {
        loop {
            sleep(Duration::from_secs(10)).await;
            if let Err(objection) = self.check_format().await {
                tracing::error!(%objection, "refusing all calls");
                *self.0.objection.write() = Some(Error::unavailable(objection));
            }
        }
    }

    async fn check_format(&self) -> anyhow::Result<bool> {
        let ours = json!({"version": FORMAT_VERSION.to_string()});
        let request = Request::new(&FORMAT, &Tenant::default(), vec![keys::FORMAT.into()], ours);
        let Ok(stored) = self.send::<String>(request).await else {
            return Ok(false);
        };
        ensure!(
            stored.parse().is_ok_and(|version: u32| version <= FORMAT_VERSION),
            "{} is {stored:?}, and this release knows format {FORMAT_VERSION}; run a newer Weir",
            keys::FORMAT
        );
        *self.0.objection.write() = None;
        Ok(true)
    }
}

fn vet(info: &InfoDict, allow_eviction: bool) -> anyhow::Result<()> {
    if let Some(version) = info.get::<String>("redis_version") {
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        ensure!(major >= Some(7), "Redis is version {version}; use Redis 7.0 or later, or Valkey");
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
