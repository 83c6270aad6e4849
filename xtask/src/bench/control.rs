//! Answering an attempt, and what one costs while it does nothing.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Samples, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let attempt = rig.hold(AMS, "true");
    let without_grants = wake_ups(rig);
    let mut number = 0;
    let approvals = rig.turns(15, &[()], |()| {
        number += 1;
        rig.sh(&format!(
            "ams shell -- ams request n{number}.test --reason measuring"
        ))
        .run()
        .ok();
        rig.time(1, &format!("ams approve r{number}"))
    });
    let with_grants = wake_ups(rig);
    attempt.wait().ok();
    let alone = |columns: Vec<Samples>| [vec![Samples::new()], columns].concat();
    Ok(vec![
        Row::new(
            "`ams approve`, until the rule is in force",
            Unit::Seconds,
            Goal::Under(0.05),
            alone(approvals),
        ),
        Row::new(
            "Wake-ups of an idle attempt's processes",
            Unit::PerSecond,
            Goal::Under(1.0),
            alone(without_grants),
        ),
        Row::new(
            "The same while it holds grants",
            Unit::PerSecond,
            Goal::Under(1.0),
            alone(with_grants),
        ),
    ])
}

fn wake_ups(rig: &Rig) -> Vec<Samples> {
    let window = Duration::from_secs(rig.size(10, 1));
    rig.turns(3, &[()], |()| {
        let (before, start) = (switches(rig), Instant::now());
        std::thread::sleep(window);
        switches(rig).saturating_sub(before) as f64 / start.elapsed().as_secs_f64()
    })
}

/// How often the threads of all live processes have gone to sleep.
fn switches(rig: &Rig) -> u64 {
    let threads = rig
        .lab
        .processes()
        .into_iter()
        .flat_map(|(pid, _)| fs::read_dir(format!("/proc/{pid}/task")));
    let count = |status: String| {
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        line?.trim().parse::<u64>().ok()
    };
    threads
        .flatten()
        .flatten()
        .filter_map(|thread| count(fs::read_to_string(thread.path().join("status")).ok()?))
        .sum()
}
