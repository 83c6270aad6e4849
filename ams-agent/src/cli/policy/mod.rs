//! The commands for policies and for the review gate.

mod check;
mod init;
mod presets;
mod review;
mod show;
mod suggest;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::messages::say;
use super::table::print_json;
use crate::approvals::Endpoint;
use crate::policy::{Checkout, Effective, Options, add_grants, json_schema, load};
use crate::store::layout::StateDir;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tell whether a destination would be allowed, and by which rule; sends nothing
    Check(check::Check),
    /// Write a commented starting policy
    Init(init::Init),
    /// Print, check and learn a policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// List the presets, with the upload risk of their hosts
    Presets(presets::Presets),
    /// Ask the operator for a rule
    Request(review::Ask),
    /// List requests, with their risk and their answers
    Requests(review::List),
    /// Grant a request; running attempts get the rule within a second
    Approve(review::Approve),
    /// Turn down a pending request
    Reject(review::Decide),
    /// Take back a grant, and cut its open connections
    Revoke(review::Decide),
}

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Print the policy in force, and where each rule came from
    Show(show::Show),
    /// Check a policy file, with all its sections
    Validate(show::Validate),
    /// Turn an attempt's refusals into the rules that it needed
    Suggest(suggest::Suggest),
    /// Print the policy's JSON Schema, for editors
    Schema {
        /// It is JSON either way
        #[arg(long, hide = true)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(command) => return command.run(),
            Self::Request(command) => return command.run(),
            Self::Init(command) => command.run(),
            Self::Policy(PolicyCommand::Show(command)) => command.run(),
            Self::Policy(PolicyCommand::Validate(command)) => command.run(),
            Self::Policy(PolicyCommand::Suggest(command)) => command.run(),
            Self::Policy(PolicyCommand::Schema { .. }) => Ok(print_json(&json_schema())?),
            Self::Presets(command) => command.run(),
            Self::Requests(command) => command.run(),
            Self::Approve(command) => command.run(),
            Self::Reject(command) => command.reject(),
            Self::Revoke(command) => command.revoke(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// The options that choose the policy in force, as `ams run` has them.
#[derive(clap::Args)]
struct Selection {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Also allow this rule (repeats)
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Also use this preset (repeats)
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<String>,
    /// The repository; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Apply this tenant's section and grants too
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

impl Selection {
    fn effective(self) -> anyhow::Result<Effective> {
        if Endpoint::of_this_attempt().is_some() {
            say(
                "an attempt cannot see the policy that it runs under, so this answer is not about that one",
            );
        }
        let options = Options {
            policy: self.policy,
            allow: self.allow,
            presets: self.presets,
            tenant: self.tenant,
            offline: true,
            ..Options::default()
        };
        let state = StateDir::from_env()?;
        let mut effective = load(&options, self.repo.as_deref(), &state)?;
        if let Err(error) = add_grants(&mut effective, &state) {
            say(format_args!("approved requests are left out: {error}"));
        }
        effective.notices.iter().for_each(say);
        Ok(effective)
    }
}

/// The one that `--repo` names, or the current directory's.
fn checkout(named: Option<&Path>) -> anyhow::Result<Checkout> {
    Checkout::around(named.unwrap_or(Path::new(".")))
}
