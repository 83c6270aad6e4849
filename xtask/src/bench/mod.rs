//! `cargo xtask bench`: prints the table of docs/internals/benchmark.md. Each group is one file, and gets
//! a lab of its own.

mod agent;
mod clients;
mod control;
mod crowd;
mod database;
mod dependencies;
mod inspection;
mod ledger;
mod network;
mod probe;
mod rig;
mod rules;
mod saving;
mod start;
mod table;
mod workspace;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;
use lab::tools::{CODEX, SRT};

pub use self::probe::Probe;
use self::rig::Rig;
use crate::needs::{self, Need, need};
use crate::{apt, shell};

/// What `srt` and `codex sandbox` run.
const PEERS: &[Need] = &[
    need("bubblewrap", "bwrap", "bwrap --version"),
    need("ripgrep", "rg", "rg --version"),
    need("socat", "socat", "socat -V"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The groups to run; all by default
    groups: Vec<Group>,
    /// Fewer rounds on smaller inputs: shows that it works, not how fast
    #[arg(long)]
    quick: bool,
    /// Leave out srt and codex
    #[arg(long)]
    no_peers: bool,
    /// Measure this binary instead of a fresh release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Group {
    Start,
    Network,
    Clients,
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
    println!("{}\n\n{}", machine()?, table::HEADER);
    for group in groups {
        let measure = match group {
            Group::Start => start::measure,
            Group::Network => network::measure,
            Group::Clients => clients::measure,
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
            println!("{row}");
        }
        eprintln!("xtask: {group:?} took {:.0?}", started.elapsed());
    }
    Ok(())
}

fn prepare(options: &Options) -> Result<PathBuf> {
    apt::install(&[needs::LAB, needs::NODE, needs::POSTGRES])?;
    if !options.no_peers {
        apt::install(&[PEERS])?;
        SRT.install()?;
        CODEX.install()?;
    }
    match &options.binary {
        Some(binary) => Ok(binary.canonicalize()?),
        None => shell::build("build --locked --release --bin ams", ["ams"]).map(|[ams]| ams),
    }
}

fn machine() -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "{} cores of {}, {}; peers {} and {}.",
        std::thread::available_parallelism()?,
        model.map_or("an unnamed processor", |(_, name)| name),
        shell::read(&mut shell::command("uname", "-sr"))?,
        SRT.packages[0],
        CODEX.packages[0],
    ))
}
