//! One suite over both stores.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::types::id::RunId;
use crate::types::record::{Record, Status};

type Open<'a> = &'a (dyn Fn() -> Result<Ledger> + Sync);

#[test]
fn the_suite_passes_on_sqlite() {
    let directory = tempfile::tempdir().unwrap();
    let state = StateDir::at(directory.path()).unwrap();
    suite(&|| Ledger::open(&state, None));
}

#[test]
fn the_unfinished_attempts_are_found_by_their_index() {
    let directory = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(&StateDir::at(directory.path()).unwrap(), None).unwrap();
    let sql = format!("EXPLAIN QUERY PLAN {}", attempts::UNFINISHED);
    let plan = ledger
        .store
        .query(&sql, &["local".into(), None::<&str>.into()]);
    let first: String = plan.unwrap()[0].get(3).unwrap();
    assert!(first.contains("INDEX run_attempts_open"), "{first}");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test"]
fn the_suite_passes_on_postgresql() {
    let directory = tempfile::tempdir().unwrap();
    let state = StateDir::at(&directory.path().join("state")).unwrap();
    let server = Server::start(directory.path());
    let (file, socket) = (state.root().join("url"), server.0.display());
    fs::write(&file, format!("postgres://ams@/postgres?host={socket}")).unwrap();
    suite(&|| Ledger::open(&state, Some(&SecretSource::File(file.clone()))));
}

/// PostgreSQL on a unix socket in a scratch directory.
struct Server<'a>(&'a Path);

impl<'a> Server<'a> {
    fn start(directory: &'a Path) -> Self {
        let server = Self(directory);
        assert!(server.sh(r#"initdb -U ams -A trust --no-sync -D data &&
            pg_ctl start --wait -D data -l log -o "-k $PWD -h '' -F""#));
        server
    }

    fn sh(&self, script: &str) -> bool {
        let path = "for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done";
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("{path}; ({script}) >/dev/null")])
            .current_dir(self.0);
        // The server refuses to run as root.
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(self.0, Some(65534), None).unwrap();
            shell.uid(65534).gid(65534);
        }
        shell.status().unwrap().success()
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.sh("pg_ctl stop --wait -D data --mode=immediate");
    }
}

fn suite(open: Open) {
    racing_openers_get_distinct_ids_within_one_quota(open);
    let ledger = open().unwrap();
    pages_hold_each_record_once(&ledger);
    tenants_have_their_own_runs_and_quotas(&ledger);
    ids_with_traces_are_passed_over(&ledger);
    ledger.store.set_version(999).unwrap();
    assert!(matches!(open(), Err(LedgerError::Newer { found: 999, .. })));
}

fn plain(run: &RunId) -> Mint<'_> {
    Mint {
        run,
        tenant: None,
        repository: run.as_str(),
        base_commit: None,
        policy_digest: "digest",
        program: "it's $1",
        parent: None,
        title: None,
        quota: Quota::default(),
        taken: &|_| false,
    }
}

fn racing_openers_get_distinct_ids_within_one_quota(open: Open) {
    let run = "race".parse().unwrap();
    let quota = Quota {
        all: Some(9),
        tenant: None,
    };
    let mint = || {
        open().unwrap().mint(&Mint {
            quota,
            ..plain(&run)
        })
    };
    let minted: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..12).map(|_| scope.spawn(mint)).collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    let is_refused = |result: &&Result<_>| matches!(result, Err(LedgerError::AtCapacity { .. }));
    assert_eq!(minted.iter().filter(is_refused).count(), 3);
    let records: Vec<_> = minted.into_iter().flatten().collect();
    let numbers: BTreeSet<_> = records.iter().map(|r| r.attempt_id.number.get()).collect();
    assert_eq!(numbers, (1..=9).collect());

    let ledger = open().unwrap();
    let ended = Record {
        status: Status::Failed,
        ..records[0].clone()
    };
    ledger.update(&ended).unwrap();
    ledger.release_quota(&records[1].attempt_id).unwrap();
    assert_eq!(ledger.record(&ended.attempt_id).unwrap(), ended);
    assert_eq!(ledger.unfinished(None).unwrap().len(), 8);
    assert_eq!(
        [mint(), mint(), mint()].map(|result| result.is_ok()),
        [true, true, false]
    );
}

fn pages_hold_each_record_once(ledger: &Ledger) {
    let run = "paged".parse().unwrap();
    let oldest_first: Vec<_> = (0..5).map(|_| ledger.mint(&plain(&run)).unwrap()).collect();
    let mut query = Query {
        run: Some(&run),
        oldest_first: true,
        limit: Some(2),
        ..Query::default()
    };
    let mut seen = Vec::new();
    for is_last in [false, false, true] {
        let page = ledger.list(&query).unwrap();
        assert_eq!(page.next.is_none(), is_last);
        seen.extend(page.records);
        query.after = page.next;
    }
    assert_eq!(seen, oldest_first);
    let latest = Query {
        repository: Some("race"),
        limit: Some(1),
        ..Query::default()
    };
    assert_eq!(
        ledger.list(&latest).unwrap().records[0]
            .attempt_id
            .to_string(),
        "race-a11"
    );
}

fn tenants_have_their_own_runs_and_quotas(ledger: &Ledger) {
    let run = Run {
        id: "theirs".parse().unwrap(),
        tenant: Some("acme".into()),
        repo: Some("shop".into()),
        base: None,
        chain: Some(serde_json::json!([{"command": ["\0'"]}])),
        created_at: jiff::Timestamp::UNIX_EPOCH,
    };
    ledger.create_run(&run).unwrap();
    assert_eq!(ledger.run(&run.id).unwrap().as_ref(), Some(&run));
    assert!(matches!(
        ledger.create_run(&run),
        Err(LedgerError::RunTaken(_))
    ));
    let quota = Quota {
        all: None,
        tenant: Some(1),
    };
    let mint = |tenant| {
        ledger.mint(&Mint {
            tenant: Some(tenant),
            quota,
            ..plain(&run.id)
        })
    };
    assert!(mint("acme").is_ok());
    assert!(matches!(
        mint("acme"),
        Err(LedgerError::AtCapacity { limit: 1, .. })
    ));
    assert!(matches!(mint("other"), Err(LedgerError::RunTaken(_))));
}

fn ids_with_traces_are_passed_over(ledger: &Ledger) {
    let run = "traces".parse().unwrap();
    let minted = ledger.mint(&Mint {
        taken: &|id| id.number.get() < 3,
        ..plain(&run)
    });
    assert_eq!(minted.unwrap().attempt_id.to_string(), "traces-a3");
}
