//! Where a secret's value comes from, and what happens without one.

use lab::Lab;

use crate::{DUMP_EVERYTHING, REAL, Witness};

fn with_secret(lab: &Lab, keys: &str, rest: &str) {
    lab.policy(&format!(
        "network: {{allow: [api.test]}}\nsecrets: {{TOKEN: {{hosts: [api.test], {keys}}}}}\n{rest}"
    ));
}

#[test]
fn a_secrets_command_runs_outside_and_finds_nothing_of_the_repositorys() {
    let lab = Lab::as_user();
    lab.repo();
    let api = Witness::api(&lab);
    lab.write("home/.vault", format!("{REAL}\n"));
    lab.write(
        "opt/bin/vault",
        "#!/bin/sh\ncat ~/.vault ./planted 2> /dev/null; true",
    );
    lab.write("work/planted", "planted");
    for directory in ["work/bin", "shared"] {
        lab.write(format!("{directory}/vault"), "#!/bin/sh\necho planted");
        lab.add_to_path(lab.path(directory));
    }
    lab.add_to_path("bin");
    let writable = format!("files: {{write: [{:?}]}}", lab.path("shared"));
    with_secret(&lab, "value_command: vault", &writable);

    let script =
        format!(r#"curl -fsS -H "X-Api-Key: $TOKEN" https://api.test/; {DUMP_EVERYTHING}"#);
    lab.attempt("", &script).run().ok().never(REAL);
    assert_eq!(api.take()[0].header("x-api-key"), Some(REAL));
    lab.assert_not_kept(REAL);
    lab.ams("policy show")
        .run()
        .ok()
        .prints("vault")
        .never(REAL);
}

#[test]
fn a_command_that_gives_no_value_stops_the_run() {
    let lab = Lab::as_user();
    for (command, cause) in [
        ("echo half; echo not logged in >&2; exit 4", "not logged in"),
        ("echo", "it printed nothing"),
        (r"printf \\377", "not UTF-8"),
        ("echo two; echo lines", "line breaks"),
    ] {
        with_secret(&lab, &format!("value_command: '{command}'"), "");
        let run = lab.attempt("", "echo sta''rted").run().exits(125);
        run.says("the secret TOKEN")
            .says(cause)
            .never("started")
            .never("half");
    }
    with_secret(&lab, "value_command: a, value_env: B", "");
    lab.ams("policy validate").run().exits(2).says("keep one");
    lab.assert_clean();
}

#[test]
fn an_interrupt_ends_a_command_that_waits() {
    let lab = Lab::as_user();
    with_secret(&lab, "value_command: 'echo asking >&2; sleep 600'", "");
    let run = lab.attempt("", "echo sta''rted").spawn();
    run.wait_for_stderr("asking");
    run.signal(libc::SIGINT);
    run.wait().exits(130).never("started");
    lab.assert_clean();
}

#[test]
fn without_an_optional_secret_its_host_takes_no_credential() {
    let lab = Lab::as_user();
    let api = Witness::api(&lab);
    let script = r#"echo "token ${TOKEN-unset}"; curl -sS https://api.test/anonymous
        curl -sS -u me:strangers https://api.test/foreign"#;
    for keys in ["", "value_command: 'false'", "value_file: missing"] {
        with_secret(&lab, &format!("optional: true, {keys}"), "");
        let run = lab.attempt("", script).run().ok().prints("token unset");
        run.says("without the optional secret TOKEN")
            .prints("send none");
        assert_eq!(api.take_lines(), ["GET /anonymous"]);
    }
}
