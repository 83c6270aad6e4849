//! `ledger.url_env`: hosts, here two state directories, that share one PostgreSQL.

use lab::postgres::{ADDRESS, PASSWORD, Postgres, url};

use super::*;

fn shared() -> (Lab, Postgres) {
    let lab = lab_with_repo();
    let server = lab.postgres();
    lab.set_env("LEDGER", url("app", "db.test"));
    lab.policy("ledger: {url_env: LEDGER}\nlimits: {concurrent_attempts: 2}");
    (lab, server)
}

#[test]
fn two_hosts_share_ids_quota_and_history_but_reclaim_only_their_own() {
    let (lab, _server) = shared();
    let other = |line: &str| lab.ams(line).env("AMS_STATE_DIR", lab.path("other-host"));
    other("run --run-id x -- touch theirs")
        .env("AMS_TEST_DIE_AT", "ending-noted")
        .run();
    let mut running = waiting(&lab, "--run-id x", "env");
    assert!(running.stdout().contains("x-a2") && !running.stdout().contains(PASSWORD));
    lab.attempt("", "true")
        .run()
        .exits(125)
        .says("limits.concurrent_attempts");

    assert_eq!(lab.ams("gc --json").run().ok().text(), "[]");
    assert_eq!(record(&lab, "x-a1")["status"], "running");
    lab.ams("discard x-a1").run().exits(2).says("ran elsewhere");
    other("gc").run().ok().prints("x-a1").never("x-a2");
    assert_eq!(record(&lab, "x-a1")["branch"], "ams/x-a1");
    running.send("\n");
    running.wait().ok();
    assert_eq!(
        other("list --json").run().ok().json(),
        lab.ams("list --json").run().ok().json()
    );
    assert!(!lab.state().join("ledger.sqlite").exists());
}

#[test]
fn without_the_server_nothing_starts_and_nothing_is_lost() {
    let (lab, server) = shared();
    let [mut during, mut after] =
        ["during", "after"].map(|run| waiting(&lab, &format!("--run-id {run}"), EDIT));
    server.stop();
    let refused = lab.attempt("", "echo sta''rted").run().exits(125);
    refused
        .says("the ledger's server")
        .never("started")
        .never(PASSWORD);
    during.send("\n");
    assert_eq!(
        during.wait().ok().says("ams gc").record()["status"],
        "succeeded"
    );
    assert_eq!(saved(&lab, "during-a1", "new.txt"), "new");

    server.start(ADDRESS);
    after.send("\n");
    after.wait().ok().never("ams gc");
    lab.ams("gc").run().ok();
    for id in ["during-a1", "after-a1"] {
        assert_eq!(record(&lab, id)["status"], "succeeded");
        assert_edit_saved(&lab, id);
    }
    assert_tidy(&lab);
}
