//! The flags that `weir serve` and `weir doctor` share.

use std::path::PathBuf;

use clap::Args;

use crate::{config::Config, store::TlsFiles};

#[derive(Args)]
pub struct Setup {
    /// The Redis that replicas share [default: the private one, which `weir serve` starts]
    #[arg(long, env = "WEIR_REDIS_URL", value_name = "URL", hide_env_values = true)]
    pub redis_url: Option<String>,
    #[command(flatten)]
    pub tls: TlsFiles,
    /// The config file, in TOML
    #[arg(long, env = "WEIR_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Setup {
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default())
    }
}
