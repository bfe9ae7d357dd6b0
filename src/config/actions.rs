//! The `[actions.*]` and `[kubernetes]` sections: what Weir may do, for whom, and where.

use std::{collections::BTreeMap, ops::Range, path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::{Spanned, Value};
use url::Url;

use super::{Config, Mistake, Setting, Tenants};
use crate::{
    input::{Count, Field, choice},
    model::{ActionName, DAY, Span, SpanOrZero, Tenant},
};

choice! {
    pub enum BuiltIn {
        Alertmanager = "alertmanager",
        Label = "label",
        Annotate = "annotate",
        Evict = "evict",
        PatchNetworkPolicy = "patch-networkpolicy",
        RevokeSaToken = "revoke-sa-token",
    }
}

choice! {
    pub enum Kind {
        Webhook = "webhook",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionConfig {
    kind: Option<Setting<Kind>>,
    pub tenants: Tenants,
    window: Option<Setting<Span<DAY>>>,
    max_wait: Option<Setting<SpanOrZero<{ 5 * DAY }, 1>>>,
    tries: Option<Setting<Count<1, 100>>>,
    workers: Option<Setting<Count<1, 4096>>>,
    url: Option<Spanned<Endpoint>>,
    secret: Option<Spanned<SigningKey>>,
    idempotent: Option<Spanned<Setting<bool>>>,
}

impl ActionConfig {
    /// `None` for a webhook, which may take any name.
    pub fn built_in(&self, name: &ActionName) -> Option<BuiltIn> {
        BuiltIn::ALL.iter().copied().find(|known| self.kind.is_none() && known.as_str() == name.as_str())
    }

    pub fn window(&self) -> Option<Duration> {
        self.window.map(|window| window.get())
    }

    pub fn max_wait(&self) -> Option<Duration> {
        self.max_wait.map(|max_wait| max_wait.0.0)
    }

    pub fn tries(&self) -> u64 {
        self.tries.map_or(3, |tries| tries.get())
    }

    pub fn workers(&self) -> usize {
        self.workers.map_or(usize::MAX, |workers| workers.get() as usize)
    }

    pub fn url(&self) -> Option<&Url> {
        self.url.as_ref().map(|url| &url.as_ref().0)
    }

    pub fn signing_key(&self) -> Option<&[u8]> {
        self.secret.as_ref().map(|secret| secret.as_ref().0.as_slice())
    }

    pub fn idempotent(&self) -> bool {
        self.idempotent.as_ref().is_some_and(|idempotent| idempotent.as_ref().get())
    }

    fn check(&self, name: &Spanned<ActionName>, kubernetes: &Kubernetes) -> Result<(), Mistake> {
        let mistake = |complaint: String| Mistake(name.span(), format!("the action `{name}` {complaint}"));
        let built_in = self.built_in(name.as_ref());
        if built_in.is_none() && self.kind.is_none() {
            let names = BuiltIn::expected();
            return Err(mistake(format!("is not built in; add kind = \"webhook\", or name {names}")));
        }
        let posts = matches!(built_in, None | Some(BuiltIn::Alertmanager));
        let misplaced = [
            (span(&self.url).filter(|_| !posts), "webhooks and `alertmanager`"),
            (span(&self.secret).filter(|_| built_in.is_some()), "webhooks"),
            (span(&self.idempotent).filter(|_| built_in.is_some()), "webhooks"),
        ];
        if let Some((Some(span), owners)) = misplaced.into_iter().find(|(span, _)| span.is_some()) {
            return Err(Mistake(span, format!("this is only for {owners}; remove it from `{name}`")));
        }
        match self.url {
            Some(_) => Ok(()),
            None if posts => Err(mistake("has no `url`; add url = \"https://...\"".into())),
            None => kubernetes.serves(&self.tenants).map_err(mistake),
        }
    }
}

fn span<T>(setting: &Option<Spanned<T>>) -> Option<Range<usize>> {
    setting.as_ref().map(Spanned::span)
}

/// A URL may hold a password or a key, so no message quotes it.
struct Endpoint(Url);

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let url = Value::deserialize(from)?.as_str().and_then(|text| Url::parse(text).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https")).map(Self).ok_or_else(|| {
            D::Error::custom("this is no HTTP URL; write http:// or https://, a host, and any port and path")
        })
    }
}

/// A secret in the form of Standard Webhooks.
struct SigningKey(Vec<u8>);

impl<'de> Deserialize<'de> for SigningKey {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let secret = Value::deserialize(from)?;
        let key = secret.as_str().and_then(|text| BASE64_STANDARD.decode(text.strip_prefix("whsec_")?).ok());
        key.filter(|key| !key.is_empty()).map(Self).ok_or_else(|| {
            D::Error::custom(
                "this is no signing secret; write whsec_ and then what `openssl rand -base64 32` prints",
            )
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub kubeconfig: Option<PathBuf>,
    pub namespaces: BTreeMap<Tenant, Namespaces>,
}

impl Kubernetes {
    /// The complaint, if an action for these tenants could never run.
    fn serves(&self, tenants: &Tenants) -> Result<(), String> {
        if cfg!(not(feature = "kubernetes")) {
            return Err("is not in this build; build Weir with the `kubernetes` feature".into());
        }
        let lacking = match tenants {
            Tenants::All => self.namespaces.is_empty().then_some("<tenant>"),
            Tenants::Only(tenants) => {
                tenants.iter().find(|tenant| !self.namespaces.contains_key(tenant)).map(Tenant::as_str)
            }
        };
        lacking.map_or(Ok(()), |tenant| {
            Err(format!(
                "would reach no namespace; under [kubernetes], add namespaces = {{ {tenant} = [\"prod\"] }}"
            ))
        })
    }
}

/// Where a tenant's Kubernetes actions may reach.
#[derive(Clone)]
#[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
pub enum Namespaces {
    /// Cluster-scoped objects too.
    All,
    Only(Vec<String>),
}

impl<'de> Deserialize<'de> for Namespaces {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let names = Vec::<String>::deserialize(from)?;
        let is_namespace = |name: &String| {
            (1..=63).contains(&name.len()) && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        };
        match names.as_slice() {
            [only] if only == "*" => Ok(Self::All),
            [_, ..] if names.iter().all(is_namespace) => Ok(Self::Only(names)),
            _ => Err(D::Error::custom(
                "list namespaces of 1-63 characters of a-z0-9-, or write [\"*\"] for the whole cluster",
            )),
        }
    }
}

pub(super) fn check(config: &Config) -> Result<(), Mistake> {
    for (name, action) in &config.actions {
        action.check(name, &config.kubernetes)?;
    }
    let is_configured = |listed: &str| config.actions.keys().any(|name| name.as_ref().as_str() == listed);
    for token in &config.tokens {
        if let Some(listed) = token.as_ref().actions.iter().find(|listed| !is_configured(listed)) {
            let message = format!(
                "the token lists the action {listed:?}, which is not configured; \
                 give it an [actions.<name>] section, or take it off the list"
            );
            return Err(Mistake(token.span(), message));
        }
    }
    Ok(())
}
