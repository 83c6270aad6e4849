//! What a product needs of the API: prompts on stdin, steps, continuing, following and limits.

use serde_json::{Value, json};

use crate::server::*;

pub fn step(name: &str, script: &str) -> Value {
    json!({"name": name, "command": ["sh", "-c", script]})
}

pub fn create(client: &Client, mut run: Value) -> String {
    run["repo"] = client.repo.into();
    format!(
        "/runs/{}",
        client.post("/runs", run).json(201)["run_id"]
            .as_str()
            .unwrap()
    )
}

#[test]
fn the_record_says_which_step_failed_and_a_run_can_be_read_back() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    let chain = json!([
        step("build", "touch new $AMS_ARTIFACTS/proof"),
        step("test", "exit 3"),
        step("ship", "true")
    ]);
    let run = create(
        &acme,
        json!({"title": "Fix it", "env": {"A": "b"}, "timeout": "10m", "chain": chain}),
    );
    let record = acme.complete(&run);
    let steps = json!([
        {"name": "build", "status": "succeeded", "exit_code": 0},
        {"name": "test", "status": "failed", "exit_code": 3},
        {"name": "ship", "status": "skipped", "exit_code": null},
    ]);
    assert_eq!(
        [&record["steps"], &record["title"], &record["failure"]],
        [&steps, &json!("Fix it"), &Value::Null]
    );
    for (query, text) in [
        ("", r#"<section id="steps">"#),
        ("?format=markdown", "`test: failed, with status 3`"),
        ("?format=json", "The step test"),
    ] {
        let report = acme.get(&format!("{}/report{query}", path_of(&record)));
        assert!(
            report.body.contains(text) && !report.body.contains("/ams-lab-"),
            "{report:?}"
        );
    }

    let held = acme.hold_between("true", "true");
    let statuses = |record: Value| {
        Vec::from_iter(
            record["steps"]
                .as_array()
                .unwrap()
                .iter()
                .map(|step| step["status"].clone()),
        )
    };
    assert_eq!(
        statuses(acme.get(&held).json(200)),
        ["succeeded", "running", "pending"]
    );
    assert_eq!(
        statuses(acme.post(&format!("{held}/stop"), "").json(200)),
        ["succeeded", "stopped", "skipped"]
    );

    let shown = acme.get(&run).json(200);
    assert_eq!(
        [&shown["chain"], &shown["env"]["A"], &shown["repo"]],
        [&chain, &json!("b"), &json!("shop")]
    );
    let page = acme.get("/runs?limit=1");
    assert!(
        page.json(200) == json!([shown]) && page.head.contains("after=1"),
        "{page:?}"
    );
    assert_eq!(beta(&lab).get("/runs").json(200), json!([]));
    beta(&lab).get(&run).refused(404, "not_found");

    write_policy(
        &lab,
        Extra {
            top: "workspace: {setup: 'false'}",
            ..Extra::default()
        },
    );
    let record = acme.complete(&run);
    assert_eq!(record["failure"], "workspace.setup failed");
    assert_eq!(statuses(record), ["skipped"; 3]);
}

#[test]
fn a_tenants_variables_exist_in_the_sandbox_alone_and_name_nothing_reserved() {
    let top = "network: {allow: [api.test]}\nenv: {set: {FIXED: one}}\nsecrets: {KEY: {hosts: [api.test], optional: true}}";
    let lab = lab_with(Extra {
        top,
        ..Extra::default()
    });
    let acme = served(&lab);
    let chain = json!([step("show", "echo $LD_PRELOAD $GREETING; exec sleep 60")]);
    for name in [
        "KEY",
        "ACME_TOKEN",
        "FIXED",
        "AMS_ENDPOINT",
        "HOME",
        "SSL_CERT_FILE",
        "GIT_CONFIG_COUNT",
        "A=B",
        "",
    ] {
        acme.post(
            "/runs",
            json!({"repo": "shop", "env": {name: "x"}, "chain": chain}),
        )
        .refused(422, "invalid_request");
    }
    for (key, value) in [
        ("timeout", "soon"),
        ("timeout", "0s"),
        ("title", "two\nlines"),
    ] {
        acme.post("/runs", json!({"repo": "shop", key: value, "chain": chain}))
            .refused(422, "invalid_request");
    }
    let run = create(
        &acme,
        json!({"env": {"GREETING": "tenants-own-words"}, "timeout": "1h", "chain": chain}),
    );
    let attempt = path_of(&acme.execute(&run).json(202));
    let following = acme
        .curl("GET", &format!("{attempt}/output?follow=true"))
        .spawn();
    following.wait_for_stdout("tenants-own-words");
    for (pid, name) in lab
        .processes()
        .into_iter()
        .filter(|(_, name)| name.starts_with("ams"))
    {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&variables).contains("GREETING"),
            "{name}"
        );
    }
    acme.post(&format!("{attempt}/stop"), "").json(200);
    following.wait().ok();

    // The operator's limit is below the run's own.
    write_policy(
        &lab,
        Extra {
            top: "limits: {timeout: 1s}",
            ..Extra::default()
        },
    );
    assert_eq!(acme.complete(&run)["status"], "timed_out");
}

