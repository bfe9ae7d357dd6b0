//! The `weir` command.

mod doctor;
mod lint;
mod serve;
mod setup;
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
    /// Check Redis; exits 0 if fit, 1 on a fault, 69 if unreachable
    Doctor(doctor::Doctor),
    /// Print a new token, and its block for the config file
    Token(token::NewToken),
    /// Check Falcon Fusion workflows; exits 0 if valid, 1 if not, 2 if unreadable
    Lint(lint::Lint),
}

/// Runs the `weir` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::Token(token) => token.run(),
        Command::Lint(lint) => Ok(lint.run()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("weir: {error:#}");
        ExitCode::from(EXIT_USAGE)
    })
}
