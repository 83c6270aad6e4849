//! `cargo xtask stress`: many attempts in one lab while things break around them, then an audit.
//!
//! The seed fixes each attempt and the order of the faults. How they interleave is up to the
//! scheduler, so a finding may take several runs to show again.

mod attempt;
mod audit;
mod faults;
mod stage;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};

use self::attempt::{Plan, Trial};
use self::stage::Stage;
use crate::needs::{self, need};
use crate::{apt, shell};

const SHORT_RUN: usize = 120;
const AT_ONCE: usize = 6;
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
        apt::install(&[needs::LAB, needs::POSTGRES, &[bpftool]])?;
        shell::debug_ams()
    })?;
    let (start, seed) = (Instant::now(), options.seed);
    let count = if options.short {
        SHORT_RUN
    } else {
        options.attempts
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let mut for_faults = random.fork();
    let plans: Vec<_> = (0..count)
        .map(|number| Plan::new(number, &mut random))
        .collect();

    let stage = Stage::new();
    let done = AtomicBool::new(false);
    let (trials, faults) = std::thread::scope(|scope| {
        let faults = scope.spawn(|| faults::inflict(&stage, &mut for_faults, &done));
        let trials = scope.spawn(|| try_all(&stage, plans)).join();
        done.store(true, Ordering::Relaxed);
        (trials, faults.join())
    });
    let (Ok(trials), Ok(faults)) = (trials, faults) else {
        anyhow::bail!("the lab failed under seed {seed}");
    };
    let audit = audit::run(&stage, &trials);

    println!("{count} attempts in {:.0?}, seed {seed}", start.elapsed());
    println!("faults: {faults:?}");
    println!("records: {:?}", audit.statuses);
    println!("checked: {:?}\n", audit.checked);
    for (kind, findings) in &audit.findings {
        println!("{:5}  {kind}", findings.len());
        for finding in findings.iter().take(FINDINGS_SHOWN) {
            println!("       - {}", finding.replace('\n', "\n         "));
        }
    }
    ensure!(
        audit.findings.iter().all(|(_, found)| found.is_empty()),
        "not every count is zero: `--seed {seed} --attempts {count}` runs the same attempts again"
    );
    ensure!(
        audit.checked.values().all(|count| *count > 0),
        "the run proves nothing about what it checked none of"
    );
    Ok(())
}

fn try_all(stage: &Stage, plans: Vec<Plan>) -> Vec<Trial> {
    let (plans, trials) = (Mutex::new(plans.into_iter()), Mutex::new(Vec::new()));
    let next = || plans.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(plan) = next() {
                    let trial = plan.try_on(stage);
                    let mut trials = trials.lock().unwrap();
                    trials.push(trial);
                    if trials.len() % 100 == 0 {
                        eprintln!("xtask: {} attempts", trials.len());
                    }
                }
            });
        }
    });
    trials.into_inner().unwrap()
}
