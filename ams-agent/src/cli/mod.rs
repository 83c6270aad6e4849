//! Arguments in, text or JSON out: a file for each command, and the only module that prints.

mod answer;
mod check;
mod continuing;
mod db;
mod diff;
mod discard;
mod doctor;
mod gc;
mod help;
mod init;
mod join;
mod list;
mod log;
mod manual;
mod merge;
mod messages;
mod options;
mod policy;
mod presets;
mod push;
mod report;
mod request;
mod requests;
mod run;
mod serve;
mod shim;
mod show;
mod stop;
mod supervise;
mod table;
mod watch;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::messages::say;
use self::options::{Chosen, Running};
use crate::approvals::Answer;
use crate::database::sqlite::review;
use crate::enforcer::client::Link;
use crate::enforcer::root::{agent, identity, spawn};
use crate::sandbox::{self, FAILED};
use crate::util::{open_files, sys};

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
    /// Go on from where an attempt ended, or rewind to an earlier one
    Continue(continuing::Args),
    /// Watch attempts, and answer their requests with a key
    Watch(watch::Args),
    /// Show the terminal of a detached attempt; Ctrl-] detaches again
    Attach(Running),
    /// Run a shell or a second command in a running attempt
    Shell(join::Shell),
    /// Allow a destination now, for the repository or one attempt
    Allow(answer::Allow),
    /// List attempts, newest first
    List(list::Args),
    /// Show an attempt's record
    Show(Chosen),
    /// Print an attempt's output, or its network events
    Log(log::Args),
    /// Print what merging an attempt would change, or compare two
    Diff(diff::Args),
    /// End a running attempt, and save its work
    Stop(Chosen),
    /// Land an attempt's branch in the checkout, if it passes the policy's gates
    Merge(merge::Args),
    /// Pass the same gates, and push its branch to the origin
    Push(push::Args),
    /// Delete an attempt's branch and database fork, and keep its record
    Discard(discard::Args),
    /// Finish interrupted attempts, and remove old evidence, caches and pooled workspaces
    Gc(gc::Args),
    /// Write one HTML page about an attempt, for its reviewer
    Report(report::Args),
    /// Tell whether a destination would be allowed, and by which rule; sends nothing
    Check(check::Args),
    /// Write a commented starting policy, or add to it what this repository uses
    Init(init::Args),
    /// Print, check and learn a policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// List the presets, with the upload risk of their hosts
    Presets(presets::Args),
    /// Inside an attempt: its latest refusals, and how to ask for each
    Why(why::Args),
    /// Ask the operator for a rule
    Request(request::Args),
    /// List requests, with their risk and their answers
    Requests(requests::Args),
    /// Grant a request, and wait until running attempts have the rule
    Approve(answer::Approve),
    /// Turn down a pending request
    Reject(answer::Decide),
    /// Take back a grant, and cut its open connections
    Revoke(answer::Decide),
    /// Open a database fork, or show, refresh or drop its snapshot
    #[command(subcommand)]
    Db(db::Command),
    /// Run the host agent, and with --listen the HTTP API
    Serve(serve::Args),
    /// Confine a program that is started by a caller you cannot change
    #[command(subcommand)]
    Shim(shim::Command),
    /// Try what this machine can enforce, and say what is weaker here
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    // ams starts these itself.
    #[command(hide = true)]
    Agent(agent::Args),
    #[command(hide = true)]
    Enforcer { name: String },
    #[command(hide = true)]
    Supervise,
    #[command(hide = true, name = agent::RELOAD)]
    Reload { policy: Option<PathBuf> },
    #[command(hide = true, name = review::COMMAND)]
    CompareSqlite { before: PathBuf, after: PathBuf },
}

pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    if words.next().is_some_and(|name| name == sandbox::init::NAME) {
        sandbox::init::main();
    }
    sys::avoid_foreign_name_modules();
    messages::start();
    // In `ams run`, every other code could be the command's own.
    let is_run = words.next().is_some_and(|word| {
        ["run", "continue", "shell", "attach"]
            .iter()
            .any(|own| word == *own)
    });
    let mut link = Link::default();
    let done = parse(&mut link).and_then(|command| command.run(&mut link));
    let code = done.unwrap_or_else(|error| {
        match error.downcast_ref::<clap::Error>() {
            Some(help) if !help.use_stderr() => {
                return help
                    .print()
                    .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
            }
            Some(usage) if !is_run => drop(usage.print()),
            // Its text holds that of its cause already.
            Some(usage) => say(usage),
            None => say(format_args!("{error:#}")),
        }
        if is_run { FAILED } else { BAD_INPUT }.into()
    });
    ::log::logger().flush();
    code
}

