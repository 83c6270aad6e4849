//! The commands that look at attempts, and that land, drop or reclaim them.

mod change;
pub(super) mod evidence;
pub(super) mod records;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::attempt::{Archive, Latest};
use crate::policy::Policy;
use crate::store::layout::StateDir;
use crate::types::id::RunId;
use crate::types::record::Record;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List attempts, newest first
    List {
        /// Only this run's attempts
        #[arg(long, value_name = "ID")]
        run_id: Option<RunId>,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: u32,
        /// List them all
        #[arg(long, conflicts_with = "limit")]
        all: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show an attempt's record
    Show(Chosen),
    /// Print an attempt's output, or its network events
    Log {
        #[command(flatten)]
        chosen: Chosen,
        /// Go on until the attempt has ended
        #[arg(long, short)]
        follow: bool,
        /// Print the network events, as --json does
        #[arg(long)]
        events: bool,
    },
    /// Print an attempt's changes as a patch
    Diff(Chosen),
    /// End a running attempt, and save its work
    Stop(Chosen),
    /// Land an attempt's branch in the checkout, if it passes the policy's gates
    Merge {
        #[command(flatten)]
        chosen: Chosen,
        /// Accept the attempt's changes to the database schema
        #[arg(long)]
        approve_schema: bool,
    },
    /// Delete an attempt's branch and database fork, and keep its record
    Discard(Chosen),
    /// Finish interrupted attempts, and remove old evidence, caches and pooled workspaces
    Gc {
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
        /// How long to keep what is no longer needed
        #[arg(long, value_name = "AGE", default_value = "30d", value_parser = humantime::parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    /// The policy, which names the ledger and the gates
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Common {
    fn archive(&self) -> Result<Archive> {
        let policy = Policy::load(self.policy.as_deref())?;
        Archive::open(StateDir::from_env()?, policy.ledger.url)
    }
}

#[derive(clap::Args)]
pub struct Chosen {
    /// An attempt, or a run for its latest attempt [default: this repository's latest]
    id: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

impl Chosen {
    pub fn find(&self, latest: Latest) -> Result<(Archive, Record)> {
        let archive = self.common.archive()?;
        let record = archive.find(self.id.as_deref(), latest)?;
        Ok((archive, record))
    }
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let done = |()| ExitCode::SUCCESS;
        match self {
            Self::List {
                run_id,
                limit,
                all,
                common,
            } => records::list(&common, run_id.as_ref(), (!all).then_some(limit)).map(done),
            Self::Show(chosen) => records::show(&chosen).map(done),
            Self::Log {
                chosen,
                follow,
                events,
            } => evidence::log(&chosen, follow, events).map(done),
            Self::Diff(chosen) => evidence::diff(&chosen).map(done),
            Self::Stop(chosen) => change::stop(&chosen).map(done),
            Self::Merge {
                chosen,
                approve_schema,
            } => change::merge(&chosen, approve_schema),
            Self::Discard(chosen) => change::discard(&chosen).map(done),
            Self::Gc {
                dry_run,
                older_than,
                common,
            } => change::gc(&common, older_than, dry_run),
        }
    }
}
