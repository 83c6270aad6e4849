//! Merges that are killed or find the disk full, each judged as it happens.

use std::collections::BTreeSet;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lab::{Cmd, Output, Running, Side};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use super::plan::Mishap;
use super::stage::{Stage, children};

/// Another fault may fail a repeat too.
const REPEATS: usize = 3;
/// About as many git processes as one merge starts.
const STEPS: usize = 25;

pub struct Merge {
    pub id: String,
    pub mishap: Mishap,
    /// Whether the mishap kept the first try from finishing.
    pub was_broken_off: bool,
    pub has_landed: bool,
    pub finding: Option<String>,
}

/// What the reviewer saw before merging. Only one may be open at a time, since it takes every
/// change of the checkout for its own.
#[derive(Clone)]
pub struct Review {
    id: String,
    before: String,
    /// What `ams diff` printed, or said if it failed.
    patch: Result<String, String>,
}

impl Review {
    pub fn of(stage: &Stage, id: &str) -> Self {
        let diff = stage.lab.ams("diff").arg(id).run();
        Self {
            id: id.to_owned(),
            before: head(stage).expect("a HEAD"),
            patch: (diff.code == 0).then_some(diff.stdout).ok_or(diff.stderr),
        }
    }

    pub fn command<'a>(&self, stage: &'a Stage) -> Cmd<'a> {
        stage.lab.ams("merge --approve-schema").arg(&self.id)
    }

    pub fn first_try(&self, stage: &Stage, mishap: Mishap, random: &mut Rng) -> Output {
        let merge = self.command(stage);
        match mishap {
            Mishap::None => merge.run(),
            Mishap::DiskFull => {
                let spare = 4096 << random.u8(..9);
                stage.with_full_disk(spare, |_| merge.run())
            }
            _ => killed(stage, merge, mishap, random),
        }
    }

    /// Repeats the merge if it failed, and judges what has become of the checkout.
    pub fn finish(self, stage: &Stage, mishap: Mishap, first_try: Output) -> Merge {
        let was_broken_off = mishap != Mishap::None && !matches!(first_try.code, 0 | 1);
        let mut has_landed = first_try.code == 0;
        let mut tries = vec![first_try];
        if !has_landed && (was_broken_off || !self.conflicts(stage)) {
            has_landed = (0..REPEATS).any(|_| {
                sleep(Duration::from_millis(100));
                tries.push(self.command(stage).run());
                tries.last().is_some_and(|last| last.code == 0)
            });
        }
        let finding = self.fault(stage, has_landed).map(|fault| {
            let said = |it: &Output| format!("\nexit {}: {}", it.code, it.stderr.trim());
            let said = String::from_iter(tries.iter().map(said));
            format!("{}, {mishap:?}: {fault}{said}", self.id)
        });
        if finding.is_some() {
            // Or every later merge would be refused for it.
            let repair = r#"cd "$0" || exit
                rm -f .git/index.lock .git/HEAD.lock .git/refs/heads/main.lock
                git reset --quiet --hard; git clean --quiet -df"#;
            stage.lab.sh(repair).arg(stage.repository()).run();
        }
        Merge {
            id: self.id,
            mishap,
            was_broken_off,
            has_landed,
            finding,
        }
    }

    fn conflicts(&self, stage: &Stage) -> bool {
        // A prune would take its objects from under it.
        let _between_prunes = stage.prune_turn.lock().unwrap();
        let words = format!("merge-tree --write-tree {} ams/{}", self.before, self.id);
        stage.git_command(&words).run().stdout.contains("CONFLICT")
    }

    fn fault(&self, stage: &Stage, has_landed: bool) -> Option<String> {
        if let Some(fault) = half_written(stage) {
            return Some(fault);
        }
        if !has_landed {
            return match head(stage).as_ref() == Some(&self.before) {
                true if self.conflicts(stage) => None,
                true => Some("it has no conflict, and does not finish".into()),
                false => Some("it failed, and moved the branch".into()),
            };
        }
        if !has_merged(stage, &self.id) {
            return Some("it succeeded, and `HEAD` lacks the branch".into());
        }
        let Some(landed) = stage.git(&format!("diff {} HEAD", self.before)) else {
            return Some("what landed is damaged".into());
        };
        let shown = match &self.patch {
            Ok(patch) => changes(patch),
            Err(said) => return Some(format!("`ams diff` failed: {said}")),
        };
        let landed = changes(&landed);
        let differing = landed.iter().find(|line| !shown.contains(line));
        let differing = differing.or(shown.iter().find(|line| !landed.contains(line)));
        (shown != landed).then(|| format!("`ams diff` and the merge differ in {differing:?}"))
    }
}

pub fn has_merged(stage: &Stage, id: &str) -> bool {
    let words = format!("merge-base --is-ancestor ams/{id} HEAD");
    stage.git(&words).is_some()
}

pub fn half_written(stage: &Stage) -> Option<String> {
    let status = stage.git_command("--no-optional-locks status --porcelain");
    let status = status.run();
    let said = status.stderr.lines().chain(status.stdout.lines());
    let first = Vec::from_iter(said.take(3));
    (!first.is_empty()).then(|| format!("the checkout is half written: {first:?}"))
}

fn head(stage: &Stage) -> Option<String> {
    Some(stage.git("rev-parse HEAD")?.trim().to_owned())
}

/// A patch without what depends on the lines around a change.
fn changes(patch: &str) -> Vec<&str> {
    let counts = |line: &&str| line.starts_with(['+', '-']) || line.starts_with("diff --git ");
    patch.lines().filter(counts).collect()
}

fn killed(stage: &Stage, merge: Cmd, mishap: Mishap, random: &mut Rng) -> Output {
    let step = if random.bool() {
        random.usize(1..STEPS)
    } else {
        usize::MAX
    };
    let mut running = run_up_to(stage, merge, step, mishap == Mishap::GitKilled);
    if running.is_alive() {
        // While it is stopped it reaps none, so no id can pass to another process.
        let ams = [running.pid()];
        lab::signal_all(&ams, SIGSTOP);
        if mishap != Mishap::AmsKilled {
            lab::signal_all(&children(running.pid()), SIGKILL);
        }
        let is_spared = mishap == Mishap::GitKilled;
        lab::signal_all(&ams, if is_spared { SIGCONT } else { SIGKILL });
    }
    running.wait()
}

/// Returns when the merge has started `step` processes, or has begun to write the checkout.
/// Counting steps reaches each part of it however busy the machine is.
fn run_up_to(stage: &Stage, merge: Cmd, step: usize, needs_child: bool) -> Running {
    let changed = |name| fs::metadata(stage.repository().join(name))?.modified();
    let stamp = || [".", "many"].map(|name| changed(name).ok());
    let before = stage.lab.on(Side::Client, stamp);
    let mut running = merge.spawn();
    stage.lab.on(Side::Client, || {
        let (deadline, mut seen) = (Instant::now() + lab::PATIENCE, BTreeSet::new());
        while running.is_alive() && Instant::now() < deadline {
            let children = children(running.pid());
            seen.extend(children.iter().copied());
            let is_time = seen.len() >= step || stamp() != before;
            if is_time && !(needs_child && children.is_empty()) {
                break;
            }
            sleep(Duration::from_micros(500));
        }
    });
    running
}
