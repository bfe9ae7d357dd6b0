//! `weir lint`

use std::{
    fs::File,
    io::{IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::exit;
use crate::workflow::{self, Finding, MOST_BYTES, Report, Severity, Unreadable, quoted};

/// `println!`, except that the exit code still stands when a reader such as `head` leaves early.
macro_rules! say {
    ($($line:tt)*) => {{
        _ = writeln!(std::io::stdout(), $($line)*);
    }};
}

#[derive(Args)]
pub struct Lint {
    /// Workflows, as Falcon Fusion exports them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// For people
    Text,
    /// One object a line; with several files, each names its `file`
    Json,
    /// Annotations on a pull request, from GitHub Actions
    Github,
}

impl Lint {
    pub fn run(self) -> ExitCode {
        let status_of = |path: &PathBuf| match read(path).and_then(|text| Ok((workflow::check(&text)?, text)))
        {
            Ok((report, text)) => {
                self.print(&path.to_string_lossy(), &text, &report);
                u8::from(!report.valid)
            }
            Err(Unreadable { line, cause }) => {
                let file = path.to_string_lossy();
                eprintln!("weir: {file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default());
                if self.format == Format::Github {
                    annotate(Severity::Error, &file, line.unwrap_or(1), "unreadable", &cause);
                }
                exit::USAGE
            }
        };
        self.files.iter().map(status_of).max().unwrap_or(0).into()
    }

    fn print(&self, file: &str, text: &str, report: &Report) {
        let omission = (report.omitted > 0).then(|| {
            format!("{} more finding(s) are not shown. Fix these, and run it again.", report.omitted)
        });
        match self.format {
            Format::Json => {
                let mut json = json!(report);
                if self.files.len() > 1 {
                    json["file"] = file.into();
                }
                say!("{json}");
            }
            Format::Github => {
                for Finding { severity, line, code, node, message, .. } in &report.findings {
                    annotate(*severity, file, *line, &format!("{} in {node}", code.as_str()), message);
                }
                if let Some(omission) = omission {
                    annotate(Severity::Warning, file, 1, "omitted", &omission);
                }
            }
            Format::Text => {
                let lines: Vec<_> = text.lines().collect();
                report.findings.iter().for_each(|finding| say!("{}\n", render(finding, file, &lines)));
                let count =
                    |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
                match (count(Severity::Error), count(Severity::Warning)) {
                    (0, 0) => say!("{file}: no findings"),
                    (errors, warnings) => say!("{file}: {errors} error(s), {warnings} warning(s)"),
                }
                if let Some(omission) = omission {
                    say!("{file}: {omission}");
                }
            }
        }
    }
}

/// Reads no more than it takes to tell that a file is too long.
fn read(path: &Path) -> Result<String, Unreadable> {
    let unreadable = |cause| Unreadable { line: None, cause };
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| unreadable(error.to_string()))?;
    workflow::check_length(bytes.len())?;
    String::from_utf8(bytes).map_err(|_| unreadable("it is not UTF-8; save it in that encoding".into()))
}

fn render(finding: &Finding, file: &str, lines: &[&str]) -> String {
    let line = finding.line as usize;
    let source = &quoted(lines.get(line.saturating_sub(1)).copied().unwrap_or_default());
    let marked = AnnotationKind::Primary.span(source.len() - source.trim_start().len()..source.len());
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let group = (level.primary_title(finding.problem()).id(finding.code.as_str()))
        .element(
            Snippet::source(source)
                .line_start(line)
                .path(file)
                .annotation(marked.label(format!("in {}", finding.node))),
        )
        .element(Level::HELP.message(&finding.fix));
    if std::io::stdout().is_terminal() { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

/// Prints a GitHub Actions command. The escapes keep a workflow's text from issuing one of its own.
fn annotate(severity: Severity, file: &str, line: u64, title: &str, message: &str) {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    say!(
        "::{} file={},line={line},title={}::{}",
        severity.as_str(),
        property(file),
        property(title),
        data(message)
    );
}
