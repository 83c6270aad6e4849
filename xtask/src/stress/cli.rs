//! One attempt by `ams run`.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::sleep;

use lab::Running;

use super::plan::{End, Work};
use super::stage::Stage;
use super::trial::Trial;

/// Marks the processes of ams that belong to one attempt.
const MARK: &str = "STRESS_ATTEMPT";

pub fn attempt(stage: &Stage, trial: &mut Trial, base: Option<&str>) {
    let mut running = launch(stage, trial, base);
    let plan = &trial.plan;
    if !plan.from_launch || plan.end == End::Stop {
        trial.wait_until_ready(stage, || running.is_alive());
    }
    if plan.end == End::Stop {
        stage.lab.ams("stop").arg(&plan.name).run();
    } else if plan.is_kill() {
        sleep(plan.delay);
        kill(stage, trial, running.pid());
    }
    match catch_unwind(AssertUnwindSafe(|| running.wait())) {
        Ok(output) => (trial.exit, trial.said) = (Some(output.code.into()), output.stderr),
        Err(_) => trial.hung = true,
    }
}

pub fn launch(stage: &Stage, trial: &Trial, base: Option<&str>) -> Running {
    let plan = &trial.plan;
    let run = stage.lab.ams("run --run-id").arg(&plan.name);
    let mut run = run.arg("--repo").arg(stage.repository());
    if plan.work != Work::Migrate {
        run = run.arg("--no-db");
    }
    if plan.end == End::Timeout {
        run = run.words("--timeout 1s");
    }
    let run = run.args(base.into_iter().flat_map(|base| ["--base", base]));
    let run = run.arg("--").args(trial.command());
    run.env(MARK, &plan.name).spawn()
}

fn kill(stage: &Stage, trial: &Trial, front: u32) {
    let mark = format!("{MARK}={}", trial.plan.name);
    let is_victim = |(pid, program): &(u32, String)| {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let mut variables = variables.split(|byte| *byte == 0);
        let spared = match *pid == front {
            true => End::KillSupervisor,
            false => End::KillFront,
        };
        program.starts_with("ams")
            && trial.plan.end != spared
            && variables.any(|v| v == mark.as_bytes())
    };
    let victims = stage.lab.processes().into_iter().filter(is_victim);
    lab::kill_together(&Vec::from_iter(victims.map(|(pid, _)| pid)));
}
