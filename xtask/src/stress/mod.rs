//! `cargo xtask stress`: many attempts in one lab while things break around them, then an audit.
//!
//! The seed fixes each attempt and the order of the faults. How they interleave is up to the
//! scheduler, so a finding may take several runs to show again.

mod api;
mod audit;
mod cli;
mod edits;
mod faults;
mod leftovers;
mod load;
mod merge;
mod plan;
mod power;
mod proof;
mod stage;
mod trial;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};

use self::audit::Findings;
use self::faults::Servers;
use self::load::Load;
use self::plan::{Plan, Start};
use self::stage::Stage;
use crate::needs::{self, need};
use crate::{apt, shell};

const SHORT_RUN: usize = 120;
const POWER_CUTS: &str = "losses in power cuts";
/// Of each kind.
const FINDINGS_SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// Run 120 attempts, as CI does
    #[arg(long, conflicts_with = "attempts")]
    short: bool,
    #[arg(long, default_value_t = 1000)]
    attempts: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(options: &Options) -> Result<()> {
    shell::become_root(|| {
        let bpftool = need("bpftool", "bpftool", "bpftool version");
        apt::install(&[needs::LAB, needs::POSTGRES, needs::DISK, &[bpftool]])?;
        shell::debug_ams()
    })?;
    let (start, seed) = (Instant::now(), options.seed);
    let count = if options.short {
        SHORT_RUN
    } else {
        options.attempts
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let [mut for_faults, mut for_prunes, for_merges] = [(); 3].map(|()| random.fork());
    let plans = Vec::from_iter((0..count).map(|number| Plan::new(number, &mut random)));

    let mut stage = Stage::new();
    let (servers, done) = (Servers::start(&stage), AtomicBool::new(false));
    let ended = std::thread::scope(|scope| {
        let faults = scope.spawn(|| faults::inflict(&stage, servers, &mut for_faults, &done));
        let prunes = scope.spawn(|| faults::prune(&stage, &mut for_prunes, &done));
        let load = scope.spawn(|| load::run(&stage, plans, for_merges)).join();
        done.store(true, Ordering::Relaxed);
        (load, faults.join(), prunes.join())
    });
    let (Ok(load), Ok(faults), Ok(prunes)) = ended else {
        anyhow::bail!("the lab failed under seed {seed}");
    };
    println!("{count} attempts in {:.0?}, seed {seed}", start.elapsed());
    println!("faults: {faults:?}");
    let mut findings = audit::run(&stage, &load.trials, &load.merges, lab::PATIENCE);
    let checked = checked(&stage, &load, prunes);
    let broken_off = load.merges.iter().filter(|merge| merge.was_broken_off);
    let broken_off = tally(broken_off.map(|merge| merge.mishap));
    let records = audit::records(&stage);
    let statuses = tally(records.iter().flat_map(|record| record["status"].as_str()));
    println!("merges broken off: {broken_off:?}\nrecords: {statuses:?}\nchecked: {checked:?}\n");
    // Now, since what follows needs an ams that works.
    show(&findings);

    // The planted faults and the cuts spoil the disk, so they come last.
    let (mut planted, planted_cut) = proof::plant(&stage, &findings);
    let losses = load.cuts.into_iter().flat_map(|cut| cut.audit(&mut stage));
    let mut losses = Findings::from([(POWER_CUTS, losses.collect())]);
    show(&losses);
    findings.append(&mut losses);
    let mut planted_losses = planted_cut.audit(&mut stage);
    planted_losses.retain(|finding| finding.contains("lacks an edit"));
    planted.insert(POWER_CUTS, planted_losses);

    let counted = BTreeMap::from_iter(planted.iter().map(|(kind, found)| (kind, found.len())));
    println!(
        "\nplanted, and counted: {counted:?}\n{:.0?} in all",
        start.elapsed()
    );
    ensure!(
        counted.values().all(|count| *count > 0),
        "the audit missed a planted fault, so its zeros prove nothing"
    );
    ensure!(
        findings.values().all(Vec::is_empty),
        "not every count is zero: `--seed {seed} --attempts {count}` runs the same attempts again"
    );
    ensure!(
        checked.values().all(|count| *count > 0),
        "the run was too short to check one of everything: give it more `--attempts`"
    );
    Ok(())
}

/// How much there was to find fault with.
fn checked(stage: &Stage, load: &Load, prunes: usize) -> BTreeMap<&'static str, usize> {
    let did = |step| load.trials.iter().filter(move |trial| trial.did(step));
    let by_api = did("edited").filter(|trial| trial.plan.start == Start::Api);
    BTreeMap::from([
        ("commands", did("started").count()),
        ("allowed requests", did("reached").count()),
        ("packets", stage.wire.packets().len()),
        ("edits", did("edited").count()),
        ("edits through the API", by_api.count()),
        ("migrations", did("migrated").count()),
        ("programs", stage.programs.lock().unwrap().len()),
        (
            "merges",
            load.merges.iter().filter(|merge| merge.has_landed).count(),
        ),
        ("prunes", prunes),
        ("power cuts", load.cuts.len()),
        (
            "power cuts in a merge",
            load.cuts.iter().flat_map(|cut| &cut.merging).count(),
        ),
    ])
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn show(findings: &Findings) {
    for (kind, findings) in findings {
        println!("{:5}  {kind}", findings.len());
        for finding in findings.iter().take(FINDINGS_SHOWN) {
            println!("       - {}", finding.replace('\n', "\n         "));
        }
    }
}
