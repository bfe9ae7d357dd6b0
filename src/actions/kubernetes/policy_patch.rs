//! Turns `params.patch` into a strategic merge patch, which the API server applies in one step.
//!
//! Such a patch merges labels and annotations, and replaces a NetworkPolicy's lists whole.

use serde_json::{Map, Value, json};

use crate::{
    error::{Error, Result},
    input::Object,
    text::excerpt,
};

const SPEC_MEMBERS: [&str; 4] = ["podSelector", "policyTypes", "ingress", "egress"];

/// A patch may repeat the policy's identity, as a pasted manifest does, but not change it.
pub fn strategic_patch(given: &Object, namespace: &str, name: &str) -> Result<Value> {
    let given: Value = serde_json::from_str(given.0.get())
        .map_err(|error| Error::invalid("params.patch", format!("cannot be read: {error}.")))?;
    let identity = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"namespace": namespace, "name": name},
    });
    let mut patch = identity.clone();
    copy(&given, &mut patch, "params.patch", &["spec", "metadata"])?;
    let metadata = std::mem::replace(&mut patch["metadata"], identity["metadata"].clone());
    copy(&metadata, &mut patch["metadata"], "params.patch.metadata", &["labels", "annotations"])?;
    if patch == identity {
        return Err(Error::invalid("params.patch", "sets nothing. Send the policy's fields under `spec`."));
    }
    if let Some(directive) = directive_in(&patch) {
        let complaint =
            format!("has the member {:?}. Send no name that begins with `$`.", excerpt(directive));
        return Err(Error::invalid("params.patch", complaint));
    }
    if let Some(spec) = patch.get_mut("spec").and_then(Value::as_object_mut) {
        replace_members(spec)?;
    }
    Ok(patch)
}

/// Copies the `open` members, which are objects, and refuses any other that `to` does not hold already.
fn copy(from: &Value, to: &mut Value, field: &str, open: &[&str; 2]) -> Result<()> {
    for (member, value) in from.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        let complaint = match to.get(member) {
            _ if open.contains(&member.as_str()) && value.is_object() => {
                to[member] = value.clone();
                continue;
            }
            _ if open.contains(&member.as_str()) => "is not an object. Send a JSON object.".into(),
            Some(own) if own == value => continue,
            Some(own) => format!("differs from the policy's, {own}. Leave it out."),
            None => format!("cannot be patched. Send only `{}` and `{}`.", open[0], open[1]),
        };
        return Err(Error::invalid(&format!("{field}.{}", excerpt(member)), complaint));
    }
    Ok(())
}

/// The server would obey a member such as `$patch`, and could then change what the patch does not name.
fn directive_in(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(directive_in),
        Value::Object(members) => members.iter().find_map(|(name, value)| {
            if name.starts_with('$') { Some(name.as_str()) } else { directive_in(value) }
        }),
        _ => None,
    }
}

fn replace_members(spec: &mut Map<String, Value>) -> Result<()> {
    if let Some(unknown) = spec.keys().find(|member| !SPEC_MEMBERS.contains(&member.as_str())) {
        let complaint = format!("is unknown. Send only: {}.", SPEC_MEMBERS.join(", "));
        return Err(Error::invalid(&format!("params.patch.spec.{}", excerpt(unknown)), complaint));
    }
    if let Some((member, _)) = spec.iter().find(|(_, value)| has_null_term(value)) {
        let complaint =
            "has `null` as a label's value or in a list. The member is replaced whole: send all of it.";
        return Err(Error::invalid(&format!("params.patch.spec.{member}"), complaint));
    }
    // The selector is the only member that is no list, and so would be merged.
    if let Some(selector) = spec.get_mut("podSelector") {
        check_selector(selector)?;
        selector["$patch"] = "replace".into();
    }
    Ok(())
}

/// The server would drop such a term or read it as `{}`, and either can match more than was meant.
fn has_null_term(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| item.is_null() || has_null_term(item)),
        Value::Object(members) => {
            value["matchLabels"].as_object().is_some_and(|labels| labels.values().any(Value::is_null))
                || members.values().any(has_null_term)
        }
        _ => false,
    }
}

/// An empty selector selects every Pod in the namespace, so only a plain `{}` may ask for one.
fn check_selector(selector: &Value) -> Result<()> {
    let labels = selector["matchLabels"].as_object();
    let has_terms =
        labels.is_some_and(|labels| !labels.is_empty()) || !selector["matchExpressions"][0].is_null();
    if has_terms || *selector == json!({}) {
        return Ok(());
    }
    let complaint = "has no `matchLabels` or `matchExpressions` to match, so it would select every Pod in the \
                     namespace. Leave it out to keep the policy's, or send `{}` if you mean every Pod.";
    Err(Error::invalid("params.patch.spec.podSelector", complaint))
}
