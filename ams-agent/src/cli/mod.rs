//! Arguments in, text or JSON out.

mod attempts;
mod database;
mod doctor;
mod host;
mod manual;
mod messages;
mod policy;
mod report;
mod run;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::messages::say;
use crate::enforcer::client::link;
use crate::enforcer::root::{identity, spawn};
use crate::sandbox::process::FAILED;

const BAD_INPUT: u8 = 2;

/// Run a coding agent behind a kernel allowlist, on a disposable worktree and database
#[derive(Parser)]
#[command(name = "ams", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a command as an attempt
    Run(run::Args),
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
    /// Try what this machine can enforce, and say what is weaker here
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    #[command(hide = true)]
    Enforcer { name: String },
}

pub fn main() -> ExitCode {
    crate::util::sys::avoid_foreign_name_modules();
    messages::start();
    // In `ams run`, every other code could be the command's own.
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let code = parse().and_then(Command::run).unwrap_or_else(|error| {
        match error.downcast_ref::<clap::Error>() {
            Some(help) if !help.use_stderr() => {
                return help
                    .print()
                    .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
            }
            Some(usage) if !is_run => drop(usage.print()),
            _ => say(format_args!("{error:#}")),
        }
        if is_run { FAILED } else { BAD_INPUT }.into()
    });
    link::release();
    log::logger().flush();
    code
}

fn parse() -> anyhow::Result<Command> {
    let mut matches = Cli::command().try_get_matches()?;
    let is_probe = matches
        .subcommand()
        .is_some_and(|(_, own)| own.try_contains_id("probe").unwrap_or(false));
    match matches.subcommand_name() {
        Some("serve" | "enforcer" | "agent" | "shim") => {}
        Some("run" | "doctor" | "merge" | "gc" | "discard" | "stop") => {
            // None could be forked later.
            if !is_probe && rustix::process::geteuid().is_root() {
                link::hold(link::take()?);
            }
            identity::leave_sudo()?
        }
        _ => identity::leave_sudo()?,
    }
    Ok(Cli::from_arg_matches_mut(&mut matches)?.command)
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        let mut text = Vec::new();
        match self {
            Self::Run(args) => return Ok(args.run().into()),
            Self::Attempts(command) => return command.run(),
            Self::Report(command) => return command.run(),
            Self::Policy(command) => return command.run(),
            Self::Database(command) => return command.run(),
            Self::Host(command) => return command.run(),
            Self::Doctor(args) => return args.run(),
            Self::Enforcer { name } => {
                return spawn::answer_sudo(&name).map(|()| ExitCode::SUCCESS);
            }
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "ams", &mut text)
            }
            Self::Man => manual::render(Cli::command(), &mut text)?,
        }
        table::print(String::from_utf8_lossy(&text))?;
        Ok(ExitCode::SUCCESS)
    }
}
