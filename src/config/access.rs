//! Who may call a replica.

use std::{collections::HashMap, sync::Arc};

use sha2::{Digest, Sha256};

use super::{Config, tokens::Grant};

pub enum Access {
    /// Looked up by hash, so timing tells nothing about a token.
    Tokens(HashMap<[u8; 32], Arc<Grant>>),
    /// No token is configured, and everyone on this machine is an admin.
    Local(Arc<Grant>),
    Open(Arc<Grant>),
}

impl Access {
    pub fn new(config: &Config, admin_token: Option<&str>, open: bool) -> Self {
        let configured = config.tokens.iter().map(|token| (token.as_ref().sha256, token.as_ref().into()));
        let admin = admin_token.map(|token| (Sha256::digest(token).into(), Grant::everything(Some("admin"))));
        let tokens: HashMap<_, _> =
            configured.chain(admin).map(|(hash, grant)| (hash, Arc::new(grant))).collect();
        match (tokens.is_empty(), open) {
            (false, _) => Self::Tokens(tokens),
            (true, false) => Self::Local(Grant::everything(None).into()),
            (true, true) => Self::Open(Grant::everything(None).into()),
        }
    }

    pub fn needs_token(&self) -> bool {
        matches!(self, Self::Tokens(_))
    }
}
