//! `ams run`.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::attempt::{self, Request};
use crate::policy::{Options, Span};
use crate::types::id::RunId;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: the command's own; 128+n if signal n ended it; 124 after a time-out; \
    125 if ams itself failed; 126 and 127 as in a shell."
)]
pub struct Args {
    /// Allow a destination: api.example.com, '*.example.org', db.example.com:5432, 203.0.113.0/24:22
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Allow what a tool needs; `ams presets` lists them
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// Pass a variable to the command, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// End the attempt after this time, such as 90s or 30m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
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
    /// Fork no database; the parent stays out of reach
    #[arg(long)]
    no_db: bool,
    /// Let through and record what no rule allows
    #[arg(long)]
    permissive: bool,
    /// Write the record there, as JSON
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
    /// Print only errors and warnings
    #[arg(long, short)]
    quiet: bool,
    // The next three are how the HTTP API starts an attempt.
    #[arg(long, hide = true)]
    tenant: Option<String>,
    #[arg(long, hide = true)]
    announce: Option<PathBuf>,
    #[arg(long, hide = true, value_parser = parse_words)]
    then: Vec<Words>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Clone)]
struct Words(Vec<OsString>);

fn parse_words(json: &str) -> serde_json::Result<Words> {
    let words: Vec<String> = serde_json::from_str(json)?;
    Ok(Words(words.into_iter().map(OsString::from).collect()))
}

impl Args {
    pub fn run(self) -> u8 {
        if self.quiet {
            super::messages::be_quiet();
        }
        let later = self.then.into_iter().map(|words| words.0);
        attempt::run(Request {
            commands: [self.command].into_iter().chain(later).collect(),
            policy: Options {
                policy: self.policy,
                allow: self.allow,
                presets: self.preset,
                env: self.env,
                permissive: self.permissive,
                tenant: self.tenant,
                base: self.base,
                offline: false,
            },
            timeout: self.timeout.map(|span| span.0),
            repo: self.repo,
            dirty: self.dirty,
            here: self.here,
            run_id: self.run_id,
            no_db: self.no_db,
            result: self.result,
            announce: self.announce,
            quiet: self.quiet,
        })
    }
}
