//! What one tenant may have, and what it may not have of another's.

use std::fs;

use lab::postgres;
use serde_json::json;

use crate::server::*;

#[test]
fn only_its_own_token_opens_a_tenants_runs_and_repositories() {
    let lab = lab_with(Extra::default());
    let (acme, beta) = (served(&lab), beta(&lab));
    let attempt = acme.hold_between("true", "true");
    let run = attempt.split("/attempts").next().unwrap();
    let own = beta.run_of(&["true"]);
    for attempt in [attempt.clone(), attempt.replace(run, &own)] {
        for rest in [
            "",
            "/events",
            "/output",
            "/diff",
            "/artifacts",
            "/artifacts/held",
        ] {
            beta.get(&format!("{attempt}{rest}"))
                .refused(404, "not_found");
        }
        beta.post(&format!("{attempt}/stop"), "")
            .refused(404, "not_found");
    }
    beta.execute(run).refused(404, "not_found");
    let list = |run: &str| beta.get(&format!("{run}/attempts"));
    assert_eq!(list(run).json(404), list("/runs/none").json(404));
    let chain = json!([{"name": "a", "command": ["true"]}]);
    for repo in ["shop", lab.work().to_str().unwrap()] {
        let made = beta.post("/runs", json!({"repo": repo, "chain": chain}));
        made.refused(404, "unknown_repo");
    }
    for token in ["", "token-of-acm", "token-of-acme2", "TOKEN-OF-ACME"] {
        let stranger = Client {
            token,
            ..acme.clone()
        };
        stranger.get(&attempt).refused(401, "unauthorized");
        stranger.post("/runs", "{").refused(401, "unauthorized");
    }
    assert_eq!(acme.get(&attempt).json(200)["status"], "running");
    assert_eq!(beta.complete(&own)["status"], "succeeded");
}

#[test]
fn an_attempt_reads_nothing_of_another_tenants_nor_any_token() {
    let lab = lab_with(Extra {
        top: "env: {pass: [ACME_TOKEN]}",
        ..Extra::default()
    });
    // So that its mode is not what protects it.
    std::os::unix::fs::chown(lab.path("srv/beta-token"), Some(1000), None).unwrap();
    let (acme, beta) = (served(&lab), beta(&lab));
    let plant = r#"for place in "$PWD" "$TMPDIR" "$HOME" "$AMS_ARTIFACTS" /tmp /dev/shm; do
        echo "acme's $((6 * 7))" > "$place/planted-$AMS_RUN_ID" && cat "$place/planted-$AMS_RUN_ID" >> seen &&
        echo "$place/planted-$AMS_RUN_ID"; done; echo "read back $(wc -l < seen)" >&2"#;
    let attempt = acme.hold_between(plant, "true");
    let output = acme.get(&format!("{attempt}/output")).body;
    let (planted, read_back) = output.split_once("read back ").unwrap();
    assert_eq!(read_back, "6\n");

    let ledger = lab.state().join("ledger.sqlite");
    let others = [
        lab.path("srv/beta-token"),
        ledger,
        lab.path("work/README.md"),
    ];
    assert!(others.iter().all(|path| path.exists()), "{others:?}");
    let others = others.map(|path| path.display().to_string()).join(" ");
    let seen = beta.output_of(&format!(
        "for file in {} {others}; do cat $file > /dev/null 2>&1 && echo OPENED $file; done
         env; cat /proc/[0-9]*/environ 2> /dev/null; cat README.md",
        planted.replace('\n', " ")
    ));
    assert!(
        seen.contains("hello") && seen.contains("AMS_RUN_ID"),
        "{seen}"
    );
    assert!(
        !seen.contains("OPENED") && !seen.contains("token-of-"),
        "{seen}"
    );
    for (pid, name) in lab
        .processes()
        .into_iter()
        .filter(|(_, name)| name != "ams-api")
    {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&variables).contains(ACME_TOKEN),
            "{name}"
        );
    }
}

#[test]
fn each_tenant_forks_its_own_parent_and_cannot_reach_anothers_fork() {
    let lab = lab_with(Extra {
        acme: "policy: {database: {provider: postgres, url_env: ACME_DATABASE}}",
        beta: "policy: {database: {provider: postgres, url_env: BETA_DATABASE}}",
        ..Extra::default()
    });
    let server = lab.postgres();
    server.sql("postgres", "CREATE DATABASE blog OWNER app");
    for name in ["shop", "blog"] {
        server.sql(
            name,
            &format!("SET ROLE app; CREATE TABLE t AS SELECT 'row of {name}'"),
        );
    }
    let shop = postgres::url("app", "db.test");
    lab.set_env("BETA_DATABASE", shop.replace("/shop", "/blog"));
    lab.set_env("ACME_DATABASE", shop);
    let (acme, beta) = (served(&lab), beta(&lab));
    let read = r#"psql -XAtc 'TABLE t' "$DATABASE_URL""#;
    let attempt = acme.hold_between(&format!("{read}; echo $DATABASE_URL"), "true");
    let output = acme.get(&format!("{attempt}/output")).body;
    let fork = output.strip_prefix("row of shop\n").expect(&output).trim();
    let name = fork.rsplit('/').next().unwrap();
    let seen = beta.output_of(&format!(
        r#"{read}; env; ! psql -XAtc 'TABLE t' '{fork}' &&
           ! psql -XAtc 'TABLE t' "${{DATABASE_URL%/*}}/{name}""#
    ));
    assert!(seen.contains("row of blog"), "{seen}");
    assert!(
        !seen.contains("row of shop") && !seen.contains("ACME_DATABASE"),
        "{seen}"
    );
}

