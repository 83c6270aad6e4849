//! An attempt whose stored state is damaged is an error. It never counts as having changed nothing.
//!
//! Only these tests know a private file of ams, so they use the one release that wrote this format.

use lab::release::{Release, Site};

use crate::support::{assert_has_fork, for_each_store, in_state};

const RELEASE: &str = "0.1.0-8e3b27e";
/// One has ended and keeps its fork. The other has crashed, and has its workspace too.
const DAMAGED: [&str; 2] = ["migrated-a1", "killed-a1"];

/// The notes are `[key, value]`, one a line, and the last with a key counts.
fn spoil_the_database_note(notes: &str) -> Vec<u8> {
    let mut lines: Vec<_> = notes.lines().collect();
    let is_note = |line: &&mut &str| line.starts_with(r#"["database","#);
    *lines.iter_mut().rfind(is_note).unwrap() = r#"["database",{"garbage":true}]"#;
    lines.join("\n").into()
}

fn spoil_everything(_: &str) -> Vec<u8> {
    b"\xff\0 garbage\n{]".repeat(20)
}

#[test]
fn a_damaged_attempt_is_not_merged_and_keeps_its_fork_and_workspace() {
    let release = Release {
        name: RELEASE.to_owned(),
    };
    for spoil in [spoil_the_database_note, spoil_everything] {
        for_each_store(&release, |release, store| {
            let site = Site::unpack(&release.path(store.archive()));
            for id in DAMAGED {
                let file = site.state().join("dossiers-1").join(id);
                site.write(&file, spoil(&site.read(&file)));
            }
            let head = site.git(["rev-parse", "HEAD"]);
            let assert_merges_fail = || {
                for id in DAMAGED {
                    site.ams("merge").arg(id).run().exits(2).says(id);
                }
                assert_eq!(site.git(["rev-parse", "HEAD"]), head);
            };

            assert_merges_fail();
            let collected = site.ams("gc --older-than 0s").run().exits(1);
            collected.prints(DAMAGED[0]).prints(DAMAGED[1]);
            assert_merges_fail();

            DAMAGED.iter().for_each(|id| assert_has_fork(&site, id));
            assert_eq!(in_state(&site, "killed.txt").len(), 1);
            // The damage holds up no other attempt.
            assert_eq!(site.json("show noted")["status"], "succeeded");
        });
    }
}

#[test]
fn notes_that_are_cut_short_anywhere_pass_no_gate() {
    let release = Release {
        name: RELEASE.to_owned(),
    };
    for_each_store(&release, |release, store| {
        let site = Site::unpack(&release.path(store.archive()));
        let (id, head) = (DAMAGED[0], site.git(["rev-parse", "HEAD"]));
        let file = site.state().join("dossiers-1").join(id);
        let notes = site.read(&file);
        for (start, _) in notes.match_indices('\n') {
            for length in [start, start + 20] {
                site.write(&file, &notes[..length]);
                site.ams("merge").arg(id).run().exits(2).says("is damaged");
            }
        }
        assert_eq!(site.git(["rev-parse", "HEAD"]), head);
        assert_has_fork(&site, id);
    });
}