#[test]
fn a_repeated_key_gives_the_same_run_and_limits_hold_for_one_tenant() {
    let lab = lab_with(Extra {
        acme: "stored_runs: 2",
        beta: "requests_per_minute: 3",
        ..Extra::default()
    });
    let (acme, beta) = (served(&lab), beta(&lab));
    let post = |client: &Client, key: &str, script: &str| {
        let body = json!({"repo": client.repo, "chain": [step("one", script)]}).to_string();
        Answer::parse(
            &client
                .curl("POST", "/runs")
                .args(["-H", &format!("Idempotency-Key: {key}"), "-d", &body])
                .run()
                .ok()
                .stdout,
        )
    };
    let first = post(&acme, "k1", "true").json(201);
    post(&acme, "k1", "false").refused(409, "idempotency_key_reused");
    assert_ne!(post(&acme, "k2", "true").json(201), first);
    post(&acme, "k3", "true").refused(429, "too_many_runs");
    assert_eq!(post(&acme, "k1", "true").json(201), first);
    assert_ne!(post(&beta, "k1", "true").json(201), first);

    let limited = (0..10)
        .map(|_| beta.get("/runs"))
        .find(|answer| answer.status != 200)
        .unwrap();
    limited.refused(429, "rate_limited");
    assert!(limited.head.contains("retry-after: "));
    assert_eq!(acme.get("/runs").json(200).as_array().unwrap().len(), 2);
}

#[test]
fn only_an_open_attempt_of_the_same_run_that_has_ended_is_continued() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    let (run, held) = (
        acme.run_of(&["echo line >> log"]),
        acme.hold_between("true", "true"),
    );
    let first = acme.complete(&run)["attempt_id"].clone();
    let go_on = |run: &str, id: &Value| {
        acme.post(
            &format!("{run}/chain/execute?wait=true"),
            json!({"continue": id}),
        )
    };
    let second = go_on(&run, &first).json(200);
    assert_eq!(
        [&second["parent"], &second["changes"]["insertions"]],
        [&first, &json!(2)]
    );
    let (other_run, other) = held.split_once("/attempts/").unwrap();
    go_on(&run, &other.into()).refused(404, "not_found");
    go_on(other_run, &other.into()).refused(409, "not_finished");
    lab.ams("discard").arg(first.as_str().unwrap()).run().ok();
    go_on(&run, &first).refused(409, "cannot_continue");
}

#[test]
fn an_attempt_in_place_is_not_continued_in_a_repository_that_it_pointed_to() {
    let lab = lab_with(Extra {
        server: "production_mode: false",
        ..Extra::default()
    });
    let (acme, mine) = (served(&lab), lab.mkdir("workspaces/mine"));
    let execute = format!("{}/chain/execute?wait=true", acme.run_of(&["true"]));
    let first = acme
        .post(&execute, json!({"execution_path": mine}))
        .json(200);
    let script = format!(
        "echo 'gitdir: {}' > .git",
        lab.path("srv/blog.git").display()
    );
    let second = acme
        .post(
            &execute,
            json!({"continue": first["attempt_id"], "chain": [step("point", &script)]}),
        )
        .json(200);
    assert_eq!(second["status"], "succeeded");
    acme.post(&execute, json!({"continue": second["attempt_id"]}))
        .refused(422, "invalid_execution_path");
}
