//! One attempt through the HTTP API, whose server may be killed at any moment.

use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::{Running, Side};
use serde_json::{Value, json};

use super::plan::End;
use super::stage::{Stage, TOKEN};
use super::trial::Trial;

const ADDRESS: &str = "127.0.0.1:8080";
const POLL: Duration = Duration::from_millis(150);
/// After a fault, a record may stay open until the server's next `ams gc`, a minute later.
const PATIENCE_AFTER_FAULT: Duration = Duration::from_secs(3);

/// It needs a host agent to start, and a disk with room.
pub fn serve(stage: &Stage) -> Running {
    let server = stage.lab.ams("serve --listen").arg(ADDRESS).spawn();
    server.wait_for_stderr("listening");
    server
}

/// The body of a good answer. Another answer is an error, and so is none, which is empty.
fn call(stage: &Stage, method: &str, path: &str, body: &str) -> Result<String, String> {
    let curl = stage.lab.daemon(Side::Client, "curl");
    let curl = curl
        .words("--silent --fail-with-body --max-time 80 -X")
        .arg(method);
    let curl = curl.args(["-H", &format!("Authorization: Bearer {TOKEN}"), "-d", body]);
    let output = curl.arg(format!("http://{ADDRESS}{path}")).run();
    match output.code {
        0 => Ok(output.stdout),
        22 => Err(output.stdout),
        _ => Err(String::new()),
    }
}

/// For a call that can be repeated: it waits for a server that is being restarted.
fn call_until_answered(
    stage: &Stage,
    method: &str,
    path: &str,
    body: &str,
) -> Result<String, String> {
    lab::wait_for("the API to answer", || {
        match call(stage, method, path, body) {
            Err(nothing) if nothing.is_empty() => Err("no answer"),
            answer => Ok(answer),
        }
    })
}

fn parsed(answer: &str) -> Value {
    serde_json::from_str(answer).unwrap_or_else(|error| panic!("{error}: {answer}"))
}

pub fn attempt(stage: &Stage, trial: &mut Trial) {
    if let Err(answer) = try_attempt(stage, trial) {
        trial.said = answer;
    }
}

fn try_attempt(stage: &Stage, trial: &mut Trial) -> Result<(), String> {
    let upsets = stage.upsets.mark();
    let path = lab::wait_for("a run to be executed", || {
        let chain = json!([{"name": "work", "command": trial.command()}]);
        let body = json!({"repo": "shop", "chain": chain}).to_string();
        let run = match call_until_answered(stage, "POST", "/runs", &body) {
            Ok(answer) => parsed(&answer)["run_id"]
                .as_str()
                .expect("a run id")
                .to_owned(),
            Err(answer) => return Ok(Err(answer)),
        };
        let path = format!("/runs/{run}/attempts/{run}-a1");
        let executed = call(stage, "POST", &format!("/runs/{run}/chain/execute"), "");
        trial.run_id = run;
        match executed {
            Err(answer) if !answer.is_empty() => Ok(Err(answer)),
            Ok(_) => Ok(Ok(path)),
            // The server died, before or after it had started the supervisor.
            Err(_) => {
                sleep(PATIENCE_AFTER_FAULT);
                let found = call_until_answered(stage, "GET", &path, "")
                    .inspect_err(|_| trial.start_over());
                found.map(|_| Ok(path))
            }
        }
    })?;

    let mut upset_since = None;
    let mut look = || {
        sleep(POLL);
        let record = call_until_answered(stage, "GET", &path, "").map(|answer| parsed(&answer));
        let record = record
            .ok()
            .filter(|record| record["finished_at"].is_string());
        let since = stage
            .upsets
            .any_since(upsets)
            .then(|| *upset_since.get_or_insert_with(Instant::now));
        let gives_up = since.is_some_and(|since| since.elapsed() > PATIENCE_AFTER_FAULT);
        (record.is_some() || gives_up).then_some(record)
    };
    trial.wait_until_ready(stage, || look().is_none());
    if trial.plan.end == End::Stop {
        call_until_answered(stage, "POST", &format!("{path}/stop"), "")?;
    } else if trial.plan.is_kill() {
        sleep(trial.plan.delay);
        let parent = trial.noted("parent").and_then(|pid| pid.parse().ok());
        let is_supervisor =
            |(pid, program): &(u32, String)| Some(*pid) == parent && program.starts_with("ams");
        let victims = stage.lab.processes().into_iter().filter(is_supervisor);
        lab::kill_together(&Vec::from_iter(victims.map(|(pid, _)| pid)));
        return Ok(());
    }
    let deadline = Instant::now() + lab::PATIENCE;
    let mut looks = std::iter::repeat_with(look).take_while(|_| Instant::now() < deadline);
    match looks.find_map(|seen| seen) {
        None => trial.hung = true,
        Some(None) => {}
        Some(Some(record)) => {
            // As `ams run` would say it.
            let is_unsaved = record["unsaved"] == true;
            trial.exit = record["exit_code"].as_i64().filter(|_| !is_unsaved);
            trial.patch = Some(call_until_answered(
                stage,
                "GET",
                &format!("{path}/diff"),
                "",
            )?);
        }
    }
    Ok(())
}
