//! What the Kubernetes actions refuse outright, which needs no API server.

use super::api_server::weir_calling;
use super::*;

async fn weir_without_a_cluster() -> Service {
    weir_calling(&format!("http://127.0.0.1:{}", free_port())).await
}

fn on_pod(changes: Value, action: &str, params: Value) -> Value {
    violation(&with(&pod("api"), changes), action, params)
}

fn label(params: Value) -> Value {
    on_pod(json!({}), "label", params)
}

fn policy(params: Value) -> Value {
    on_pod(json!({}), "patch-networkpolicy", with(&json!({"targetName": "p", "patch": {"spec": {}}}), params))
}

#[tokio::test]
async fn bad_input_is_refused_by_field_and_nothing_is_stored() {
    let weir = weir_without_a_cluster().await;
    let metadata = |metadata: Value| policy(json!({"patch": {"metadata": metadata}}));
    let spec = |spec: Value| policy(json!({"patch": {"spec": spec}}));
    for (violation, field) in [
        (label(json!({})), "params.key"),
        (label(json!({"key": "a b"})), "params.key"),
        (label(json!({"key": "Example.com/a"})), "params.key"),
        (label(json!({"key": "k", "value": "a b"})), "params.value"),
        (label(json!({"key": "k", "valeu": "v"})), "params.valeu"),
        (on_pod(json!({"gvk": ""}), "annotate", json!({"key": "k"})), "gvk"),
        (on_pod(json!({"name": ".."}), "annotate", json!({"key": "k"})), "name"),
        (on_pod(json!({"name": "a/status"}), "evict", json!({})), "name"),
        (on_pod(json!({"name": "a%2Fb"}), "evict", json!({})), "name"),
        (on_pod(json!({"namespace": "prod/.."}), "evict", json!({})), "namespace"),
        (on_pod(json!({"namespace": ""}), "evict", json!({})), "namespace"),
        (on_pod(json!({"gvk": "apps/v1/Deployment"}), "revoke-sa-token", json!({})), "gvk"),
        (on_pod(json!({}), "evict", json!({"force": true})), "params.force"),
        (policy(json!({"targetName": null})), "params.targetName"),
        (policy(json!({"targetName": "../p"})), "params.targetName"),
        (policy(json!({"targetNamespace": "prod/../dev"})), "params.targetNamespace"),
        (policy(json!({"patch": {}})), "params.patch"),
        (policy(json!({"patch": {"egress": []}})), "params.patch.egress"),
        (policy(json!({"patch": {"spec": []}})), "params.patch.spec"),
        (policy(json!({"patch": {"kind": "Secret"}})), "params.patch.kind"),
        (metadata(json!({"namespace": "dev"})), "params.patch.metadata.namespace"),
        (spec(json!({"ingress": [null]})), "params.patch.spec.ingress"),
        (spec(json!({"egres": null})), "params.patch.spec.egres"),
        (spec(json!({"podSelector": null})), "params.patch.spec.podSelector"),
        (spec(json!({"podSelector": "app"})), "params.patch.spec.podSelector"),
        (spec(json!({"podSelector": {"app": "api"}})), "params.patch.spec.podSelector"),
        (
            spec(json!({"podSelector": {"matchLabels": {}, "matchExpressions": []}})),
            "params.patch.spec.podSelector",
        ),
        (spec(json!({"podSelector": {"matchLabels": {"app": null}}})), "params.patch.spec.podSelector"),
        (metadata(json!({"labels": {"$patch": "replace"}})), "params.patch"),
        (on_pod(json!({}), "annotate", json!({"key": "a_b.com/x"})), "params.key"),
        (metadata(json!({"name": "other"})), "params.patch.metadata.name"),
        (metadata(json!({"ownerReferences": []})), "params.patch.metadata.ownerReferences"),
    ] {
        let problem =
            weir.tenant("acme").try_call("actions/dispatch", violation).await.problem(400, "invalid_input");
        assert_eq!(text(&problem["field"]).trim_start_matches("actions[0]."), field, "{problem}");
    }
    assert_eq!(weir.redis.keys("weir:{acme}:*").await, [""; 0]);
}

#[tokio::test]
async fn a_tenant_is_kept_to_its_namespaces() {
    let weir = weir_without_a_cluster().await;
    let dev = json!({"namespace": "dev"});
    for (tenant, violation) in [
        ("acme", on_pod(dev.clone(), "label", json!({"key": "k"}))),
        ("acme", on_pod(dev.clone(), "annotate", json!({"key": "k"}))),
        ("acme", on_pod(dev.clone(), "evict", json!({}))),
        ("acme", on_pod(dev.clone(), "revoke-sa-token", json!({}))),
        ("acme", with(&policy(json!({})), dev)),
        ("acme", policy(json!({"targetNamespace": "dev"}))),
        ("acme", with(&policy(json!({"targetNamespace": "prod"})), json!({"namespace": "dev", "uid": "u"}))),
        ("acme", on_pod(json!({"gvk": "v1/Node", "namespace": ""}), "label", json!({"key": "k"}))),
        ("globex", label(json!({"key": "k"}))),
    ] {
        weir.tenant(tenant).try_call("actions/dispatch", violation).await.problem(403, "forbidden");
    }
}

#[tokio::test]
async fn weir_starts_without_its_api_server() {
    let service = weir_without_a_cluster().await;
    let weir = service.tenant("acme");
    let actions = &weir.call("actions/list", json!({})).await["actions"];
    let types = json!(["annotate", "evict", "label", "patch-networkpolicy", "revoke-sa-token"]);
    assert_eq!(column(actions, "type"), types);
    assert_eq!(column(actions, "idempotent"), json!([true, false, true, true, false]));
    assert_eq!(column(actions, "window"), json!([5, 30, 5, 30, 60]));
    let waiting = perform(&weir, on_pod(json!({}), "evict", json!({}))).await;
    assert!(
        text(&waiting["throttle"]["rate_limit"]).starts_with("cannot connect to Kubernetes"),
        "{waiting}"
    );
}