#[test]
fn a_tenants_section_and_its_grants_apply_to_it_alone() {
    let acme_only = "policy: {network: {allow: [api.test]}}";
    let lab = lab_with(Extra {
        acme: acme_only,
        ..Extra::default()
    });
    lab.web();
    let (acme, beta) = (served(&lab), beta(&lab));
    let fetch = "for host in api other; do curl -s https://$host.test/ || true; done";
    let asked = acme.post(
        "/requests",
        json!({"rule": "other.test", "reason": "for fixtures"}),
    );
    let id = asked.json(201)["id"].as_str().unwrap().to_owned();
    assert_eq!(acme.output_of(fetch), "api.test\n");
    lab.ams("requests").run().ok().prints("for fixtures");
    lab.ams("approve").arg(id).run().ok();

    assert_eq!(beta.output_of(fetch), "");
    assert!(lab.hits("other.test").is_empty());
    assert_eq!(acme.output_of(fetch), "api.test\nother.test\n");
    assert_eq!(acme.get("/requests").json(200)[0]["status"], "approved");
    assert_eq!(beta.get("/requests").json(200), json!([]));
}

#[test]
fn a_tenant_at_its_quota_holds_up_nobody_else() {
    let lab = lab_with(Extra {
        acme: "concurrent_attempts: 1",
        ..Extra::default()
    });
    let acme = served(&lab);
    let attempt = acme.hold_between("true", "true");
    let run = acme.run_of(&["true"]);
    acme.execute(&run).refused(429, "at_capacity");
    assert_eq!(acme.get(&format!("{run}/attempts")).json(200), json!([]));
    assert_eq!(beta(&lab).output_of("echo served"), "served\n");
    acme.release(&attempt);
    acme.final_record(&attempt);
    assert_eq!(acme.complete(&run)["status"], "succeeded");
}

#[test]
fn no_command_line_of_ams_shows_a_tenants_steps() {
    let lab = lab_with(Extra::default());
    let _server = start(&lab);
    let acme = acme(&lab);
    let attempt = acme.hold_between(": private-prompt", "true");
    let line = |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    let own: String = lab.ams_processes().into_iter().map(line).collect();
    assert!(
        own.contains("supervise") && !own.contains("private-prompt"),
        "{own:?}"
    );
    acme.release(&attempt);
    assert_eq!(acme.final_record(&attempt)["status"], "succeeded");
}

#[test]
fn a_tenant_gets_none_of_the_operators_settings_or_tools() {
    let lab = lab_with(Extra::default());
    for (file, text) in [
        (".npmrc", "save-prefix=operators\n"),
        (".config/git/ignore", "operators\n"),
        (".nvm/nvm.sh", "operators\n"),
        (".local/bin/tool", "operators\n"),
    ] {
        lab.write(lab.home().join(file), text);
    }
    lab.git(["config", "--global", "alias.a", "operators"]);
    let script = format!(
        "grep -rs operators ~/ {:?} .git; git config --list; echo searched",
        lab.home()
    );
    lab.attempt("", &script)
        .user(1000)
        .run()
        .prints("save-prefix=operators");
    let acme = served(&lab);
    let record = acme.complete(&acme.run_of(&[&script]));
    let output = acme.get(&format!("{}/output", path_of(&record))).body;
    assert!(
        output.contains("searched") && !output.contains("operators"),
        "{output}"
    );
}

#[test]
fn a_tenant_gets_the_operators_mirror_and_no_token_in_a_registrys_path() {
    const TOKEN: &str = "Zx81kQ0pLm42";
    let lab = lab_with(Extra {
        top: "network: {presets: ['npm:read', pypi]}",
        ..Extra::default()
    });
    let npmrc = [
        "registry=https://npm.test/mirror/",
        "//npm.test/mirror/:_authToken=TOKEN",
        "@a:registry=https://dl.test/TOKEN/",
        "//dl.test/TOKEN/:_authToken=${A}",
        "@b:registry=https://dl.test/${B}/TOKEN/",
    ];
    lab.write("home/.npmrc", npmrc.join("\n").replace("TOKEN", TOKEN));
    lab.write(
        "home/.config/pip/pip.conf",
        format!(
            "[global]\nindex-url = http://pypi.test/{TOKEN}/simple\ntrusted-host = pypi.test\n"
        ),
    );
    assert_eq!(
        served(&lab).output_of("cat ~/.npmrc ~/.config/pip/pip.conf"),
        "registry=https://npm.test/mirror/\n[global]\ntrusted-host=pypi.test\n"
    );
    let show = |options: &str| lab.ams("policy show").words(options).run().ok();
    show("").prints(TOKEN);
    show("--tenant acme")
        .prints("dl.test")
        .says("a token in its path")
        .never(TOKEN);
}
