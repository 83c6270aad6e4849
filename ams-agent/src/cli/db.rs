//! `ams db`: the cached snapshot of the parent database, and a client for an attempt's fork.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use humantime::format_duration;
use serde_json::json;

use super::options::Running;
use super::table::{Cell, Table, print, print_json};
use crate::attempt;
use crate::database::Omitted;
use crate::database::cache::{Cache, Cached};
use crate::enforcer::client::Link;
use crate::policy::{Options, load};
use crate::sandbox::Helpers;
use crate::store::layout::StateDir;
use crate::types::settings::Database;
use crate::util::runtime::block_on;
use crate::util::text::inert;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the snapshot, and how old it is
    Status(Arguments),
    /// Take a new snapshot of the parent; running attempts keep their forks
    Refresh(Arguments),
    /// Drop the snapshot; the next attempt takes a new one
    Clear(Arguments),
    /// Open an attempt's fork with psql or sqlite3, while it runs or is kept
    Shell {
        #[command(flatten)]
        attempt: Running,
        /// For the client, such as -c 'SELECT 1'
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The repository; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Use this tenant's database
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self, link: &mut Link) -> anyhow::Result<u8> {
        match self {
            Self::Status(given) => {
                given.with_cache(async |cache| Ok(given.show(cache.latest().await?)?))?
            }
            Self::Refresh(given) => given.with_cache(async |cache| {
                Ok(given.show(Some(cache.refresh(&Helpers::default()).await?))?)
            })?,
            Self::Clear(given) => match given.with_cache(async |cache| cache.clear().await)? {
                dropped if given.json => print_json(&json!({"dropped": dropped}))?,
                dropped if dropped.is_empty() => print("There was no snapshot to drop.\n")?,
                dropped => print(format!("Dropped {}.\n", dropped.join(", ")))?,
            },
            Self::Shell { attempt, arguments } => {
                let (catalog, record) = attempt.find()?;
                return match record.status.is_final() {
                    true => attempt::open_kept_fork(&catalog, &record.attempt_id, &arguments, link),
                    false => attempt::shell(&catalog, &record, arguments, true),
                };
            }
        }
        Ok(0)
    }
}

impl Arguments {
    fn with_cache<T>(
        &self,
        work: impl AsyncFnOnce(&Cache) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let state = StateDir::from_env()?;
        let settings = self.settings(&state)?;
        block_on(async {
            work(&Cache::open(&settings, state.root(), self.tenant.as_deref()).await?).await
        })?
    }

    fn settings(&self, state: &StateDir) -> anyhow::Result<Database> {
        let options = Options {
            policy: self.policy.clone(),
            tenant: self.tenant.clone(),
            offline: true,
            ..Options::default()
        };
        load(&options, self.repo.as_deref(), state)?
            .database
            .context("the policy has no database section: add one to fork a database")
    }

    fn show(&self, cached: Option<Cached>) -> std::io::Result<()> {
        match cached {
            None if self.json => print_json(&()),
            None => print("There is no snapshot yet. The next attempt takes one.\n"),
            Some(Cached { snapshot, omitted }) if self.json => print_json(&json!({
                "name": snapshot.name,
                "parent": snapshot.parent,
                "taken_at": snapshot.taken_at,
                "age_seconds": snapshot.age().as_secs(),
                "bytes": snapshot.bytes,
                "omitted": omitted,
            })),
            Some(Cached { snapshot, omitted }) => {
                let age = format_duration(snapshot.age()).to_string();
                let size = format!("{} MiB", snapshot.bytes >> 20);
                let mut table = Table::new(&["SNAPSHOT", "PARENT", "AGE", "SIZE"]);
                table.row([snapshot.name, snapshot.parent, age, size].map(Cell::plain));
                table.print()?;
                omitted.iter().try_for_each(|Omitted { what, why }| {
                    print(format!("Not copied: {}: {}\n", inert(what), inert(why)))
                })
            }
        }
    }
}
