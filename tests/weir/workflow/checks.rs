//! Each check, with cases that fire and near misses that do not.

use super::findings;
use crate::support::*;

fn action(name: &str, defaults: Value, changes: Value, next: &[&str]) -> Value {
    json!({"default_name": name, "properties": with(&defaults, changes), "next": next})
}

fn claim(changes: Value, next: &[&str]) -> Value {
    action("Deduplicate", json!({"key": "k", "period": 60}), changes, next)
}

fn set(changes: Value) -> Value {
    action("Set Deduplicate Entry Metadata", json!({"key": "k", "metadata": "m"}), changes, &[])
}

fn wait() -> Value {
    action("Wait for Deduplicate Entry Metadata", json!({"key": "k"}), json!({}), &[])
}

fn rate(changes: Value, next: &[&str]) -> Value {
    action("Rate Limit", json!({"key": "k", "limit": 5, "max_wait": "1m"}), changes, next)
}

fn other(next: &[&str]) -> Value {
    json!({"default_name": "Send email", "properties": {"key": "not ours!"}, "next": next})
}

/// A workflow, or a loop's body.
fn body(first: &[&str], actions: Value) -> Value {
    json!({"trigger": {"next": first}, "actions": actions})
}

#[track_caller]
fn expect(workflow: &Value, expected: &str) {
    assert_eq!(findings(&format!("{workflow:#}")), expected, "{workflow}");
}

#[test]
fn actions_on_one_key_must_agree() {
    let (period, limit) = ("dedup-period-conflict B", "ratelimit-conflict B");
    for (changes, expected) in [
        (json!({"period": 61}), period),
        (json!({"period": 61, "key": "${data['A.key']}"}), period),
        (json!({"period": 61, "key": "${A.key}"}), period),
        (json!({"period": "60"}), ""),
        (json!({"period": 61, "key": "K"}), ""),
        (json!({"period": 61, "scope": "cid"}), ""),
        (json!({"period": "${data['Trigger.period']}"}), ""),
    ] {
        expect(&body(&["A"], json!({"A": claim(json!({}), &["B"]), "B": claim(changes, &[])})), expected);
    }
    for (changes, expected) in [
        (json!({"limit": 6}), limit),
        (json!({"every": "1h"}), limit),
        (json!({"tolerance": "bursty"}), limit),
        (json!({"every": 60, "tolerance": "Smooth", "max_wait": "5m"}), ""),
        (json!({"limit": 6, "key": "other"}), ""),
    ] {
        expect(&body(&["A", "B"], json!({"A": rate(json!({}), &[]), "B": rate(changes, &[])})), expected);
    }
}

#[test]
fn metadata_needs_a_claim_of_its_key_upstream() {
    for (first, next, changes, expected) in [
        (&["A"][..], &["B"][..], json!({}), ""),
        (&["A", "B"], &[], json!({}), "metadata-without-dedup B"),
        (&["A", "B"], &[], json!({"scope": "cid"}), ""),
        (&["A"], &["B"], json!({"key": "other"}), "metadata-key-mismatch B"),
        (&["A"], &["B"], json!({"key": "${data['A.key']}"}), ""),
        (&["A"], &["B"], json!({"key": "${data['B.key']}"}), "metadata-key-mismatch B"),
    ] {
        expect(&body(first, json!({"A": claim(json!({}), next), "B": set(changes)})), expected);
    }
}

#[test]
fn a_result_must_be_tested_on_every_path() {
    for (source, follower, field, finding) in [
        (claim(json!({}), &["If"]), wait(), "duplicate", "wait-without-branch B"),
        (rate(json!({}), &["If"]), other(&[]), "exceeded_wait_timeout", "shed-ignored A"),
    ] {
        let tested = json!({"expression": format!("A.{field}:false"), "else": ["B"]});
        let unrelated = json!({"expression": "Trigger.severity:5", "next": ["B"]});
        for (conditions, expected) in [
            (json!({"If": tested}), ""),
            (json!({"If": {"cel_expression": format!("data['A.{field}']"), "next": ["B"]}}), ""),
            (json!({"If": {"else_if": "Or"}, "Or": tested}), ""),
            (json!({"If": unrelated}), finding),
            (json!({"If": {"expression": format!("NotA.{field}:true"), "else": ["B"]}}), finding),
            (json!({"If": {"else_if": "Or"}, "Or": unrelated}), finding),
            (json!({"If": {"next": ["Or", "B"]}, "Or": tested}), finding),
        ] {
            let workflow = body(&["A"], json!({"A": source, "B": follower}));
            expect(&with(&workflow, json!({"conditions": conditions})), expected);
        }
    }
}

