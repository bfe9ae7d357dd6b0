//! Which API server Weir calls, with which credentials, and through which proxy.

use std::{env, path::Path, time::Duration};

use anyhow::{Context, anyhow};
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::{
    Client, Config, Error,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::loopback::is_this_machine;

pub const NO_CREDENTIALS: &str = "cannot get the credentials that the kubeconfig names";
const BAD_PROXY: &str = "the proxy in the kubeconfig's `proxy-url` or in HTTPS_PROXY cannot be used; \
                         write it as http://host:port, or with https or socks5";

pub async fn client(kubeconfig: Option<&Path>, connect_timeout: Duration) -> anyhow::Result<Client> {
    let file = match kubeconfig {
        Some(path) => Kubeconfig::read_from(path).map(Some),
        None => Kubeconfig::from_env(),
    };
    let mut config = match file.map_err(explain)? {
        Some(file) => config_from(file).await?,
        None => Config::incluster()
            .context("Weir is not in a cluster; set `kubeconfig` under [kubernetes], or KUBECONFIG")?,
    };
    // Only the dispatcher knows whether an action may be repeated.
    config.default_retry = false;
    config.connect_timeout = Some(connect_timeout);
    // kube's own messages quote a proxy's password, and a credential plugin's output.
    config.try_into().map_err(|error| match error {
        Error::ProxyProtocolUnsupported { .. } => anyhow!(BAD_PROXY),
        Error::Auth(_) => anyhow!("{NO_CREDENTIALS}; try it with `kubectl version`"),
        other => other.into(),
    })
}

async fn config_from(file: Kubeconfig) -> anyhow::Result<Config> {
    let named_proxy = proxy_named_in(&file).map(str::to_owned);
    let options = KubeConfigOptions::default();
    let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(explain)?;
    let proxy = match named_proxy {
        _ if is_this_machine(config.cluster_url.host()) => None,
        // As in kubectl, NO_PROXY does not overrule the kubeconfig.
        Some(named) => Some(named),
        None if !takes_https_proxy(&config.cluster_url) => None,
        None => config.proxy_url.as_ref().map(Uri::to_string),
    };
    let with_scheme = |proxy: String| if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    config.proxy_url = proxy.map(|proxy| with_scheme(proxy).parse()).transpose().context(BAD_PROXY)?;
    Ok(config)
}

fn proxy_named_in(file: &Kubeconfig) -> Option<&str> {
    let current = file.current_context.as_ref()?;
    let context = file.contexts.iter().find(|named| named.name == *current)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|proxy| !proxy.is_empty())
}

/// Reads NO_PROXY as webhooks do, so that a domain covers its subdomains. To kube it covers only itself.
fn takes_https_proxy(server: &Uri) -> bool {
    let exempt = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
    Matcher::builder().https("http://any-proxy").no(exempt).build().intercept(server).is_some()
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's report quotes the file, which holds credentials.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig is malformed; try it with `kubectl config view`")
        }
        KubeconfigError::ParseProxyUrl(_) => anyhow!(BAD_PROXY),
        KubeconfigError::ParseNoProxy(cause) => anyhow!(
            "NO_PROXY cannot be read: {cause}; list hosts, addresses and ranges with one comma between them"
        ),
        other => other.into(),
    }
}
