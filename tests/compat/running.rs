//! ams is upgraded while the release still runs an attempt.

use lab::release::{Release, Site, Store, cached_binary};
use lab::{Output, Running, ams_binary, wait_until};
use serde_json::{Value, json};

use crate::support::{
    assert_has_fork, assert_keeps, assert_no_fork, column, for_every_release, request_for,
};

/// An attempt of the release's, which runs the lines that it is sent.
struct OldAttempt {
    running: Running,
    sent: usize,
}

impl OldAttempt {
    /// Starts `old-a1`, which edits a file and its fork's schema. Then replaces the site's `ams`.
    fn start_and_upgrade(release: &Release, store: Store) -> (Site, Self) {
        let binary = cached_binary(&release.commit());
        let is_built = binary.exists();
        assert!(is_built, "no {}: run `cargo xtask test`", binary.display());
        let site = Site::new(store);
        site.install(&binary, "ams");
        let running = site.attempt("--run-id old", "exec sh").spawn();
        let mut attempt = Self { running, sent: 0 };
        assert!(attempt.succeeds("echo early > early.txt && psql -Xqc 'CREATE TABLE tags ()'"));
        site.install(&ams_binary(), "ams");
        (site, attempt)
    }

    fn succeeds(&mut self, line: &str) -> bool {
        self.sent += 1;
        let mark = format!("<{}>", self.sent);
        let script = format!("({line}) </dev/null; echo \"=$?{mark}\"\n");
        self.running.send(&script);
        let output = self.running.wait_for_stdout(&mark);
        output.contains(&format!("=0{mark}"))
    }

    fn fetches(&mut self, host: &str) -> bool {
        self.succeeds(&format!("curl -fsS http://{host}/"))
    }

    fn exit(mut self, code: u8) -> Output {
        self.running.send(&format!("exit {code}\n"));
        self.running.wait()
    }
}

#[track_caller]
fn assert_merges_after_review(site: &Site) {
    let held = site.ams("merge old-a1").run().exits(1);
    held.says("public.tags").says("--approve-schema");
    assert_has_fork(site, "old-a1");
    assert_eq!(
        site.json("merge old-a1 --approve-schema")["outcome"],
        "merged"
    );
    assert_eq!(site.read("work/early.txt"), "early\n");
    assert_no_fork(site, "old-a1");
    site.assert_clean();
}

#[test]
fn a_running_attempt_is_listed_left_alone_and_finishes_by_itself() {
    for_every_release(|release, store| {
        let (site, mut old) = OldAttempt::start_and_upgrade(release, store);
        site.web();
        assert!(!old.fetches("other.test"));

        let list = site.ams("list --json").run().ok().never("lost").json();
        let running = json!([{"attempt_id": "old-a1", "status": "running"}]);
        assert_keeps("list", &running, &list);
        assert_eq!(site.json("gc --older-than 0s"), json!([]));
        for command in ["merge old", "discard old"] {
            site.ams(command).run().exits(2).says("still running");
        }
        let follower = site.ams("log old --follow").spawn();
        follower.wait_for_stdout("<1>");
        let retry = site.attempt("--run-id old", "echo $AMS_ATTEMPT_ID > new.txt");
        retry.run().ok();
        site.ams("merge old-a2").run().ok();
        assert_eq!(site.read("work/new.txt"), "old-a2\n");

        assert!(old.fetches("api.test"));
        assert!(old.succeeds("echo late > late.txt && psql -Xqc 'TABLE tags'"));
        old.exit(7).exits(7).never("ams gc");
        follower.wait().ok().prints("api.test");

        let record = site.json("show old-a1");
        let expected = json!({
            "status": "failed",
            "exit_code": 7,
            "outcome": null,
            "branch": "ams/old-a1",
            "changes": {"files": 2},
            "schema_changes": [{"object": "table public.tags"}],
        });
        assert_keeps("the record", &expected, &record);
        assert_eq!(column(&record["denied"], "host"), ["other.test"]);
        assert_ne!(record["finished_at"], Value::Null);
        assert_eq!(site.json("gc"), json!([]));
        assert_merges_after_review(&site);
        assert_eq!(site.read("work/late.txt"), "late\n");
    });
}

#[test]
fn a_running_attempt_gains_and_loses_grants_and_is_stopped() {
    for_every_release(|release, store| {
        let (site, mut old) = OldAttempt::start_and_upgrade(release, store);
        site.web();
        // Inside the attempt, too, `ams` is now today's.
        assert!(old.succeeds("ams request dl.test --reason needed"));
        site.ams("request h3.test --reason needed").run().ok();

        for (host, scope) in [("dl.test", "attempt"), ("h3.test", "repo")] {
            let id = request_for(&site, host);
            assert!(!old.fetches(host));
            site.ams("approve --scope").args([scope, &id]).run().ok();
            wait_until("the grant", || old.fetches(host));
            site.ams("revoke").arg(&id).run().ok();
            wait_until("the revocation", || !old.fetches(host));
            assert!(old.fetches("api.test"));
        }

        let stopped = json!({"status": "stopped", "branch": "ams/old-a1"});
        assert_keeps("the record", &stopped, &site.json("stop old"));
        old.running.wait().says("stopped").never("ams gc");
        assert_merges_after_review(&site);
    });
}
