//! Arguments in, text or JSON out.

mod attempts;
mod database;
mod host;
mod policy;
mod report;
mod table;

use std::process::ExitCode;

use clap::Parser;

use crate::model::text::say;

/// Run a coding agent behind a kernel allowlist, on a disposable worktree and database
#[derive(Parser)]
#[command(name = "ams", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Attempts(attempts::Command),
    #[command(flatten)]
    Report(report::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Database(database::Command),
    #[command(flatten)]
    Host(host::Command),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Attempts(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Policy(command) => command.run(),
        Command::Database(command) => command.run(),
        Command::Host(command) => command.run(),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(2)
    })
}
