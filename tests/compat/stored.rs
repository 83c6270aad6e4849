//! Today's binary on the state that a release left.

use lab::release::Site;
use serde_json::{Value, json};

use crate::support::{
    assert_has_fork, assert_keeps, assert_no_fork, column, in_state, request_for, text,
    with_every_state,
};

/// The attempts that have work and no outcome, but for the one whose merge was killed.
const UNDECIDED: [&str; 7] = [
    "plain",
    "failed",
    "leftovers",
    "validated",
    "migrated",
    "noted",
    "killed",
];

fn printed(site: &Site) -> Value {
    site.read_json("printed.json")
}

fn is_in_checkout(site: &Site, run: &str) -> bool {
    site.work().join(format!("{run}.txt")).exists()
}

#[track_caller]
fn assert_merges(site: &Site, run: &str, options: &str) {
    let record = site.json(&format!("merge {run}-a1 {options}"));
    assert_eq!(record["outcome"], "merged");
    let landed = site.read(format!("work/{run}.txt"));
    assert_eq!(landed, format!("work of {run}\n"));
}

#[test]
fn attempts_are_listed_shown_logged_and_diffed_as_the_release_did() {
    with_every_state(|site| {
        let printed = printed(site);
        let list = site.ams("list --all --json").run().ok();
        assert_keeps("list", &printed["list"], &list.json());
        list.says("2 attempts have lost their supervisors");
        let table = site.ams("list").run().ok().stdout;

        for (id, old) in printed["attempts"].as_object().unwrap() {
            assert!(table.contains(id), "{id} in {table}");
            assert_keeps(id, &old["record"], &site.json(&format!("show {id}")));
            assert_keeps(id, &old["events"], &site.json(&format!("log {id}")));
            for command in ["log", "diff"] {
                let output = site.ams(command).arg(id).run();
                let new = json!({"code": output.code, "stdout": output.stdout});
                assert_keeps(&format!("{command} {id}"), &old[command], &new);
            }
        }
    });
}

#[test]
fn reports_and_warnings_tell_what_the_release_recorded() {
    with_every_state(|site| {
        for (id, old) in printed(site)["attempts"].as_object().unwrap() {
            let (old, new) = (&old["report"], site.json(&format!("report {id}")));
            // The rest is prose, which may be reworded.
            for part in ["/record", "/destinations", "/verdict/tone"] {
                let now = new.pointer(part).unwrap_or(&Value::Null);
                assert_keeps(&format!("{id} {part}"), old.pointer(part).unwrap(), now);
            }
        }
        for (line, shown) in [
            ("show here", "pre-push"),
            ("show leftovers", "refs/ams/leftovers-a1/"),
            ("show leftovers", "aside"),
            ("report here", "pre-push"),
            ("report refused", "other.test"),
            ("report migrated", "public.tags"),
            ("report plain", "work of plain"),
            ("report plain", "wrote plain.txt"),
            ("policy suggest refused-a1", "other.test"),
        ] {
            site.ams(line).run().ok().prints(shown);
        }
    });
}

#[test]
fn gc_recovers_the_crashed_attempts_and_leaves_the_others_alone() {
    with_every_state(|site| {
        site.ams("gc").run().ok();

        let killed = site.json("show killed");
        assert_eq!(killed["status"], "interrupted");
        let refused = column(&killed["denied"], "host");
        assert_eq!(refused, ["203.0.113.9", "other.test"]);
        let dropped = json!([{"object": "view public.totals", "destructive": true}]);
        assert_keeps("the schema", &dropped, &killed["schema_changes"]);
        let ending = json!({"status": "succeeded", "exit_code": 0});
        assert_keeps("the ending", &ending, &site.json("show noted"));
        for run in ["killed", "noted"] {
            let diff = site.ams("diff").arg(run).run().ok();
            diff.prints(&format!("+work of {run}"));
            let saved = site.git(["show", &format!("ams/{run}-a1:{run}.txt")]);
            assert_eq!(saved, format!("work of {run}"));
            assert_eq!(in_state(site, &format!("{run}.txt")), [""; 0]);
        }

        let list = site.ams("list --all --json").run().ok();
        let (old, new) = (printed(site), list.never("lost").json());
        let old = old["list"].as_array().unwrap().iter().enumerate();
        for (position, record) in old.filter(|(_, record)| record["status"] != "running") {
            assert_keeps(text(&record["attempt_id"]), record, &new[position]);
        }
        assert_eq!(site.json("gc"), json!([]));

        // Age clears evidence and the pool, but no work that still waits for a decision.
        site.ams("gc --older-than 0s").run().ok();
        assert_has_fork(site, "migrated-a1");
        assert_has_fork(site, "killed-a1");
        assert_eq!(in_state(site, "proof").len(), 1);
        assert_eq!(in_state(site, "README.md"), [""; 0]);
        assert_merges(site, "plain", "");
        site.git(["fsck", "--strict"]);
    });
}

