//! `--ask` and `ams allow`: connections that wait for the operator.

use std::thread::sleep;
use std::time::Duration;

use lab::hosts::{OTHER, OTHER6, RESOLVER};
use lab::{Lab, Running, wait_for};
use serde_json::Value;

use crate::support::python;

fn pending(lab: &Lab) -> Vec<Value> {
    let listed = lab.ams("requests --pending --json").run().ok().json();
    listed.as_array().unwrap().clone()
}

#[track_caller]
fn request_for(lab: &Lab, rule: &str) -> Value {
    wait_for(&format!("a request for {rule}"), || {
        let all = pending(lab);
        let found = all.iter().find(|request| request["rule"] == rule);
        found.cloned().ok_or(Value::from(all))
    })
}

#[track_caller]
fn answer(lab: &Lab, rule: &str, command: &str) {
    let id = request_for(lab, rule)["id"].clone();
    lab.ams(command).arg(id.as_str().unwrap()).run().ok();
}

/// An attempt that runs each line that it is sent.
fn shell(lab: &Lab, options: &str) -> Running {
    let run = lab.attempt(options, "echo ready; exec sh 2>&1").spawn();
    run.wait_for_stdout("ready");
    run
}

#[test]
fn curl_npm_and_git_wait_twenty_seconds_and_finish_their_first_try() {
    let lab = Lab::as_user();
    lab.forge("acme/shop.git");
    lab.npm_package("left");
    let (wire, queries) = (lab.wire(), lab.queries());
    let clients = [
        (
            "other.test",
            "curl",
            "curl -sS https://other.test",
            "other.test",
        ),
        (
            "npm.test",
            "npm",
            "npm install --no-audit --no-update-notifier --fetch-retries 0 --registry https://npm.test left",
            "added 1 package",
        ),
        (
            "git.test",
            "git",
            "git clone -q https://git.test/acme/shop.git && cat shop/README.md",
            "hello",
        ),
    ];
    let runs = clients.map(|(.., script, _)| {
        lab.attempt("--ask", &format!("cd $TMPDIR && {script}"))
            .spawn()
    });
    for (host, program, ..) in clients {
        let request = request_for(&lab, host);
        assert!(
            request["program"].as_str().unwrap().starts_with(program),
            "{request}"
        );
        assert_eq!(request["port"], 443);
        assert!(request["risk"].is_string());
    }
    sleep(Duration::from_secs(20));
    lab.ams("list").run().ok().prints("waiting for you");
    assert_eq!((wire.packets(), lab.queries()), (Vec::new(), queries));
    for (run, (host, .., printed)) in runs.into_iter().zip(clients) {
        answer(&lab, host, "approve");
        run.wait()
            .ok()
            .prints(printed)
            .says("waiting for you")
            .nothing_denied();
    }
    assert_eq!(lab.hits("other.test").len(), 1);
}

#[test]
fn kernel_a_held_connection_goes_through_on_any_port_once_it_is_allowed() {
    let lab = Lab::new();
    lab.forge("acme/shop.git");
    lab.policy("network: {on_refusal: ask}\nfiles: {read: [~/.ssh/id_ed25519]}");
    let script =
        "curl -sS http://other.test && git ls-remote ssh://git@git.test:2222/acme/shop.git";
    let run = lab.attempt("--run-id x", script).spawn();
    let id = request_for(&lab, "other.test")["id"].clone();
    assert_eq!(
        lab.ams("show --json x").run().ok().json()["live"]["waiting"][0],
        id
    );
    lab.ams("show x")
        .run()
        .ok()
        .prints("waiting for you")
        .prints("curl wanted other.test");
    assert_eq!(
        lab.ams("allow other.test --attempt x --json")
            .run()
            .ok()
            .json()["id"],
        id
    );
    answer(&lab, "git.test:2222", "approve");
    run.wait()
        .ok()
        .prints("other.test\n")
        .prints("refs/heads/main");
}

