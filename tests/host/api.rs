//! The routes, as a tenant uses them.

use std::os::unix::fs::symlink;

use lab::tools::SCHEMATHESIS;
use serde_json::{Value, json};

use crate::server::*;

#[test]
fn a_chain_runs_to_its_first_failure_and_leaves_a_branch_and_evidence() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    let run = acme.run_of(&[
        "echo one >> README.md; pwd; id -u",
        r#"cd "$AMS_ARTIFACTS"; mkdir deep; echo proof > deep/report.txt; echo two >&2; exit 3"#,
        "echo three >> README.md",
    ]);
    let record = acme.complete(&run);
    let (id, attempt) = (record["attempt_id"].as_str().unwrap(), path_of(&record));
    assert_eq!(id, format!("{}-a1", record["run_id"].as_str().unwrap()));
    assert_eq!(
        (&record["status"], &record["exit_code"]),
        (&json!("failed"), &json!(3))
    );
    assert_eq!(
        lab.git(["show", &format!("ams/{id}:README.md")]),
        "hello\none"
    );
    assert_eq!(lab.read("work/README.md"), "hello\n");

    let beneath = |rest: &str| acme.get(&format!("{attempt}/{rest}"));
    assert_eq!(
        beneath("output").body,
        format!("{}\n1000\ntwo\n", lab.work().display())
    );
    assert!(beneath("diff").body.contains("\n+one\n"));
    assert_eq!(
        beneath("artifacts").json(200),
        json!([{"name": "deep/report.txt", "size": 6}])
    );
    assert_eq!(beneath("artifacts/deep/report.txt").body, "proof\n");
    assert_eq!(acme.get(&attempt).json(200), record);
    assert_eq!(
        acme.get(&format!("{run}/attempts")).json(200),
        json!([record])
    );
}

#[test]
fn a_run_starts_from_its_base_and_its_attempts_come_in_pages() {
    let lab = lab_with(Extra::default());
    let first = lab.git(["rev-parse", "HEAD"]);
    lab.commit(&[("README.md", "later\n")]);
    let acme = served(&lab);
    let chain = json!([{"name": "look", "command": ["grep", "-q", "hello", "README.md"]}]);
    let made = acme.post(
        "/runs",
        json!({"repo": "shop", "base": "HEAD~1", "chain": chain}),
    );
    let run = format!("/runs/{}", made.json(201)["run_id"].as_str().unwrap());
    let records: Vec<_> = (0..3).map(|_| acme.complete(&run)).collect();
    assert_eq!(records[2]["status"], "succeeded");
    assert_eq!(records[2]["base_commit"], first);
    assert_eq!(acme.get(&(path_of(&records[0]) + "/diff")).body, "");

    let page = acme.get(&format!("{run}/attempts?limit=2"));
    assert_eq!(page.json(200), json!(records[..2]));
    let next = page.head.split(['<', '>']).nth(1).expect("a link");
    let last = acme.get(&format!("{run}/attempts{next}"));
    assert_eq!(last.json(200), json!(records[2..]));
    assert!(!last.head.contains("link:"));
}

#[test]
fn events_stream_while_the_attempt_runs_and_end_when_it_is_stopped() {
    let lab = lab_with(Extra {
        top: "network: {allow: [api.test]}",
        ..Extra::default()
    });
    lab.web();
    let acme = served(&lab);
    let script = "curl -sf https://api.test/ > got && ! curl -s https://other.test/";
    let attempt = acme.hold_between(script, "true");
    let events = format!("{attempt}/events");
    let lines = acme.curl("GET", &events).spawn();
    let sent = acme
        .curl("GET", &events)
        .words("-H 'Accept: text/event-stream'")
        .spawn();
    lines.wait_for_stdout("other.test");
    sent.wait_for_stdout("data: {");
    assert_eq!(acme.get(&attempt).json(200)["status"], "running");
    acme.get(&format!("{attempt}/diff"))
        .refused(409, "not_finished");

    let record = acme.post(&format!("{attempt}/stop"), "").json(200);
    assert_eq!(record["status"], "stopped");
    assert_eq!(record["denied"][0]["host"], "other.test");
    assert_eq!(acme.post(&format!("{attempt}/stop"), "").json(200), record);
    assert!(
        acme.get(&format!("{attempt}/diff"))
            .body
            .contains("+api.test")
    );
    assert!(lab.hits("other.test").is_empty());
    let streamed = Answer::parse(&lines.wait().ok().stdout).body;
    let events: Vec<Value> = streamed
        .lines()
        .map(|l| serde_json::from_str(l).unwrap())
        .collect();
    assert!(
        events
            .iter()
            .any(|e| e["host"] == "api.test" && e["verdict"] == "allowed")
    );
    sent.wait().ok();
}

#[test]
fn unsaved_work_does_not_pass_for_an_empty_patch() {
    let lab = lab_with(Extra::default());
    let _server = start(&lab);
    let beta = beta(&lab);
    let attempt = beta.hold_between("echo new > new", "true");
    lab.sh("mv ../srv/blog.git ../srv/moved.git").run().ok();
    beta.release(&attempt);
    assert_eq!(beta.final_record(&attempt)["unsaved"], true);
    beta.get(&format!("{attempt}/diff"))
        .refused(409, "not_finished");
}

