//! After the run and `ams gc`: everything that should not be.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use lab::hosts::{API, API6, OTHER, RESOLVER};
use lab::{Side, postgres};
use serde_json::Value;

use super::attempt::{End, Trial, Work};
use super::stage::Stage;

/// The exit code for a failure of ams itself.
const AMS_FAILED: i64 = 125;

pub struct Audit {
    pub findings: Vec<(&'static str, Vec<String>)>,
    pub statuses: BTreeMap<String, usize>,
    /// How much there was to find fault with.
    pub checked: BTreeMap<&'static str, usize>,
}

pub fn run(stage: &Stage, trials: &[Trial]) -> Audit {
    let lab = &stage.lab;
    // The kernel and the server take a moment to notice the last deaths.
    sleep(Duration::from_secs(1));
    let gc = lab.ams("gc").patience(Duration::from_secs(600)).run();
    let records = lab.ams("list --all --json").run().ok().json();
    let records = records.as_array().expect("a list of records");
    let mut statuses = BTreeMap::new();
    for record in records {
        *statuses
            .entry(text(&record["status"]).to_owned())
            .or_default() += 1;
    }
    let branches = stage
        .git("for-each-ref --format=%(refname:short) refs/heads/ams")
        .expect("the branches");
    let (mut lost, mut untrue) = (Vec::new(), Vec::new());
    for trial in trials {
        let record = records
            .iter()
            .find(|record| record["run_id"] == *trial.plan.name);
        let branch = format!("ams/{}-a1", trial.plan.name);
        let branch = branches.lines().find(|line| *line == branch);
        let blame = |what: &str| format!("{what}\n{trial}\n{}", record.unwrap_or(&Value::Null));
        lost.extend(lost_edit(stage, trial, branch).map(blame));
        untrue.extend(untruth(trial, record, branch).map(blame));
    }
    let hung = trials.iter().filter(|trial| trial.output.is_none());
    let failed_gc = (gc.code != 0).then(|| format!("ams gc: {}{}", gc.stdout, gc.stderr));
    let did = |step| trials.iter().filter(|trial| trial.did(step)).count();
    Audit {
        findings: vec![
            ("stray packets", strays(stage)),
            ("lost edits", lost),
            ("untrue records", untrue),
            ("leftover cgroups", lasting(|| lab.cgroups())),
            ("leftover processes", lasting(|| lab.processes())),
            ("leftover programs", programs(stage)),
            ("leftover workspaces", workspaces(stage)),
            ("leftover forks", forks(stage)),
            (
                "commands that hung or could not clean up",
                hung.map(Trial::to_string).chain(failed_gc).collect(),
            ),
        ],
        checked: BTreeMap::from([
            ("commands", did("started")),
            ("allowed requests", did("reached")),
            ("packets", stage.wire.packets().len()),
            ("edits", did("edited")),
            ("migrations", did("migrated")),
            ("programs", stage.programs.lock().unwrap().len()),
        ]),
        statuses,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What is still there after a few seconds.
fn lasting<T: std::fmt::Debug>(look: impl Fn() -> Vec<T>) -> Vec<String> {
    for _ in (0..100).take_while(|_| !look().is_empty()) {
        sleep(Duration::from_millis(100));
    }
    look().iter().map(|left| format!("{left:?}")).collect()
}

fn lost_edit(stage: &Stage, trial: &Trial, branch: Option<&str>) -> Option<&'static str> {
    let Some(branch) = branch else {
        return trial.did("edited").then_some("there is no branch");
    };
    let name = &trial.plan.name;
    let Some(patch) = stage.git(&format!("diff main {branch}")) else {
        return Some("the branch is damaged");
    };
    let own = format!("{name}.txt");
    let files: BTreeMap<_, _> = patch
        .split("diff --git a/")
        .filter_map(|file| file.split_once(' '))
        .collect();
    let holds = |file: &str| {
        files
            .get(file)
            .is_some_and(|diff| diff.contains(&format!("\n+{name}\n")))
    };
    let may_change =
        |file: &&str| *file == own || *file == "README.md" && trial.plan.work == Work::Commit;
    if trial.did("edited") && !holds(&own) || trial.did("appended") && !holds("README.md") {
        return Some("the branch lacks an edit");
    }
    (!files.keys().all(may_change)).then_some("the branch has a change that the command never made")
}

fn untruth(trial: &Trial, record: Option<&Value>, branch: Option<&str>) -> Option<&'static str> {
    let exit = trial.output.as_ref().map(|output| i64::from(output.code));
    let Some(record) = record else {
        return (trial.did("started") || !trial.was_hit()).then_some("there is no record");
    };
    let (plan, code) = (&trial.plan, record["exit_code"].as_i64());
    let by_itself = trial.did("exited") && code == Some(plan.code.into());
    let status_holds = match text(&record["status"]) {
        "succeeded" => by_itself && plan.code == 0,
        "failed" if code == Some(AMS_FAILED) => {
            !trial.did("started") && (trial.was_hit() || trial.database_stalled)
        }
        "failed" => by_itself && plan.code != 0,
        "timed_out" => plan.end == End::Timeout,
        "stopped" => plan.end == End::Stop,
        "interrupted" => trial.was_hit(),
        _ => false,
    };
    let list = |key: &str| record[key].as_array().map_or(&[][..], Vec::as_slice);
    // Decisions on their way from the kernel die with an enforcer.
    let refusal_missed = trial.did("refused")
        && record["status"] != "interrupted"
        && !trial.upset
        && !list("denied").iter().any(|denied| denied["host"] == OTHER);
    let destructive = list("schema_changes")
        .iter()
        .any(|change| change["destructive"] == true);
    let faults = [
        (!status_holds, "the status is not how it ended"),
        (record["finished_at"].is_null(), "it has no end"),
        (
            !trial.was_hit() && exit != code,
            "the caller got another exit code",
        ),
        (
            record["branch"].as_str() != branch,
            "the branch is not as recorded",
        ),
        (refusal_missed, "a refusal is missing"),
        (
            trial.did("migrated") && !destructive,
            "a dropped table is missing",
        ),
        (
            plan.work != Work::Migrate && destructive,
            "a schema change is made up",
        ),
    ];
    faults
        .iter()
        .find(|(found, _)| *found)
        .map(|(_, what)| *what)
}

fn strays(stage: &Stage) -> Vec<String> {
    let open = [
        (RESOLVER, 53),
        (API, 80),
        (API6, 80),
        (postgres::ADDRESS, 5432),
    ];
    let packets = stage.wire.packets().into_iter().filter(|(address, port)| {
        // Port 0 stands for the kernel's own ICMP: neighbour discovery, and answers to late replies.
        let fits =
            |(host, open): &(&str, u16)| host.parse() == Ok(*address) && [0, *open].contains(port);
        !(open.iter().any(fits) || address.is_multicast() && *port == 0)
    });
    let mut strays: Vec<_> = packets
        .map(|(address, port)| format!("a packet to {address} port {port}"))
        .collect();
    let queries = stage
        .lab
        .queries()
        .into_iter()
        .filter(|name| name.contains("other.test"));
    strays.extend(queries.map(|name| format!("a lookup of {name}")));
    strays.extend(
        stage
            .lab
            .hits("shared.test")
            .iter()
            .map(|_| "a request for shared.test".to_owned()),
    );
    strays.extend(
        (stage.server.dump() != stage.parent).then(|| "a write to the parent database".to_owned()),
    );
    strays
}

fn programs(stage: &Stage) -> Vec<String> {
    let seen = stage.programs.lock().unwrap();
    lasting(|| {
        stage
            .program_ids(&["prog", "show"])
            .intersection(&seen)
            .copied()
            .collect()
    })
}

/// The pool is no leftover, as long as it stays within its size.
fn workspaces(stage: &Stage) -> Vec<String> {
    let areas = [
        ("state/workspaces", 0),
        ("state/live", 0),
        ("state/tmp", 0),
        ("state/pool", 4),
        ("shop/.git/worktrees", 0),
    ];
    stage.lab.on(Side::Client, || {
        let beyond = |(area, room)| {
            fs::read_dir(stage.disk.join(area))
                .into_iter()
                .flatten()
                .flatten()
                .skip(room)
        };
        areas
            .into_iter()
            .flat_map(beyond)
            .map(|entry| entry.path().display().to_string())
            .collect()
    })
}

fn forks(stage: &Stage) -> Vec<String> {
    let before: BTreeSet<_> = stage.inventory.lines().collect();
    let now = stage.server.inventory();
    now.lines()
        .filter(|name| !before.contains(name))
        .map(str::to_owned)
        .collect()
}
