//! One attempt: what it is to do, how it is to end, and what was seen of it from outside.

use std::fmt;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lab::{Output, Running};
use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};

use super::stage::{Stage, signal};

/// Marks the processes of ams that belong to one attempt.
const MARK: &str = "STRESS_ATTEMPT";

/// `work.bash` knows these by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Network,
    Edit,
    Commit,
    Migrate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exit,
    Timeout,
    Stop,
    /// Of the process that the caller started.
    KillFront,
    KillSupervisor,
    KillBoth,
}

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub work: Work,
    pub end: End,
    pub code: i32,
    /// How long the command lingers after its work.
    linger: Duration,
    /// A kill comes so long after the launch or else after the work, and so hits any step.
    delay: Duration,
    from_launch: bool,
}

pub struct Trial {
    pub plan: Plan,
    /// `None` if it hung.
    pub output: Option<Output>,
    /// Whether the host agent was killed, or the disk was full, while it ran.
    pub upset: bool,
    pub database_stalled: bool,
    witness: PathBuf,
}

impl Plan {
    pub fn new(number: usize, random: &mut Rng) -> Self {
        use {End::*, Work::*};
        let works = [Network, Network, Edit, Edit, Edit, Commit, Commit, Migrate];
        let ends = [
            Exit,
            Exit,
            Exit,
            Exit,
            Exit,
            Timeout,
            Stop,
            KillFront,
            KillSupervisor,
            KillBoth,
        ];
        let end = ends[random.usize(..ends.len())];
        let linger = Duration::from_millis(random.u64(..200));
        Self {
            name: format!("s{number}"),
            work: works[random.usize(..works.len())],
            code: [0, 0, 1, 7][random.usize(..4)],
            linger: if matches!(end, Timeout | Stop) {
                Duration::from_secs(10)
            } else {
                linger
            },
            delay: Duration::from_millis(random.u64(..400)),
            from_launch: random.u8(..3) == 0,
            end,
        }
    }

    pub fn try_on(self, stage: &Stage) -> Trial {
        let witness = stage.lab.path("witness").join(&self.name);
        let (upsets, stalls) = (stage.upsets.mark(), stage.stalls.mark());
        let mut running = self.launch(stage, &witness);
        let mut trial = Trial {
            plan: self,
            output: None,
            upset: false,
            database_stalled: false,
            witness,
        };
        let Plan {
            name, end, delay, ..
        } = &trial.plan;
        if !trial.plan.from_launch || *end == End::Stop {
            let deadline = Instant::now() + lab::PATIENCE;
            while running.is_alive() && !trial.did("ready") && Instant::now() < deadline {
                sleep(Duration::from_millis(10));
            }
            stage.note_programs();
        }
        match end {
            End::Exit | End::Timeout => {}
            End::Stop => drop(stage.lab.ams("stop").arg(name).run()),
            End::KillFront | End::KillSupervisor | End::KillBoth => {
                sleep(*delay);
                trial.plan.kill(stage, running.pid());
            }
        }
        trial.output = catch_unwind(AssertUnwindSafe(|| running.wait())).ok();
        trial.upset = stage.upsets.any_since(upsets);
        trial.database_stalled = trial.plan.work == Work::Migrate && stage.stalls.any_since(stalls);
        if !trial.did("started") {
            // Or one full disk would use up the plans.
            sleep(Duration::from_millis(400));
        }
        trial
    }

    fn launch(&self, stage: &Stage, witness: &Path) -> Running {
        let Self {
            name, work, code, ..
        } = self;
        let mut run = stage
            .lab
            .ams(&format!("run --run-id {name} --repo"))
            .arg(stage.disk.join("shop"));
        if *work != Work::Migrate {
            run = run.arg("--no-db");
        }
        if self.end == End::Timeout {
            run = run.words("--timeout 1s");
        }
        let run = run
            .words("-- bash")
            .arg(witness.with_file_name("work.bash"))
            .arg(witness);
        let words = format!("{name} {work:?} {} {code}", self.linger.as_secs_f32());
        run.words(&words).env(MARK, name).spawn()
    }

    fn kill(&self, stage: &Stage, front: u32) {
        let mark = format!("{MARK}={}", self.name);
        let is_victim = |(pid, program): &(u32, String)| {
            let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            let spared = if *pid == front {
                End::KillSupervisor
            } else {
                End::KillFront
            };
            program.starts_with("ams")
                && self.end != spared
                && variables
                    .split(|byte| *byte == 0)
                    .any(|v| v == mark.as_bytes())
        };
        let victims: Vec<_> = stage
            .lab
            .processes()
            .into_iter()
            .filter(is_victim)
            .map(|(pid, _)| pid)
            .collect();
        // Stopped first, so that neither sees the other die.
        signal(&victims, SIGSTOP);
        signal(&victims, SIGKILL);
    }
}

impl Trial {
    /// Whether the command wrote this step down.
    pub fn did(&self, step: &str) -> bool {
        self.steps().lines().any(|line| line == step)
    }

    fn steps(&self) -> String {
        fs::read_to_string(&self.witness).unwrap_or_default()
    }

    pub fn was_hit(&self) -> bool {
        self.upset
            || matches!(
                self.plan.end,
                End::KillFront | End::KillSupervisor | End::KillBoth
            )
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}, upset: {}", self.plan, self.upset)?;
        write!(f, "did: {}", self.steps().replace('\n', " "))?;
        let Some(output) = &self.output else {
            return Ok(());
        };
        write!(f, "\nexit {}", output.code)?;
        let mut said = output
            .stderr
            .lines()
            .filter(|line| !line.contains("refused: "));
        said.try_for_each(|line| write!(f, "\n{line}"))
    }
}