#[test]
fn an_artifact_is_a_plain_file_of_the_attempts_own() {
    let lab = lab_with(Extra::default());
    let secret = lab.write("srv/private/note", "not for tenants");
    let acme = served(&lab);
    let script = format!(
        r#"cd "$AMS_ARTIFACTS"; echo own > own; ln -s {} link; ln -s {} dir; mkfifo pipe; echo said"#,
        secret.display(),
        lab.path("srv/private").display()
    );
    let attempt = path_of(&acme.complete(&acme.run_of(&[&script])));
    let artifact = |name: &str| acme.get(&format!("{attempt}/artifacts/{name}"));
    assert_eq!(artifact("own").body, "own\n");
    assert_eq!(artifact("output.log").body, "said\n");
    let absolute = secret.to_str().unwrap().replace('/', "%2F");
    for name in [
        "link",
        "dir/note",
        "pipe",
        ".",
        "../output.log",
        "..%2Foutput.log",
        "%00",
        &absolute,
    ] {
        artifact(name).refused(404, "not_found");
    }
    let listed = acme.get(&format!("{attempt}/artifacts")).json(200);
    assert_eq!(listed, json!([{"name": "own", "size": 4}]));
}

#[test]
fn production_mode_refuses_an_execution_path_and_no_route_merges_or_approves() {
    let lab = lab_with(Extra::default());
    let inside = lab.mkdir("workspaces/mine");
    let acme = served(&lab);
    let run = acme.run_of(&["touch made"]);
    let asked = acme.post(
        &format!("{run}/chain/execute"),
        json!({"execution_path": inside}),
    );
    asked.refused(422, "caller_execution_path_forbidden");
    assert_eq!(acme.get(&format!("{run}/attempts")).json(200), json!([]));

    let attempt = path_of(&acme.complete(&run));
    for path in [
        &format!("{attempt}/merge"),
        "/requests/r1/approve",
        "/policy",
    ] {
        acme.post(path, "").refused(404, "not_found");
    }
    for path in [format!("{run}/attempts"), attempt] {
        acme.post(&path, "{}").refused(405, "method_not_allowed");
    }
}

#[test]
fn outside_production_an_execution_path_must_resolve_inside_the_workspace_root() {
    let lab = lab_with(Extra {
        server: "production_mode: false",
        ..Extra::default()
    });
    let (inside, outside) = (lab.mkdir("workspaces/mine"), lab.mkdir("workspaces-not"));
    symlink(&outside, lab.path("workspaces/out")).unwrap();
    symlink(&inside, lab.path("workspaces/in")).unwrap();
    lab.write("workspaces/file", "");
    lab.sh("git -C ../srv/blog.git worktree add -q --detach ../../workspaces/betas")
        .run()
        .ok();
    let acme = served(&lab);
    let held = beta(&lab).hold_between("true", "true");
    let theirs = format!("workspace-{}", held.rsplit('/').next().unwrap());
    let run = acme.run_of(&["echo here > made"]);
    let execute = |name: &str| {
        let body = json!({"execution_path": lab.path("workspaces").join(name)});
        acme.post(&format!("{run}/chain/execute?wait=true"), body)
    };
    for name in [
        "out",
        "../workspaces-not",
        "mine/../..",
        "",
        "/",
        "file",
        "no",
        "betas",
        &theirs,
    ] {
        execute(name).refused(422, "invalid_execution_path");
    }
    assert!(!outside.join("made").exists());
    assert_eq!(execute("in").json(200)["status"], "succeeded");
    assert_eq!(lab.read("workspaces/mine/made"), "here\n");
}

#[test]
fn schemathesis_finds_no_fault() {
    let lab = lab_with(Extra::default());
    lab.tool(&SCHEMATHESIS);
    let acme = served(&lab);
    // With these, its requests get past the 404s too.
    let record = acme.complete(&acme.run_of(&[r#"touch new "$AMS_ARTIFACTS/proof""#]));
    let (run, attempt) = (&record["run_id"], &record["attempt_id"]);
    let known = format!(r#"parameters = {{ id = {run}, attempt_id = {attempt}, name = "proof" }}"#);
    let config = format!(
        r#"
        headers = {{ Authorization = "Bearer {ACME_TOKEN}" }}
        [[operations]]
        include-path-regex = "^/runs/"
        {known}
        # No schema can say which strings are rules.
        [[operations]]
        include-operation-id = "fileRequest"
        checks.positive_data_acceptance.expected-statuses = [201, 422, 429]"#
    );
    lab.write("srv/schemathesis/schemathesis.toml", config);
    let checks = "--checks all --max-examples 20 --seed 1 --no-color \
                  --request-timeout 90 --suppress-health-check too_slow";
    (lab.cmd("schemathesis").dir("srv/schemathesis"))
        .words(&format!("run http://{ADDRESS}/openapi.json {checks}"))
        .patience(lab::PATIENCE * 4)
        .run()
        .ok()
        .prints("Tested: 17");
}
