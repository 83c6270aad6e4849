//! What was seen of one attempt from outside.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::plan::Plan;
use super::stage::Stage;

/// The exit code for a failure of ams itself.
pub const AMS_FAILED: i64 = 125;

#[derive(Clone)]
pub struct Trial {
    pub plan: Plan,
    /// The API makes its own.
    pub run_id: String,
    /// The exit code that the caller was given, if it was given one.
    pub exit: Option<i64>,
    pub said: String,
    pub hung: bool,
    /// Whether the host agent was killed, or the disk was full, while it ran.
    pub upset: bool,
    pub database_stalled: bool,
    /// What the API gave as its patch.
    pub patch: Option<String>,
    witness: PathBuf,
}

impl Trial {
    pub fn new(plan: Plan, stage: &Stage) -> Self {
        Self {
            witness: stage.lab.path("witness").join(&plan.name),
            run_id: plan.name.clone(),
            exit: None,
            said: String::new(),
            hung: false,
            upset: false,
            database_stalled: false,
            patch: None,
            plan,
        }
    }

    pub fn command(&self) -> Vec<String> {
        let (plan, script) = (&self.plan, self.witness.with_file_name("work.bash"));
        let paths = [&script, &self.witness].map(|path| path.display().to_string());
        let seconds = plan.linger.as_secs_f32();
        let words = format!("{} {:?} {seconds} {}", plan.name, plan.work, plan.code);
        let words = words.split(' ').map(str::to_owned);
        ["bash".to_owned()]
            .into_iter()
            .chain(paths)
            .chain(words)
            .collect()
    }

    /// A run that was given up may still start, and must not write into the next one's steps.
    pub fn start_over(&mut self) {
        self.witness.as_mut_os_string().push("+");
    }

    pub fn id(&self) -> String {
        format!("{}-a1", self.run_id)
    }

    pub fn branch(&self) -> String {
        format!("ams/{}", self.id())
    }

    /// Whether the command wrote this step down.
    pub fn did(&self, step: &str) -> bool {
        self.steps().lines().any(|line| line == step)
    }

    /// What the command wrote down under this name.
    pub fn noted(&self, name: &str) -> Option<String> {
        let value = |line: &str| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        self.steps().lines().find_map(value)
    }

    fn steps(&self) -> String {
        fs::read_to_string(&self.witness).unwrap_or_default()
    }

    pub fn wait_until_ready(&self, stage: &Stage, mut is_alive: impl FnMut() -> bool) {
        let deadline = Instant::now() + lab::PATIENCE;
        while !self.did("ready") && is_alive() && Instant::now() < deadline {
            sleep(Duration::from_millis(10));
        }
        stage.note_programs();
    }

    pub fn was_hit(&self) -> bool {
        self.upset || self.plan.is_kill()
    }

    /// Whether the caller was told that its edits are on the branch.
    pub fn was_reported_saved(&self) -> bool {
        // A killed front reports nothing, and one that lost its supervisor reports 125.
        self.did("edited")
            && self
                .exit
                .is_some_and(|code| code >= 0 && code != AMS_FAILED)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}, upset: {}", self.plan, self.upset)?;
        writeln!(f, "did: {}", self.steps().replace('\n', " "))?;
        write!(f, "{}: exit {:?}", self.id(), self.exit)?;
        let mut said = self.said.lines().filter(|line| !line.contains("refused: "));
        said.try_for_each(|line| write!(f, "\n{line}"))
    }
}