fn parse(link: &mut Link) -> anyhow::Result<Command> {
    let mut matches = help::by_task(Cli::command()).try_get_matches()?;
    let (name, own) = matches.subcommand().unzip();
    let is_probe = own.is_some_and(|own| own.try_contains_id("probe").unwrap_or(false));
    link.will_open = matches!(name, Some("run" | "continue" | "supervise" | "doctor"));
    if link.will_open {
        open_files::raise()?;
    }
    let may_need_enforcer = link.will_open
        || matches!(
            name,
            Some("merge" | "push" | "gc" | "discard" | "stop" | "revoke")
        )
        || name == Some("db") && own.and_then(|own| own.subcommand_name()) == Some("shell");
    // Root forks its own, which it cannot do once it has threads or has become sudo's user.
    if may_need_enforcer && !is_probe && rustix::process::geteuid().is_root() {
        link.connect()?;
    }
    if !matches!(name, Some("serve" | "enforcer" | "agent" | "shim")) {
        identity::leave_sudo()?;
    }
    Ok(Cli::from_arg_matches_mut(&mut matches)?.command)
}

impl Command {
    fn run(self, link: &mut Link) -> anyhow::Result<ExitCode> {
        let done = |()| ExitCode::SUCCESS;
        let yes_or_no = |yes: bool| ExitCode::from(u8::from(!yes));
        match self {
            Self::Run(args) => args.run(link).map(Into::into),
            Self::Continue(args) => args.run(link).map(Into::into),
            Self::List(args) => list::run(args).map(done),
            Self::Show(chosen) => show::run(&chosen).map(done),
            Self::Log(args) => log::run(args).map(done),
            Self::Diff(args) => args.run().map(done),
            Self::Watch(args) => args.run(link).map(done),
            Self::Attach(running) => join::attach(running).map(Into::into),
            Self::Shell(args) => args.run().map(Into::into),
            Self::Allow(args) => args.run(link).map(yes_or_no),
            Self::Stop(chosen) => stop::run(&chosen, link).map(done),
            Self::Merge(args) => merge::run(args, link).map(yes_or_no),
            Self::Push(args) => args.run(link).map(yes_or_no),
            Self::Discard(args) => args.run(link).map(yes_or_no),
            Self::Gc(args) => gc::run(args, link).map(yes_or_no),
            Self::Report(args) => report::run(args).map(done),
            Self::Check(args) => args.run(),
            Self::Init(args) => args.run().map(done),
            Self::Policy(command) => command.run().map(done),
            Self::Presets(args) => args.run().map(done),
            Self::Why(args) => args.run().map(done),
            Self::Request(args) => args.run().map(yes_or_no),
            Self::Requests(args) => args.run().map(done),
            Self::Approve(args) => args.run(link).map(yes_or_no),
            Self::Reject(args) => args.answer(Answer::Reject, link).map(yes_or_no),
            Self::Revoke(args) => args.answer(Answer::Revoke, link).map(yes_or_no),
            Self::Db(command) => command.run(link).map(Into::into),
            Self::Serve(args) => args.run().map(done),
            Self::Shim(command) => command.run(),
            Self::Doctor(args) => args.run(link),
            Self::Completions { shell } => {
                let mut text = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ams", &mut text);
                Ok(table::print(String::from_utf8_lossy(&text)).map(done)?)
            }
            Self::Man => {
                let mut text = Vec::new();
                manual::render(Cli::command(), &mut text)?;
                Ok(table::print(String::from_utf8_lossy(&text)).map(done)?)
            }
            Self::Agent(args) => args.run().map(done),
            Self::Enforcer { name } => spawn::answer_sudo(&name).map(done),
            Self::Reload { policy } => serve::print_settings(policy.as_deref()).map(done),
            Self::Supervise => supervise::run(link).map(Into::into),
            Self::CompareSqlite { before, after } => {
                Ok(table::print_json(&review::compare(&before, &after)).map(done)?)
            }
        }
    }
}