#[test]
fn literal_properties_are_checked() {
    let (property, key) = ("invalid-property A", "invalid-key A");
    for (action, expected) in [
        (claim(json!({"period": null}), &[]), property),
        (claim(json!({"period": -1}), &[]), property),
        (claim(json!({"period": 0}), &[]), ""),
        (claim(json!({"scope": "workflow"}), &[]), property),
        (claim(json!({"lease": 5}), &[]), property),
        (claim(json!({"key": null}), &[]), property),
        (claim(json!({"key": "a b"}), &[]), key),
        (claim(json!({"key": "k".repeat(151)}), &[]), key),
        (claim(json!({"key": "k".repeat(150)}), &[]), ""),
        (claim(json!({"key": "${data.a + data.b}"}), &[]), ""),
        (claim(json!({"key": "${a + b}"}), &[]), key),
        (set(json!({"scope": "cid", "metadata": "m".repeat(251)})), property),
        (set(json!({"scope": "cid", "metadata": "m".repeat(250)})), ""),
        (rate(json!({"limit": 0}), &[]), property),
        (rate(json!({"every": "25h"}), &[]), property),
        (rate(json!({"every": "24h", "limit": 1}), &[]), ""),
        (other(&[]), ""),
    ] {
        expect(&body(&["A"], json!({"A": action})), expected);
    }
}

#[test]
fn paths_run_into_and_out_of_loops() {
    let looping = |outer: Value, name: &str, inner: Value| with(&outer, json!({"loops": {name: inner}}));
    let (sets, claims) =
        (body(&["S"], json!({"S": set(json!({}))})), body(&["D"], json!({"D": claim(json!({}), &[])})));
    let claim_then_loop = body(&["D"], json!({"D": claim(json!({}), &["L"])}));
    let only_loop = |name| body(&[name], json!({}));
    let orphan = "metadata-without-dedup S";
    for (workflow, expected) in [
        (looping(claim_then_loop.clone(), "L", sets.clone()), ""),
        (looping(claim_then_loop, "L", looping(only_loop("M"), "M", sets.clone())), ""),
        (looping(only_loop("L"), "L", looping(only_loop("M"), "M", sets.clone())), orphan),
        (body(&["D"], json!({"D": looping(claim(json!({}), &[]), "L", sets.clone())})), ""),
        (body(&["X"], json!({"X": looping(other(&[]), "L", sets.clone())})), orphan),
        (body(&["X"], json!({"X": looping(other(&["S"]), "L", claims.clone()), "S": set(json!({}))})), ""),
        (
            looping(
                with(&sets, json!({"trigger": {"next": ["L"]}})),
                "L",
                with(&claims, json!({"next": ["S"]})),
            ),
            "",
        ),
        (looping(with(&sets, json!({"trigger": {"next": ["L", "S"]}})), "L", claims), orphan),
    ] {
        expect(&workflow, expected);
    }
}

#[test]
fn cycles_end() {
    let around = json!({"A": claim(json!({}), &["X"]), "X": other(&["A", "B"]), "B": wait()});
    expect(&body(&["A"], around), "wait-without-branch B");
    let references = json!({"A": claim(json!({"key": "${B.key}"}), &["B"]), "B": claim(json!({"key": "${A.key}"}), &["A"])});
    expect(&body(&["A"], references), "");
}

#[test]
fn a_thousand_nodes_in_chained_diamonds_are_checked() {
    let mut actions = json!({"top333": wait()});
    for n in 0..333 {
        let (left, right, below) = (format!("left{n}"), format!("right{n}"), format!("top{}", n + 1));
        actions[format!("top{n}")] = other(&[&left, &right]);
        actions[&left] = claim(json!({"key": if n == 200 { "k" } else { &left }}), &[&below]);
        actions[&right] = other(&[&below]);
    }
    expect(&body(&["top0"], actions), "wait-without-branch top333");
}

#[test]
fn a_key_expression_that_weir_could_not_run_is_a_warning() {
    for (key, expected) in [
        ("${data['n'] != null ? data['n'] : 'none'}-${int(timestamp(data.t))}", ""),
        ("${data.l.map(x, cs.hash.sha1(x)).join()}", ""),
        ("${cs.hash.md5(data.a)}", "invalid-key A"),
        ("${event.id}", "invalid-key A"),
        ("${data.a +}", "invalid-key A"),
        ("${data.a.matches(data.b)}", "invalid-key A"),
        ("${data.a", "invalid-key A"),
    ] {
        expect(&body(&["A"], json!({"A": claim(json!({"key": key}), &[])})), expected);
    }
}
