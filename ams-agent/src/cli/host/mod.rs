//! The host agent, and wrappers for a caller that cannot be changed.

mod serve;
mod shim;
mod wrapped;

use std::process::ExitCode;

use crate::enforcer::root::agent;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the host agent, and with --listen the HTTP API
    Serve(serve::Args),
    /// Confine a program that is started by a caller you cannot change
    #[command(subcommand)]
    Shim(Shim),
    #[command(hide = true)]
    Agent(agent::Args),
}

#[derive(clap::Subcommand)]
pub enum Shim {
    /// Write wrappers that run each named program as an attempt
    Install(shim::Args),
    #[command(hide = true)]
    Exec(wrapped::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(args) => args.run()?,
            Self::Agent(args) => args.run()?,
            Self::Shim(Shim::Install(args)) => args.run()?,
            Self::Shim(Shim::Exec(args)) => return Ok(args.run()),
        }
        Ok(ExitCode::SUCCESS)
    }
}
