//! `weir token`

use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use sha2::{Digest, Sha256};

use crate::{
    config::{Role, Tenants},
    input::{Field, Json},
};

#[derive(Args)]
pub struct NewToken {
    /// What the audit log calls the token
    #[arg(long, default_value = "runner")]
    name: String,
    /// A tenant that it may act for, or * for all; repeatable
    #[arg(
        long = "tenant",
        alias = "tenants",
        value_name = "TENANT",
        default_value = "default",
        value_delimiter = ','
    )]
    tenants: Vec<String>,
    /// viewer, runner or admin
    #[arg(long, default_value = "runner")]
    role: String,
    /// An action that it may dispatch; repeatable
    #[arg(long = "action", alias = "actions", value_name = "ACTION", value_delimiter = ',')]
    actions: Vec<String>,
}

impl NewToken {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let role = Role::read(&Json::text(&self.role)).map_err(|complaint| anyhow!("--role {complaint}"))?;
        Tenants::parse(&self.tenants).map_err(|complaint| anyhow!("--tenant: {complaint}"))?;

        let token = format!("weir_{}", hex::encode(rand::random::<[u8; 24]>()));
        println!("{token}\n");
        println!("[[tokens]]");
        println!("name = {}", toml::Value::from(self.name));
        println!("sha256 = \"{}\"", hex::encode(Sha256::digest(&token)));
        println!("tenants = {}", toml::Value::from(self.tenants));
        println!("role = \"{}\"", role.as_str());
        if !self.actions.is_empty() {
            println!("actions = {}", toml::Value::from(self.actions));
        }
        Ok(ExitCode::SUCCESS)
    }
}
