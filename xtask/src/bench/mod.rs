//! `cargo xtask bench`: prints the tables of docs/internals/benchmark.md. Each group is one file, and gets
//! a lab of its own.

mod agent;
mod clients;
mod control;
mod crowd;
mod database;
mod dependencies;
mod everyday;
mod inspection;
mod leaks;
mod ledger;
mod network;
mod peers;
mod probe;
mod rig;
mod rules;
mod saving;
mod start;
mod statistics;
mod table;
mod workspace;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use lab::tools::CLICK_SOURCE;

pub use self::probe::Probe;
use self::rig::Rig;
use crate::{apt, needs, package, shell};

#[derive(clap::Args)]
pub struct Options {
    /// The groups to run; all by default
    groups: Vec<Group>,
    /// Fewer rounds on smaller inputs: shows that it works, not how fast
    #[arg(long)]
    quick: bool,
    /// Leave out the other sandboxes
    #[arg(long)]
    no_peers: bool,
    /// Measure this binary instead of the packages' static one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Group {
    Start,
    Network,
    Leaks,
    Clients,
    Everyday,
    Inspection,
    Rules,
    Crowd,
    Control,
    Workspace,
    Dependencies,
    Saving,
    Ledger,
    Database,
    Agent,
}

pub fn run(options: &Options) -> Result<()> {
    shell::become_root(|| prepare(options))?;
    let groups = if options.groups.is_empty() {
        Group::value_variants()
    } else {
        &options.groups
    };
    let mut rows = Vec::new();
    for group in groups {
        let measure = match group {
            Group::Start => start::measure,
            Group::Network => network::measure,
            Group::Leaks => leaks::measure,
            Group::Clients => clients::measure,
            Group::Everyday => everyday::measure,
            Group::Inspection => inspection::measure,
            Group::Rules => rules::measure,
            Group::Crowd => crowd::measure,
            Group::Control => control::measure,
            Group::Workspace => workspace::measure,
            Group::Dependencies => dependencies::measure,
            Group::Saving => saving::measure,
            Group::Ledger => ledger::measure,
            Group::Database => database::measure,
            Group::Agent => agent::measure,
        };
        let started = Instant::now();
        for row in measure(&Rig::new(options)?)? {
            eprintln!("{row}");
            rows.push(row);
        }
        eprintln!("xtask: {group:?} took {:.0?}", started.elapsed());
    }
    println!("{}\n{}", machine()?, table::render(&rows));
    Ok(())
}

fn prepare(options: &Options) -> Result<PathBuf> {
    apt::install(&[needs::LAB, needs::NODE, needs::POSTGRES, needs::PYTHON])?;
    CLICK_SOURCE.install()?;
    if !options.no_peers {
        peers::install()?;
    }
    match &options.binary {
        Some(binary) => Ok(binary.canonicalize()?),
        None => Ok(package::build(false, None)?.ams),
    }
}

fn machine() -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "{} cores of {}, {}; peers: {}.",
        std::thread::available_parallelism()?,
        model.map_or("an unnamed processor", |(_, name)| name),
        shell::read(&mut shell::command("uname", "-sr"))?,
        peers::PEERS.map(|peer| peer.tool.packages[0]).join(", "),
    ))
}
