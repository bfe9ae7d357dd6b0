//! `weir lint` and `workflows/validate`.

mod checks;
mod files;

use crate::support::*;

const CLEAN: &str = include_str!("../../../examples/phishing.yaml");
const FAULTY: &str = include_str!("../../../examples/faulty.yaml");

struct Linted {
    status: i32,
    stdout: String,
    stderr: String,
}

fn lint_files(format: &str, files: &[&str]) -> Linted {
    let output = weir_command(&["lint", "--format", format]).args(files).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Linted { status: output.status.code().unwrap_or_else(|| panic!("it crashed: {stderr}")), stdout, stderr }
}

fn lint(format: &str, workflow: &str) -> Linted {
    lint_files(format, &[temp_file(workflow).path().to_str().unwrap()])
}

fn report(workflow: &str) -> Value {
    let Linted { stdout, stderr, .. } = lint("json", workflow);
    serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stderr}\n{workflow}"))
}

/// Each finding as `code node`, joined by commas.
fn findings(workflow: &str) -> String {
    let report = report(workflow);
    let summary = |finding: &Value| format!("{} {}", text(&finding["code"]), text(&finding["node"]));
    report["findings"].as_array().unwrap().iter().map(summary).collect::<Vec<_>>().join(", ")
}
