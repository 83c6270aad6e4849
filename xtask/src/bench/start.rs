//! What it costs to run `true`: time from start to exit, and memory while a command waits.

use anyhow::Result;
use lab::USER_ID;

use super::rig::{AMS, BARE, Rig};
use super::table::{Goal, Row, Samples, Unit};

const ROUNDS: usize = 41;

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let time = |prefix: &str, under: &str| {
        rig.number(&format!("{prefix} xtask probe exit 1 {under} true"))
    };
    let beside_peers = |measure, prefix: &str| {
        let times = rig.contest(ROUNDS, |under| time(prefix, under));
        Row::new(measure, Unit::Seconds, Goal::NoMoreThanSandlock, times)
    };
    let alone = |measure, prefix: &str| {
        let times = rig.turns(ROUNDS, &[BARE, AMS], |under| time(prefix, under));
        Row::new(measure, Unit::Seconds, Goal::None, times)
    };
    let as_root = beside_peers("Start to exit of `true`, as root", "");
    let memory = [
        ("Pss", "Memory around one command", Goal::NoMoreThanSandlock),
        ("Pss_Anon", "The part of it that is no file's", Goal::None),
    ]
    .map(|(field, measure, goal)| Row::new(measure, Unit::Mebibytes, goal, memory(rig, field)));
    rig.grow_repository(100);
    let in_repository = alone(
        "`true` in a repository of 100 files, with its workspace",
        "cd ../work &&",
    );

    rig.policy(&format!("server: {{socket_group: {USER_ID}}}"));
    rig.sh(&format!("chown -R {USER_ID}:{USER_ID} ~ .; rm -rf /tmp/*"))
        .run()
        .ok();
    let as_user = format!("setpriv --reuid {USER_ID} --regid {USER_ID} --clear-groups");
    let through_sudo = alone("`true` as an ordinary user, through sudo", &as_user);
    let _agent = super::agent::start(rig);
    let through_agent = beside_peers(
        "The same as an ordinary user, through the host agent",
        &as_user,
    );
    let mut rows = vec![as_root, through_agent, through_sudo, in_repository];
    rows.extend(memory);
    Ok(rows)
}

fn memory(rig: &Rig, field: &str) -> Vec<Samples> {
    let mut columns = rig.turns(5, &rig.everyone()[1..], |under| {
        let held = rig.hold(under, "true");
        // Each tool gets to finish what it does at its start.
        std::thread::sleep(std::time::Duration::from_millis(1500));
        let memory = rig.memory(field);
        held.wait().ok();
        rig.lab.assert_clean();
        memory
    });
    columns.insert(0, Vec::new());
    columns
}
