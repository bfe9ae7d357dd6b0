//! The `weir` command.

mod lint;
mod serve;
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Bad flags, a bad file or a setup that Weir refuses.
const EXIT_USAGE: u8 = 2;

/// Shared answers to "have I already handled this?" and "am I going too fast?"
#[derive(Parser)]
#[command(name = "weir", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a replica
    Serve(serve::Serve),
    /// Print a new token, and its block for the config file
    Token(token::NewToken),
    /// Check Falcon Fusion workflows; exits 0 if valid, 1 if not, 2 if unreadable
    Lint(lint::Lint),
}

/// Runs the `weir` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Token(token) => token.run(),
        Command::Lint(lint) => Ok(lint.run()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("weir: {error:#}");
        ExitCode::from(EXIT_USAGE)
    })
}
