//! Ordinary and broken files, the formats, exit codes and the route.

use super::*;

#[test]
fn the_examples_are_clean_and_show_every_finding() {
    assert_eq!(report(CLEAN), json!({"valid": true, "findings": []}));
    let expected = [
        ("metadata-without-dedup", "error", "MarkSeen", 8),
        ("dedup-period-conflict", "warning", "ClaimForADay", 24),
        ("metadata-key-mismatch", "warning", "ShareCase", 28),
        ("wait-without-branch", "warning", "AwaitCase", 30),
        ("shed-ignored", "warning", "Pace", 35),
        ("ratelimit-conflict", "warning", "PaceAgain", 49),
        ("invalid-key", "warning", "LookUpSender", 54),
        ("invalid-property", "error", "LookUpSender", 55),
    ]
    .map(|(code, severity, node, line)| json!({"code": code, "severity": severity, "node": node, "line": line}));
    assert_has(&report(FAULTY), json!({"valid": false, "findings": expected}));
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    for workflow in [CLEAN, FAULTY] {
        let by_id = "id: f6f68f316170550b2777aec3dc3c85e1\n";
        for variant in [
            workflow.replace('\n', "\r\n"),
            format!("\u{feff}{workflow}"),
            workflow.replace("3600", "'3600'").replace("limit: 10", "limit: \"10\""),
            workflow.replace("default_name: Deduplicate\n", by_id),
            workflow.replace("default_name:", "name:"),
        ] {
            assert_eq!(report(&variant), report(workflow), "{variant}");
        }
    }
    for name in ["no", "42", "Kampagne_prüfen"] {
        assert_eq!(findings(&CLEAN.replace("ClaimCampaign", name)), "", "{name}");
    }
}

#[tokio::test]
async fn what_is_no_workflow_is_refused_with_its_cause() {
    let weir = Service::start().await;
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    for (workflow, cause) in [
        ("trigger:\n  next: [A]\n  name: a: b\n".to_owned(), "line 3"),
        ("name: no trigger\n".into(), "`trigger`"),
        (format!("trigger: {{}}\na0: &a0 x\n{}", levels.collect::<String>()), "YAML"),
        (format!("trigger: {}{}", "[".repeat(50_000), "]".repeat(50_000)), "YAML"),
        (format!("trigger:\n{}x", "- ".repeat(50_000)), "YAML"),
    ] {
        let Linted { status, stderr, .. } = lint("text", &workflow);
        assert!(status == 2 && stderr.contains(cause), "{status} {stderr}");
        let reply = weir.try_call("workflows/validate", json!({"workflow": workflow})).await;
        let problem = reply.problem(400, "invalid_input");
        assert!(problem["field"] == "workflow" && text(&problem["detail"]).contains(cause), "{problem}");
    }
    let long = lint("text", &format!("{CLEAN}#{}", "x".repeat(1 << 20)));
    assert!(long.status == 2 && long.stderr.contains("over 1 MiB"), "{}", long.stderr);
}

#[tokio::test]
async fn the_route_reports_what_the_command_does() {
    let weir = Service::start().await;
    for workflow in [CLEAN, FAULTY] {
        assert_has(&weir.call("workflows/validate", json!({"workflow": workflow})).await, report(workflow));
    }
}

#[test]
fn only_errors_fail_and_the_worst_file_decides() {
    let warned = CLEAN.replace("case-api", "case api");
    assert_eq!(findings(&warned), "invalid-key Pace");
    for format in ["text", "json", "github"] {
        assert_eq!([CLEAN, &warned, FAULTY, "["].map(|workflow| lint(format, workflow).status), [0, 0, 1, 2]);
    }
    let several = lint_files("json", &["examples/absent.yaml", "examples/faulty.yaml"]);
    assert!(several.status == 2 && several.stderr.contains("examples/absent.yaml"));
    assert_has(&several.stdout.parse().unwrap(), json!({"file": "examples/faulty.yaml", "valid": false}));
}

#[test]
fn people_get_the_source_line_and_the_fix() {
    let printed = lint_files("text", &["examples/faulty.yaml"]).stdout;
    for part in
        ["faulty.yaml:28", "key: campaing", "Use `${data['ClaimCampaign.key']}`", "2 error(s), 6 warning(s)"]
    {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
}

#[test]
fn github_gets_one_annotation_for_each_finding() {
    let printed = lint_files("github", &["examples/faulty.yaml"]).stdout;
    assert!(printed.starts_with("::error file=examples/faulty.yaml,line=8,title="), "{printed}");
    let odd_name = lint("github", &FAULTY.replace("MarkSeen", r#""a\n::notice::b""#)).stdout;
    assert!(odd_name.lines().count() == 8 && odd_name.contains("a%0A%3A%3Anotice"), "{odd_name}");
}

#[test]
fn a_reader_that_leaves_early_does_not_change_the_exit_code() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = weir_command(&["lint", "examples/faulty.yaml"]).stdout(writer).status().unwrap();
    assert_eq!(status.code(), Some(1));
}
