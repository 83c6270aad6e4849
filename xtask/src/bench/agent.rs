//! The host agent: its memory when idle, and what many attempts leave in it.

use anyhow::Result;
use lab::Running;

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Samples, Unit};

/// Starts `ams serve` on the default socket, which every later `ams run` then uses.
pub fn start(rig: &Rig) -> Running {
    let agent = rig.sh("exec ams serve").spawn();
    agent.wait_for_stderr("listening");
    agent
}

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let agent = start(rig);
    let descriptors = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", agent.pid())).map(Iterator::count);
        open.ok()
            .filter(|count| *count > 0)
            .unwrap_or_else(|| panic!("it has ended: {agent}"))
    };
    let (idle, count) = (rig.memory("Rss"), rig.size(1000, 30));
    let after = |attempts| {
        let script = format!("for _ in $(seq {attempts}); do {AMS} true || exit; done");
        rig.sh(&script).run().ok();
        // The agent may still be closing the last session, and loading its spare.
        std::thread::sleep(std::time::Duration::from_millis(300));
        (vec![rig.memory("Rss")], vec![descriptors() as f64])
    };
    let (early, late) = (after(10), after(count));
    let against = |what| format!("Host agent's {what} after {count} more attempts, against 10");
    Ok(vec![
        Row::new(
            "Host agent's memory, idle",
            Unit::Mebibytes,
            Goal::Under(15.0),
            vec![Samples::new(), vec![idle]],
        ),
        Row::new(
            against("memory"),
            Unit::Mebibytes,
            Goal::AddsUnder(1.0),
            vec![early.0, late.0],
        ),
        Row::new(
            against("descriptors"),
            Unit::Count,
            Goal::AtMost(1.0),
            vec![early.1, late.1],
        ),
    ])
}