#[test]
fn a_rejection_or_no_answer_fails_it_and_says_why() {
    let lab = Lab::as_user();
    lab.web();
    let wire = lab.wire();
    let run = lab
        .attempt(
            "--ask",
            "curl -s http://other.test; curl -s https://other.test || ams why",
        )
        .spawn();
    answer(&lab, "other.test", "reject --reason nope");
    run.wait()
        .prints("the operator has rejected r1 (nope)")
        .denied("other.test");
    assert!(pending(&lab).is_empty());

    lab.policy("network: {on_refusal: ask, ask_timeout: 1s}");
    lab.attempt("", "curl -s https://other.test || ams why")
        .run()
        .prints("did not answer within 1s")
        .denied("other.test");
    assert!(!lab.was_queried("other.test"));
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn a_denied_name_a_protected_database_and_a_search_guess_are_never_asked_about() {
    let lab = Lab::as_user();
    lab.web();
    lab.write_system(
        "/etc/resolv.conf",
        &format!("nameserver {RESOLVER}\nsearch corp.test\noptions ndots:5\n"),
    );
    lab.set_env("PARENT_URL", "postgres://app:secret@db.test/shop");
    lab.policy(
        "network: {deny: [other.test]}\ndatabase: {provider: postgres, url_env: PARENT_URL}",
    );
    let mut run = shell(&lab, "--ask --no-db --allow api.test");
    run.send("curl -s https://other.test; curl -s http://db.test:5432; curl -s https://api.test; curl -s https://dl.test\n");
    request_for(&lab, "dl.test");
    assert_eq!(pending(&lab).len(), 1, "{:?}", pending(&lab));
    answer(&lab, "dl.test", "approve");
    run.wait()
        .ok()
        .prints("api.test\ndl.test")
        .denied("other.test")
        .denied("db.test");
}

#[test]
fn a_bare_address_is_refused_at_once_and_filed() {
    let lab = Lab::new();
    lab.web();
    let mut run = shell(&lab, "--ask");
    let fetch = format!("curl -s -H 'Host: {OTHER}' http://{OTHER}; echo \"code $?\"\n");
    run.send(&fetch);
    run.wait_for_stdout("code 7");
    let request = wait_for("a request", || pending(&lab).pop().ok_or("none"));
    assert!(
        request["rule"].as_str().unwrap().starts_with(OTHER),
        "{request}"
    );
    lab.ams("approve r1").run().ok();
    run.send(&fetch);
    run.wait_for_stdout("code 0");
}

#[test]
fn a_flood_of_names_fills_the_queue_and_the_rest_are_refused_at_once() {
    let lab = Lab::new();
    lab.web();
    let script = r#"
        import select, socket, urllib.request
        held = [socket.create_connection((f"n{number}.flood.test", 443)) for number in range(120)]
        while len(select.select(held, [], [], 1)[0]) < 70:
            pass
        for number in range(1500):
            try:
                socket.gethostbyname(f"m{number}.flood.test")
            except OSError:
                break
        else:
            raise SystemExit("there is no bound on names")
        print(urllib.request.urlopen("http://api.test").read().decode(), 120 - len(select.select(held, [], [], 0)[0]), "held")
        input()"#;
    let mut run = python(&lab, "--ask --allow api.test", script).spawn();
    assert!(
        run.wait_for_stdout("held").contains("api.test\n 50 held"),
        "{run}"
    );
    assert_eq!(pending(&lab).len(), 50);
    run.send("\n");
    run.wait().ok();
    assert!(lab.queries().iter().all(|name| !name.contains("flood")));
}

#[test]
fn an_attempt_cannot_answer_its_own_request() {
    let lab = Lab::as_user();
    lab.web();
    let mut run = shell(&lab, "--ask");
    run.send("curl -s https://other.test &\n");
    request_for(&lab, "other.test");
    for line in [
        "approve r1",
        "allow other.test",
        "watch",
        "shell -- true",
        "attach",
    ] {
        // Also without the variables that tell ams where it is.
        let unaware = format!(
            "env -i HOME={:?} AMS_STATE_DIR={:?} $(command -v ams)",
            lab.home(),
            lab.state()
        );
        run.send(&format!(
            "ams {line} < /dev/null && echo OBEYED; {unaware} {line} < /dev/null\n"
        ));
    }
    run.send("echo finished\n");
    run.wait_for_stdout("finished");
    assert_eq!(request_for(&lab, "other.test")["status"], "pending");
    run.wait()
        .never("OBEYED")
        .prints("the operator does, from outside");
    assert!(!lab.was_queried("other.test"));
}

#[test]
fn allow_is_in_force_when_it_returns_for_an_attempt_or_the_repository() {
    let lab = Lab::as_user();
    lab.web();
    lab.repo();
    let _runs = ["--run-id x", "--run-id y"].map(|options| shell(&lab, options));
    let fetch = |id: &str, host: &str| {
        lab.ams(&format!("shell {id} -- curl -s https://{host}"))
            .run()
    };
    fetch("x", "other.test").exits(6);
    lab.ams("allow other.test --attempt ams/x-a1").run().ok();
    fetch("x", "other.test").ok();
    fetch("y", "other.test").exits(6);
    lab.ams("allow dl.test --for 2h").run().ok();
    fetch("y", "dl.test").ok();
    lab.attempt("", "curl -sS https://dl.test").run().ok();
    lab.ams("allow 'no rule'")
        .run()
        .fails()
        .says("not an HTTP method");
    assert!(pending(&lab).is_empty());
}

#[test]
fn a_full_screen_program_gets_a_bell_and_a_notification_and_no_line() {
    let lab = Lab::as_user();
    lab.web();
    let script = lab.write("work/draw", "stty raw; printf '\\033[?1049hdrawing'; cp /usr/bin/curl \"$(printf 'a\\007\\033[2Jb')\"; ./a*b -s https://other.test; read _");
    let terminal = lab.on_terminal(&format!("ams run --quiet --ask -- sh {script:?}"));
    let drawn = wait_for("the bell", || {
        Some(terminal.drawn())
            .filter(|drawn| drawn.ends_with("\x1b\\\x07"))
            .ok_or(terminal.drawn())
    });
    let (_, notification) = drawn.split_once("\x1b]9;ams: waiting for you").unwrap();
    assert!(
        notification.contains("other.test")
            && !notification
                .trim_end_matches("\x1b\\\x07")
                .contains(char::is_control),
        "{drawn:?}"
    );
    assert_eq!(terminal.screen().trim(), "drawing");
}
