//! Tokens, roles and tenants, and the guards on a replica that has no token.

use sha2::{Digest, Sha256};

use crate::support::input::*;
use crate::support::*;

#[tokio::test]
async fn each_role_may_do_what_the_one_below_may_and_more() {
    let config = token("viewer", "viewer", &["acme"])
        + &token("runner", "runner", &["acme"])
        + &token("admin", "admin", &["acme"])
        + &token("root", "admin", &["*"]);
    let weir = Service::with_config(&config).await;
    let ranks = ["viewer", "runner", "admin", "root"];
    let keyed = |fields| with(&key("k"), fields);
    let limits = ["a", "b"].map(|name| with(&key(name), json!({"limit": 1, "every": "1s"})));

    for (least, operation, input) in [
        ("viewer", "dedup/view", key("k")),
        ("viewer", "dedup/wait", key("k")),
        ("viewer", "dedup/list", json!({"scope": "cid"})),
        ("viewer", "ratelimit/view", key("k")),
        ("viewer", "ratelimit/list", json!({"scope": "cid"})),
        ("viewer", "concurrency/view", key("k")),
        ("viewer", "concurrency/list", json!({"scope": "cid"})),
        ("viewer", "batch", json!({"calls": [{"op": "dedup/view", "input": key("k")}]})),
        ("viewer", "workflows/validate", json!({"workflow": include_str!("../../examples/phishing.yaml")})),
        ("viewer", "quota/view", json!({})),
        ("viewer", "definitions/list", json!({})),
        ("viewer", "access/view", json!({})),
        ("runner", "dedup/claim", claim("k", 60)),
        ("runner", "dedup/set-metadata", metadata("k", "x")),
        ("runner", "dedup/confirm", key("k")),
        ("runner", "dedup/renew", keyed(json!({"lease": 60}))),
        ("runner", "dedup/delete", key("k")),
        ("runner", "ratelimit/acquire", rate("k", "smooth", 1, "1s")),
        ("runner", "ratelimit/delete", key("k")),
        ("runner", "ratelimit/acquire-all", json!({"limits": limits, "max_wait": 0})),
        ("runner", "ratelimit/pause", keyed(json!({"duration": 1}))),
        ("runner", "ratelimit/cancel", keyed(json!({"request_id": "r"}))),
        ("runner", "concurrency/acquire", keyed(json!({"limit": 1, "lease": 60, "max_wait": 0}))),
        ("runner", "concurrency/renew", keyed(json!({"permit": "p", "lease": 60}))),
        ("runner", "concurrency/release", keyed(json!({"permit": "p"}))),
        ("admin", "definitions/delete", json!({"definition_id": "wf"})),
        ("root", "quota/set", json!({"dedup": 5})),
    ] {
        weir.try_call(operation, input.clone()).await.problem(401, "unauthorized");
        let (refused, allowed) = ranks.split_at(ranks.iter().position(|rank| *rank == least).unwrap());
        let client = |name: &str| weir.token(&format!("{name}-secret")).tenant("acme");
        for name in refused {
            client(name).try_call(operation, input.clone()).await.problem(403, "forbidden");
        }
        for name in allowed {
            client(name).call(operation, input.clone()).await;
        }
    }
}

#[tokio::test]
async fn the_tenant_is_the_header_or_the_tokens_only_tenant_or_default() {
    let config = token("one", "runner", &["acme"])
        + &token("two", "runner", &["acme", "globex"])
        + &token("all", "runner", &["*"]);
    let weir = Service::with_config(&config).await;
    let [one, two, all] = ["one-secret", "two-secret", "all-secret"].map(|secret| weir.token(secret));

    one.call("dedup/claim", claim("one", 60)).await;
    two.tenant("globex").call("dedup/claim", claim("two", 60)).await;
    all.call("dedup/claim", claim("all", 60)).await;
    for outsider in [one.tenant("globex"), one.tenant("ACME"), two] {
        outsider.try_call("dedup/claim", claim("no", 60)).await.problem(403, "forbidden");
    }
    let stored = ["weir:{acme}:dedup:cid:one", "weir:{default}:dedup:cid:all", "weir:{globex}:dedup:cid:two"];
    assert_eq!(weir.redis.keys("*:dedup:cid:*").await, stored);
}

