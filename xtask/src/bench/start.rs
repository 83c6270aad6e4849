//! What it costs to run `true`: time from start to exit, and memory while a command waits.

use anyhow::Result;
use lab::USER_ID;

use super::rig::{AMS, BARE, Rig};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let everyone = rig.everyone();
    let time = |under: &&str| {
        rig.time(
            if [BARE, AMS].contains(under) { 9 } else { 1 },
            &format!("{under} true"),
        )
    };
    let start = rig.turns(9, &everyone, time);
    let mut rows = vec![Row::new(
        "Start to exit of `true`",
        Unit::Seconds,
        Goal::OfFasterPeer(0.1),
        start,
    )];

    for (field, measure, goal) in [
        (
            "Pss",
            "Memory around one command, shared pages counted once",
            Goal::Under(12.0),
        ),
        (
            "Rss",
            "The same, shared pages counted in every process",
            Goal::None,
        ),
    ] {
        let mut columns = rig.turns(3, &everyone[1..], |under| {
            let held = rig.hold(under, "true");
            let memory = rig.memory(field);
            held.wait().ok();
            rig.lab.assert_clean();
            memory
        });
        columns.insert(0, Vec::new());
        rows.push(Row::new(measure, Unit::Mebibytes, goal, columns));
    }

    let mut variant = |measure, prefix: &str| {
        let time = |under: &&str| rig.number(&format!("{prefix} xtask probe exit 9 {under} true"));
        rows.push(Row::new(
            measure,
            Unit::Seconds,
            Goal::None,
            rig.turns(5, &[BARE, AMS], time),
        ));
    };
    rig.grow_repository(100);
    variant(
        "`true` in a repository of 100 files, with its workspace",
        "cd ../work &&",
    );

    rig.policy(&format!("server: {{socket_group: {USER_ID}}}"));
    rig.sh(&format!("chown -R {USER_ID}:{USER_ID} ~ ."))
        .run()
        .ok();
    let as_user = format!("setpriv --reuid {USER_ID} --regid {USER_ID} --clear-groups");
    variant("`true` as an ordinary user, through sudo", &as_user);
    let _agent = super::agent::start(rig);
    variant(
        "`true` as an ordinary user, through the host agent",
        &as_user,
    );
    Ok(rows)
}
