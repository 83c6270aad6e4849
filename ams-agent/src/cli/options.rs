//! Options that several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::messages::say;
use super::table::print_json;
use crate::approvals::Endpoint;
use crate::attempt::{Catalog, Latest};
use crate::policy::{Checkout, Effective, Options, Policy, add_grants, load};
use crate::store::layout::StateDir;
use crate::types::record::Record;

#[derive(clap::Args)]
pub struct Common {
    /// The policy, which names the ledger and the gates
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Common {
    pub fn catalog(&self) -> Result<Catalog> {
        let policy = Policy::load(self.policy.as_deref())?;
        Catalog::open(StateDir::from_env()?, policy.ledger.url)
    }
}

#[derive(clap::Args)]
pub struct Chosen {
    /// An attempt, its branch or its run, or the start of one [default: this repository's latest]
    id: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

impl Chosen {
    pub fn find(&self, latest: Latest) -> Result<(Catalog, Record)> {
        let catalog = self.common.catalog()?;
        let record = catalog.find(self.id.as_deref(), latest)?;
        Ok((catalog, record))
    }

    pub fn find_running(&self) -> Result<(Catalog, Record)> {
        let catalog = self.common.catalog()?;
        let record = catalog.find_running(self.id.as_deref())?;
        Ok((catalog, record))
    }

    /// Says what a command did to the attempt, and prints its record if JSON was asked for.
    pub fn conclude(&self, record: &Record, message: &str) -> Result<()> {
        say(message);
        if self.common.json {
            print_json(record)?;
        }
        Ok(())
    }
}

/// For the commands that join a running attempt, and print no JSON.
#[derive(clap::Args)]
pub struct Running {
    /// An attempt, its branch or its run, or the start of one [default: this repository's latest that runs]
    id: Option<String>,
    /// The policy, which names the ledger
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl Running {
    pub fn find(self) -> Result<(Catalog, Record)> {
        ensure!(
            Endpoint::of_this_attempt().is_none(),
            "an attempt cannot join one: the operator does, from outside"
        );
        Chosen {
            id: self.id,
            common: Common {
                policy: self.policy,
                json: false,
            },
        }
        .find_running()
    }
}

#[derive(clap::Args)]
pub struct Paths {
    /// Let the attempt read this file or directory (repeats)
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the attempt change this file or directory of yours (repeats)
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
}

impl Paths {
    /// Those to read, and those to write.
    pub fn absolute(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let list = |option: &str, paths: &[PathBuf]| {
            let absolute = |path: &PathBuf| {
                let found = path.metadata().and_then(|_| std::path::absolute(path));
                found.with_context(|| {
                    format!("{option} {}: it takes a path that exists", path.display())
                })
            };
            paths.iter().map(absolute).collect::<Result<_>>()
        };
        Ok((list("--read", &self.read)?, list("--write", &self.write)?))
    }
}

/// The options that choose the policy in force, as `ams run` has them.
#[derive(clap::Args)]
pub struct Selection {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Also allow this rule (repeats)
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Also use this preset (repeats)
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<String>,
    #[command(flatten)]
    paths: Paths,
    /// The repository; default: the current directory's
    #[arg(long, value_name = "DIR")]
    pub repo: Option<PathBuf>,
    /// Apply this tenant's section and grants too
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

impl Selection {
    pub fn effective(self) -> anyhow::Result<Effective> {
        if Endpoint::of_this_attempt().is_some() {
            say(
                "an attempt cannot see the policy that it runs under, so this answer is not about that one",
            );
        }
        let (read, write) = self.paths.absolute()?;
        let options = Options {
            read,
            write,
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
pub fn checkout(named: Option<&Path>) -> anyhow::Result<Checkout> {
    Checkout::around(named.unwrap_or(Path::new(".")))
}