#[test]
fn merges_pass_the_gates_that_the_release_stored() {
    with_every_state(|site| {
        // From here on, only the stored attempts know their checks.
        for policy in ["home/health.yaml", "home/validate.yaml"] {
            std::fs::remove_file(site.path(policy)).unwrap();
        }

        assert!(is_in_checkout(site, "landed"));
        let resumed = site.ams("merge landed --json").run().exits(1);
        let resumed = resumed.says("workspace.health").json();
        assert_eq!(resumed["outcome"], "reverted");
        assert!(!is_in_checkout(site, "landed"));

        site.commit(&[("veto", "")]);
        let vetoed = site.ams("merge validated").run().exits(1);
        vetoed.says("workspace.validate failed");
        assert!(!is_in_checkout(site, "validated"));
        site.git(["revert", "--no-edit", "HEAD"]);
        assert_merges(site, "validated", "");

        for (run, object) in [("migrated", "public.tags"), ("killed", "public.totals")] {
            let held = site.ams("merge").arg(run).run().exits(1);
            held.says(object).says("--approve-schema");
            assert!(!is_in_checkout(site, run));
            assert_has_fork(site, &format!("{run}-a1"));
            assert_merges(site, run, "--approve-schema");
            assert_no_fork(site, &format!("{run}-a1"));
        }

        for run in ["plain", "failed", "leftovers", "noted"] {
            assert_merges(site, run, "");
        }
        for run in ["discarded", "idle", "here"] {
            site.ams("merge").arg(run).run().exits(1);
        }
        assert!(!is_in_checkout(site, "discarded"));
        assert_eq!(site.git(["status", "--porcelain"]), "");
        site.assert_clean();
    });
}

#[test]
fn discarding_removes_branches_side_refs_work_set_aside_and_forks() {
    with_every_state(|site| {
        let refs = || site.git(["for-each-ref", "refs/heads/ams", "refs/ams"]);
        assert!(refs().contains("refs/ams/leftovers-a1/heads/side"));
        assert_eq!(in_state(site, "aside").len(), 1);
        let forked = ["migrated-a1", "killed-a1"];
        forked.iter().for_each(|id| assert_has_fork(site, id));

        for run in UNDECIDED.into_iter().chain(["landed", "idle", "here"]) {
            let record = site.json(&format!("discard {run}"));
            assert_eq!(record["outcome"], "discarded", "{run}");
        }
        assert_eq!(site.json("discard merged")["outcome"], "merged");

        assert_eq!(refs(), "");
        for name in ["aside", "killed.txt", "noted.txt"] {
            assert_eq!(in_state(site, name), [""; 0]);
        }
        forked.iter().for_each(|id| assert_no_fork(site, id));
        assert!(!UNDECIDED.iter().any(|run| is_in_checkout(site, run)));
        site.ams("diff plain").run().ok().prints("+work of plain");
    });
}

#[test]
fn stored_grants_hold_for_new_attempts_and_can_be_changed() {
    with_every_state(|site| {
        site.web();
        let requests = site.json("requests");
        assert_keeps("requests", &printed(site)["requests"], &requests);
        // Approved, revoked, rejected and pending.
        let script = "for host in dl.test h3.test shared.test assets.cdn.test; do
                          curl -fsS http://$host || true
                      done";
        let reached = || site.attempt("--no-db", script).run().ok().text();
        assert_eq!(reached(), "dl.test");

        let approve = site.ams("approve --scope repo");
        approve.arg(request_for(site, "assets.cdn.test")).run().ok();
        let revoke = site.ams("revoke").arg(request_for(site, "dl.test"));
        revoke.run().ok();
        assert_eq!(reached(), "assets.cdn.test");

        let next = site.json("request other.test --reason needed");
        assert!(!column(&requests, "id").contains(&text(&next["id"])));
    });
}

#[test]
fn a_retry_gets_the_next_number_and_a_clean_workspace() {
    with_every_state(|site| {
        site.git(["rm", "-q", "merged.txt"]);
        site.commit(&[("README.md", "newer\n")]);
        let look = "echo $AMS_ATTEMPT_ID; ls -A; cat README.md; git status --porcelain";
        let files = site.sh("ls -A").run().ok().stdout;
        // The first of them finds the release's workspace in the pool.
        for (run, next) in [("retried", 3), ("discarded", 2), ("killed", 2)] {
            let retry = site.attempt(&format!("--no-db --run-id {run}"), look);
            let seen = retry.run().ok().stdout;
            assert_eq!(seen, format!("{run}-a{next}\n{files}newer\n"));
            assert_eq!(site.json(&format!("show {run}"))["branch"], Value::Null);
        }
        let retries = site.json("list --run-id retried");
        let ids = column(&retries, "attempt_id");
        assert_eq!(ids, ["retried-a1", "retried-a2", "retried-a3"]);

        let digest = |id: &str| site.json(&format!("show {id}"))["policy_digest"].clone();
        assert_eq!(digest("retried-a3"), digest("retried-a2"));
    });
}
