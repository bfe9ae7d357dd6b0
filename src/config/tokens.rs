//! Tokens, and what each one grants. The file holds only their hashes.

use serde::{Deserialize, Deserializer, de::Error as _};
use toml::Spanned;

use super::Mistake;
use crate::{
    input::{choice, deserialize_field},
    model::Tenant,
};

choice! {
    /// Each role may do all that those before it may.
    pub enum Role {
        Viewer = "viewer",
        Runner = "runner",
        Admin = "admin",
    }
}

#[derive(Clone, PartialEq)]
pub enum Tenants {
    All,
    Only(Vec<Tenant>),
}

impl Tenants {
    pub fn parse(names: &[String]) -> Result<Self, String> {
        let fix = "list tenants of 1-64 characters of A-Za-z0-9_-, or write [\"*\"] for all";
        match names {
            [] => Err(format!("no tenant is named; {fix}")),
            [only] if only == "*" => Ok(Self::All),
            _ => (names.iter().map(|name| Tenant::new(name)).collect::<Result<_, _>>())
                .map(Self::Only)
                .map_err(|complaint| format!("a tenant {complaint}; {fix}")),
        }
    }

    /// The tenant if it is one of these, and otherwise the first of these.
    pub fn or_own<'a>(&'a self, tenant: &'a Tenant) -> &'a Tenant {
        match self {
            Self::Only(tenants) if !tenants.contains(tenant) => &tenants[0],
            _ => tenant,
        }
    }

    pub fn include(&self, tenant: &Tenant) -> bool {
        match self {
            Self::All => true,
            Self::Only(tenants) => tenants.contains(tenant),
        }
    }
}

impl<'de> Deserialize<'de> for Tenants {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&Vec::deserialize(from)?).map_err(D::Error::custom)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    name: String,
    #[serde(deserialize_with = "digest")]
    pub sha256: [u8; 32],
    tenants: Tenants,
    #[serde(deserialize_with = "deserialize_field")]
    role: Role,
    #[serde(default)]
    pub(super) actions: Vec<String>,
}

/// The message never quotes the value: it may be the token itself, pasted by mistake.
fn digest<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
    hex::FromHex::from_hex(String::deserialize(from)?)
        .map_err(|_| D::Error::custom("this is no SHA-256; use the 64 hex digits that `weir token` prints"))
}

pub(super) fn check(tokens: &[Spanned<Token>]) -> Result<(), Mistake> {
    for (position, token) in tokens.iter().enumerate() {
        if let Some(twin) =
            tokens[..position].iter().find(|twin| twin.as_ref().sha256 == token.as_ref().sha256)
        {
            let message = format!("same token as {:?}; make another with `weir token`", twin.as_ref().name);
            return Err(Mistake(token.span(), message));
        }
    }
    Ok(())
}

/// What a caller may do.
pub struct Grant {
    /// The token's name, if there was a token.
    pub name: Option<String>,
    pub tenants: Tenants,
    pub role: Role,
    actions: Vec<String>,
}

impl Grant {
    /// The configured actions that it may dispatch, retry and cancel. None means all.
    pub fn actions(&self) -> Option<&[String]> {
        (self.role != Role::Admin).then_some(&self.actions)
    }

    pub fn everything(name: Option<&str>) -> Self {
        Self { name: name.map(Into::into), tenants: Tenants::All, role: Role::Admin, actions: Vec::new() }
    }
}

impl From<&Token> for Grant {
    fn from(token: &Token) -> Self {
        let Token { name, tenants, role, actions, .. } = token;
        Self { name: Some(name.clone()), tenants: tenants.clone(), role: *role, actions: actions.clone() }
    }
}
