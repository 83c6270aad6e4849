//! The host agent: its memory when idle, and what many attempts leave in it.

use anyhow::Result;
use lab::{Running, Side, wait_until};

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Samples, Unit};

/// Starts `ams serve` on the default socket, which every later `ams run` then uses.
pub fn start(rig: &Rig) -> Running {
    let mut agent = rig.sh("exec ams serve").spawn();
    rig.lab.on(Side::Client, || {
        wait_until("the host agent's socket", || {
            assert!(agent.is_alive(), "{agent}");
            std::path::Path::new("/run/ams/ams.sock").exists()
        });
    });
    agent
}

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let agent = start(rig);
    let descriptors =
        || std::fs::read_dir(format!("/proc/{}/fd", agent.pid())).map_or(0, Iterator::count);
    let (idle, count) = (rig.memory("Rss"), rig.size(1000, 30));
    let after = |attempts| {
        let script = format!("for _ in $(seq {attempts}); do {AMS} true || exit; done");
        rig.sh(&script).run().ok();
        // The agent may still be closing the last session, and loading its spare.
        std::thread::sleep(std::time::Duration::from_millis(300));
        (vec![rig.memory("Rss")], vec![descriptors() as f64])
    };
    let (warm, worn) = (after(10), after(count));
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
            vec![warm.0, worn.0],
        ),
        Row::new(
            against("descriptors"),
            Unit::Count,
            Goal::AtMost(1.0),
            vec![warm.1, worn.1],
        ),
    ])
}
