//! `ams db`: the cached snapshot of the parent database.

use std::path::PathBuf;

use anyhow::Context;
use humantime::format_duration;
use serde_json::json;

use super::table::{Cell, Table, print, print_json};
use crate::database::Omitted;
use crate::database::cache::{Cache, Cached};
use crate::policy::{Options, load};
use crate::sandbox::Helpers;
use crate::store::layout::StateDir;
use crate::types::settings::Database;
use crate::util::runtime::block_on;
use crate::util::text::inert;
use crate::workspace::Repository;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the snapshot, and how old it is
    Status(Arguments),
    /// Take a new snapshot of the parent; running attempts keep their forks
    Refresh(Arguments),
    /// Drop the snapshot; the next attempt takes a new one
    Clear(Arguments),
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
    pub fn run(self) -> anyhow::Result<()> {
        let (Self::Status(given) | Self::Refresh(given) | Self::Clear(given)) = &self;
        let state = StateDir::from_env()?;
        let settings = given.settings(&state)?;
        block_on(async {
            let cache = Cache::open(&settings, state.root(), given.tenant.as_deref()).await?;
            match self {
                Self::Status(_) => given.show(cache.latest().await?)?,
                Self::Refresh(_) => given.show(Some(cache.refresh(&Helpers::default()).await?))?,
                Self::Clear(_) => match cache.clear().await? {
                    dropped if given.json => print_json(&json!({"dropped": dropped}))?,
                    dropped if dropped.is_empty() => print("There was no snapshot to drop.\n")?,
                    dropped => print(format!("Dropped {}.\n", dropped.join(", ")))?,
                },
            }
            Ok(())
        })?
    }
}

impl Arguments {
    fn settings(&self, state: &StateDir) -> anyhow::Result<Database> {
        let repository = Repository::discover(self.repo.as_deref().unwrap_or(".".as_ref()))?;
        let options = Options {
            policy: self.policy.clone(),
            tenant: self.tenant.clone(),
            offline: true,
            ..Options::default()
        };
        let root = repository.as_ref().map(Repository::root);
        let effective = load(&options, root, state)?;
        (effective.database)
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
