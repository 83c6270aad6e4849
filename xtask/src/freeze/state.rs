//! Has the lab's `ams`, which is the release, leave attempts and requests in every state.
//!
//! The tests know the attempts by their run ids, in every frozen release. Add to them, and change none.

use std::path::Path;

use anyhow::{Result, ensure};
use lab::postgres::PASSWORD;
use lab::release::{ROOT, Site, Store};
use lab::{Cmd, Output, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Map, Value, json};

const PRINTED: &str = "printed.json";
const REFUSED: &str = "curl -sS http://other.test || true; curl -sS http://203.0.113.9 || true";

pub fn freeze(store: Store, archive: &Path) -> Result<()> {
    let site = Site::new(store);
    site.web();
    ended(&site);
    unmerged(&site);
    requests(&site);
    crashed(&site)?;
    // Last, so that no other attempt takes the workspace that it leaves in the pool.
    attempt(&site, "idle", "", "true").run().ok();

    site.write(PRINTED, format!("{:#}\n", printed(&site)));
    site.pack(PRINTED, archive);
    let unpacked = site.cmd("gunzip").stdin(std::fs::read(archive)?).run().ok();
    let scratch = site.path("").display().to_string();
    for private in [scratch.trim_end_matches('/'), PASSWORD] {
        let is_stored = unpacked.stdout.contains(private);
        ensure!(!is_stored, "the archive would hold {private}");
    }
    Ok(())
}

/// An attempt without a database fork.
fn attempt<'a>(site: &'a Site, run: &str, options: &str, script: &str) -> Cmd<'a> {
    site.attempt(&format!("--no-db --run-id {run} {options}"), script)
}

/// A script that writes `RUN.txt`, and says so.
fn edit(run: &str) -> String {
    format!("echo work of {run} > {run}.txt; echo wrote {run}.txt")
}

fn edits(site: &Site, run: &str, options: &str, then: &str) -> Output {
    attempt(site, run, options, &format!("{}; {then}", edit(run))).run()
}

/// Writes the site's policy with a merge check as `~/NAME.yaml`, and returns the option for it.
fn policy_with(site: &Site, name: &str, check: &str) -> String {
    let policy = site.read("home/.config/ams/policy.yaml");
    let file = format!("home/{name}.yaml");
    site.write(&file, format!("{policy}workspace: {{{check}}}\n"));
    format!("--policy {ROOT}/{file}")
}

fn ended(site: &Site) {
    edits(site, "merged", "", "").ok();
    site.ams("merge merged").run().ok();
    edits(site, "discarded", "", "").ok();
    site.ams("discard discarded").run().ok();
    // Without branches, only the ledger knows which numbers are taken.
    attempt(site, "retried", "", "false").run().exits(1);
    attempt(site, "retried", "", "true").run().ok();
    let slow = attempt(site, "slow", "--timeout 1s", "sleep 60");
    slow.run().exits(124);
    let script = format!("curl -fsS http://api.test; {REFUSED}");
    attempt(site, "refused", "", &script).run().ok();
    let script = "echo '# planted' > .git/hooks/pre-push";
    let here = attempt(site, "here", "--here", script);
    here.run().ok().says("pre-push");
}

fn unmerged(site: &Site) {
    edits(site, "plain", "", "echo proof > $AMS_ARTIFACTS/proof").ok();
    edits(site, "failed", "", "exit 3").exits(3);
    let script = "git add -A; git commit -qm work
        git checkout -qb side; git commit -q --allow-empty -m side; git checkout -q -
        git init -q --template= nested; cd nested; touch file; git add -A; git commit -qm nested";
    edits(site, "leftovers", "", script).ok().says("aside");
    let policy = policy_with(site, "validate", "validate: test ! -e veto");
    edits(site, "validated", &policy, "").ok();
    let script = edit("migrated") + "; psql -Xqc 'CREATE TABLE tags (name text)'";
    let migrated = site.attempt("--run-id migrated", &script);
    migrated.run().ok().says("stays until");
}

fn requests(site: &Site) {
    let file = |rule: &str| {
        let request = site.json(&format!("request {rule} --reason needed"));
        request["id"].as_str().unwrap().to_owned()
    };
    let answer = |line: &str, id: &str| site.ams(line).arg(id).run().ok();
    answer("approve --scope repo", &file("dl.test"));
    let revoked = file("h3.test");
    answer("approve --scope repo", &revoked);
    answer("revoke --reason 'no longer needed'", &revoked);
    answer("reject", &file("shared.test"));
    let script = "ams request assets.cdn.test --reason 'for the tests'";
    attempt(site, "asker", "", script).run().ok();
}

fn crashed(site: &Site) -> Result<()> {
    let policy = policy_with(site, "health", "health: test ! -e landed.txt");
    edits(site, "landed", &policy, "").ok();
    let merge = site.ams("merge landed").env("AMS_TEST_DIE_AT", "landed");
    merge.run().exits(-libc::SIGKILL);

    let noted = attempt(site, "noted", "", &edit("noted"));
    let noted = noted.env("AMS_TEST_DIE_AT", "ending-noted").run();
    noted.says("the supervisor was killed");

    let script = format!(
        "{}; psql -Xqc 'DROP VIEW totals'; {REFUSED}; echo supervisor $PPID waits; read line",
        edit("killed")
    );
    let running = site.attempt("--run-id killed", &script).spawn();
    let output = running.wait_for_stdout(" waits");
    wait_until("the refusals and the output to be stored", || {
        let events = site.json("log killed").to_string();
        let output = site.ams("log killed").run().ok().stdout;
        events.contains("other.test") && events.contains("203.0.113.9") && output.contains(" waits")
    });
    let supervisor: u32 = output.rsplit(' ').nth(1).unwrap_or_default().parse()?;
    let is_ours = site.processes().iter().any(|(pid, _)| *pid == supervisor);
    ensure!(is_ours, "{supervisor} is none of the lab's processes");
    kill(Pid::from_raw(supervisor.try_into()?), Signal::SIGKILL)?;
    running.wait_for_stderr("the supervisor was killed");
    running.wait();
    Ok(())
}

/// What the release prints about all of it.
fn printed(site: &Site) -> Value {
    let list = site.json("list --all");
    let mut attempts = Map::new();
    for record in list.as_array().unwrap() {
        let id = record["attempt_id"].as_str().unwrap();
        let json = |command: &str| site.json(&format!("{command} {id}"));
        let text = |command: &str| {
            let output = site.ams(command).arg(id).run();
            json!({"code": output.code, "stdout": output.stdout})
        };
        let views = json!({
            "record": json("show"),
            "events": json("log"),
            "report": json("report"),
            "log": text("log"),
            "diff": text("diff"),
        });
        attempts.insert(id.to_owned(), views);
    }
    json!({"list": list, "attempts": attempts, "requests": site.json("requests")})
}
