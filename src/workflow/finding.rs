//! What a check reports.

use schemars::JsonSchema;
use serde::Serialize;

use crate::input::choice;

choice! {
    pub enum Severity {
        Error = "error",
        Warning = "warning",
    }
}

choice! {
    pub enum Check {
        DedupPeriodConflict = "dedup-period-conflict",
        MetadataWithoutDedup = "metadata-without-dedup",
        MetadataKeyMismatch = "metadata-key-mismatch",
        WaitWithoutBranch = "wait-without-branch",
        RatelimitConflict = "ratelimit-conflict",
        ShedIgnored = "shed-ignored",
        InvalidProperty = "invalid-property",
        InvalidKey = "invalid-key",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    pub code: Check,
    pub severity: Severity,
    /// The node to change.
    pub node: String,
    pub line: u64,
    /// What will go wrong at run time, and the fix.
    pub message: String,
    /// The end of `message` on its own.
    pub fix: String,
}

impl Finding {
    pub fn new(code: Check, node: &str, line: u64, problem: String, fix: String) -> Self {
        let is_error = matches!(code, Check::MetadataWithoutDedup | Check::InvalidProperty);
        let severity = if is_error { Severity::Error } else { Severity::Warning };
        Self { code, severity, node: node.to_owned(), line, message: format!("{problem} {fix}"), fix }
    }

    pub fn problem(&self) -> &str {
        self.message[..self.message.len() - self.fix.len()].trim_end()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    /// True when there are no errors. There may be warnings.
    pub valid: bool,
    /// In the order of their lines.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.line);
        Self { valid: findings.iter().all(|finding| finding.severity != Severity::Error), findings }
    }
}