#[tokio::test]
async fn only_the_token_itself_is_accepted_and_none_is_logged() {
    let redis = Redis::start().await;
    let mut weir =
        Replica::spawn(serve_command(&redis.url()).env("WEIR_ADMIN_TOKEN", "the-admins-long-secret")).await;
    let hash = hex::encode(Sha256::digest("the-admins-long-secret"));
    for wrong in ["Bearer", "Bearer wrong-secret", "Basic the-admins-long-secret", &format!("Bearer {hash}")]
    {
        let reply = weir.header("authorization", wrong).try_call("quota/view", json!({})).await;
        reply.problem(401, "unauthorized");
        assert!(
            reply.headers.contains_key("www-authenticate") && !reply.body.contains("secret"),
            "{reply:?}"
        );
    }
    weir.token("the-admins-long-secret").tenant("any").call("quota/set", json!({"dedup": 5})).await;

    weir.process.stop(Signal::SIGTERM).await;
    assert!(!(weir.process.stdout() + &weir.process.stderr()).contains("-secret"));
}

#[tokio::test]
async fn weir_token_prints_a_new_token_and_the_block_that_admits_it() {
    let mint = async || {
        let arguments = ["token", "--name", "n8n \"prod\"", "--tenant", "acme", "--role", "runner"];
        let mut process = Process::spawn(&mut weir_command(&arguments));
        assert!(process.exited().await.success());
        let output = process.stdout();
        let (secret, block) = output.split_once('\n').unwrap();
        (secret.to_owned(), block.to_owned())
    };
    let ((secret, block), (other_secret, _)) = (mint().await, mint().await);
    assert!(secret.len() >= 32 && !block.contains(&secret), "{secret}\n{block}");

    let weir = Service::with_config(&block).await;
    weir.token(&secret).tenant("acme").call("dedup/claim", claim("k", 60)).await;
    weir.token(&secret)
        .try_call("definitions/delete", json!({"definition_id": "wf"}))
        .await
        .problem(403, "forbidden");
    weir.token(&other_secret).try_call("quota/view", json!({})).await.problem(401, "unauthorized");
}

#[tokio::test]
async fn with_no_token_a_foreign_origin_or_host_is_refused_unless_open() {
    let guarded = Service::start().await;
    let open = Replica::spawn(serve_command(&guarded.redis.url()).arg("--open")).await;
    for (header, value) in [
        ("origin", "https://elsewhere.example"),
        ("origin", "http://localhost.elsewhere.example"),
        ("origin", "null"),
        ("host", "elsewhere.example"),
        ("host", "127.0.0.1.elsewhere.example:7420"),
    ] {
        guarded.header(header, value).try_call("quota/view", json!({})).await.problem(403, "forbidden");
        open.header(header, value).call("quota/view", json!({})).await;
    }
    for host in [guarded.address.as_str(), "localhost:7420", "[::1]:7420"] {
        guarded
            .header("host", host)
            .header("origin", &format!("http://{host}"))
            .call("quota/view", json!({}))
            .await;
    }
}

#[tokio::test]
async fn the_get_pages_need_no_token_and_show_no_tenants_data() {
    let weir = Service::with_config(&token("runner", "runner", &["zebra-corp"])).await;
    weir.token("runner-secret").call("dedup/claim", claim("zebra-key", 60)).await;
    for path in ["/healthz", "/readyz", "/metrics", "/openapi.json", "/docs", "/"] {
        let page = weir.get(path).await;
        assert_eq!(page.status, 200, "{path}");
        assert!(!page.body.contains("zebra"), "{path}: {}", page.body);
    }
}
