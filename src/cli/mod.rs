//! The `weir` command.

mod client;
mod countdown;
mod debounce;
mod doctor;
mod exit;
mod flags;
mod guarded;
mod lease;
mod lint;
mod lock;
mod once;
mod operations;
mod pace;
mod serve;
mod setup;
mod supervised;
mod table;
mod token;

use std::{io::Write, process::ExitCode};

use clap::{ArgMatches, FromArgMatches, Subcommand};
use clap_complete::Shell;

use exit::Failure;
use supervised::supervisor;

/// The commands that need no running Weir.
#[derive(Subcommand)]
enum Local {
    /// Run a replica
    Serve(serve::Serve),
    /// Print a new token, and its block for the config file
    Token(token::NewToken),
    /// Check Redis; exits 0 if fit, 1 on a fault, 69 if unreachable
    Doctor(doctor::Doctor),
    /// Check Falcon Fusion workflows; exits 0 if valid, 1 if not, 2 if unreadable
    Lint(lint::Lint),
    /// Print a shell's completions
    Completions { shell: Shell },
}

fn command() -> clap::Command {
    Local::augment_subcommands(clap::Command::new("weir"))
        .subcommands([once::command(), lock::command(), pace::command()])
        .subcommands(operations::commands())
        .mut_subcommand("debounce", debounce::extend)
        .about(r#"Shared answers to "have I already handled this?" and "am I going too fast?""#)
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

/// Runs the `weir` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match supervisor::socket() {
        Some(socket) => supervisor::run(socket).map(|()| ExitCode::SUCCESS).map_err(Failure::from),
        None => dispatch(&command().get_matches()),
    };
    outcome.unwrap_or_else(|Failure { status, message }| {
        eprintln!("weir: {message}");
        status.into()
    })
}

fn dispatch(flags: &ArgMatches) -> Result<ExitCode, Failure> {
    match flags.subcommand() {
        Some((name, flags)) if !Local::has_subcommand(name) => call(name, flags)
            .map(ExitCode::from)
            .map_err(|failure| Failure::new(failure.status, table::printable(&failure.message))),
        _ => run(flags).map_err(Failure::from),
    }
}

fn run(flags: &ArgMatches) -> anyhow::Result<ExitCode> {
    match Local::from_arg_matches(flags)? {
        Local::Serve(serve) => serve.run(),
        Local::Token(token) => token.run(),
        Local::Doctor(doctor) => doctor.run(),
        Local::Lint(lint) => Ok(lint.run()),
        Local::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "weir", &mut script);
            Ok(std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn call(name: &str, flags: &ArgMatches) -> Result<u8, Failure> {
    match name {
        "once" => once::run(flags).await,
        "lock" => lock::run(flags).await,
        "pace" => pace::run(flags).await,
        "debounce" if flags.subcommand().is_none() => debounce::run(flags).await,
        family => operations::run(family, flags).await,
    }
}
