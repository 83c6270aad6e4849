//! The time until a command starts in its workspace, against `git worktree add`.

use anyhow::Result;

use super::rig::{AMS, Rig};
use super::table::{Goal, Row, Unit};

enum Way {
    Git,
    First,
    Pooled,
}

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (files, rounds) in rig.size([(5000, 11), (50_000, 3)], [(200, 1), (1000, 1)]) {
        rig.grow_repository(files);
        let until_output =
            |command: &str| rig.number(&format!("cd ../work; xtask probe output 1 {command}"));
        let times = rig.turns(rounds, &[Way::Git, Way::First, Way::Pooled], |way| {
            let clear = match way {
                Way::Git => "rm -rf ../tree; git -C ../work worktree prune",
                Way::First => r#"rm -rf "$AMS_STATE_DIR/pool""#,
                Way::Pooled => "true",
            };
            // Otherwise each would pay for writing out what the one before it left.
            rig.sh(&format!("{clear}; sync -f .")).run().ok();
            match way {
                Way::Git => until_output("git worktree add -q --detach ../tree"),
                Way::First | Way::Pooled => until_output(&format!("{AMS} echo")),
            }
        });
        for (column, kind, goal) in [(1, "First", 1.2), (2, "Pooled", 0.2)] {
            let measure = format!("{kind} workspace of {files} files, against `git worktree add`");
            let columns = vec![times[0].clone(), times[column].clone()];
            rows.push(Row::new(
                measure,
                Unit::Seconds,
                Goal::AtMost(goal),
                columns,
            ));
        }
    }
    Ok(rows)
}
