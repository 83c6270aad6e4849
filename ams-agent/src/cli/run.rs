//! `ams run`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::messages::be_quiet;
use super::options::Paths;
use super::table::print;
use crate::attempt::{self, Audience, RunSpec};
use crate::enforcer::client::Link;
use crate::policy::{Options, Span};
use crate::types::id::{AttemptId, RunId};
use crate::types::title::Title;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: the command's own; 128+n if signal n ended it; 123 under --fail-on-refusal; 124 after a time-out; \
    125 if ams itself failed; 126 and 127 as in a shell."
)]
pub struct Args {
    #[command(flatten)]
    options: AttemptOptions,
    /// The repository to work on [default: the one around the current directory]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REV", conflicts_with = "here")]
    base: Option<String>,
    /// Include uncommitted edits in the copy
    #[arg(long)]
    dirty: bool,
    /// Work in the current directory itself, with no copy and no branch
    #[arg(long)]
    here: bool,
    /// Name the run; a retry under the same name is its next attempt
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, link: &mut Link) -> anyhow::Result<u8> {
        self.options.run(link, |spec| {
            spec.commands = vec![self.command];
            (spec.repo, spec.policy.base) = (self.repo, self.base);
            (spec.dirty, spec.here, spec.run_id) = (self.dirty, self.here, self.run_id);
        })
    }
}

// Those that `ams continue` has too.
#[derive(clap::Args)]
pub struct AttemptOptions {
    /// Say what the attempt is for, in `ams list` and its record
    #[arg(long, value_name = "TEXT")]
    title: Option<Title>,
    /// Allow a destination: api.example.com, '*.example.org', db.example.com:5432, 203.0.113.0/24:22
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Allow what a tool needs; `ams presets` lists them
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// Pass a variable to the command, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    #[command(flatten)]
    paths: Paths,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// End the attempt after this time, such as 90s or 30m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Fork no database; the parent stays out of reach
    #[arg(long)]
    no_db: bool,
    /// Let through and record what no rule allows
    #[arg(long)]
    permissive: bool,
    /// Hold a connection to a name that no rule allows, and ask you
    #[arg(long, conflicts_with = "permissive")]
    ask: bool,
    /// Print the attempt's id and return; `ams attach` shows its terminal
    #[arg(long, short)]
    detach: bool,
    /// Exit with 123 if the command succeeds, but wanted what no rule allows
    #[arg(long, conflicts_with = "detach")]
    fail_on_refusal: bool,
    /// Write the record there, as JSON
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
    /// Print only errors and warnings
    #[arg(long, short)]
    quiet: bool,
}

impl AttemptOptions {
    /// `complete` adds what is the command's own.
    pub fn run(self, link: &mut Link, complete: impl FnOnce(&mut RunSpec)) -> anyhow::Result<u8> {
        if self.quiet {
            be_quiet();
        }
        let (read, write) = self.paths.absolute()?;
        let mut spec = RunSpec {
            policy: Options {
                policy: self.policy,
                allow: self.allow,
                presets: self.preset,
                env: self.env,
                read,
                write,
                permissive: self.permissive,
                ask: self.ask,
                ..Options::default()
            },
            title: self.title,
            timeout: self.timeout.map(|span| span.0),
            no_db: self.no_db,
            fail_on_refusal: self.fail_on_refusal,
            ..RunSpec::default()
        };
        complete(&mut spec);
        let result = self.result.as_deref();
        // Whoever has closed stdout finds the id in `ams list`.
        let tell = |id: &AttemptId| drop(print(format!("{id}\n")));
        attempt::run(
            &spec,
            Audience::Shell {
                result,
                detach: self.detach.then_some(&tell),
            },
            link,
        )
    }
}
