//! `ams shell`, `--detach` and `ams attach`.

use lab::{DUMP_EVERYTHING, Lab, Running, signal, wait_until};
use nix::sys::signal::Signal;

use crate::support::in_every_setting;

const DETACH: &str = "\x1d";

fn start(lab: &Lab, options: &str, script: &str) -> Running {
    let run = lab
        .attempt(
            &format!("--run-id x {options}"),
            &format!("{script}; echo ready; exec cat"),
        )
        .spawn();
    run.wait_for_stdout("ready");
    run
}

#[track_caller]
fn wait_for_status(lab: &Lab, status: &str) {
    wait_until(status, || {
        lab.ams("show --json x").run().ok().json()["status"] == status
    });
}

#[test]
fn kernel_a_shell_has_the_attempts_files_network_and_ports_and_nothing_more() {
    in_every_setting(|lab, _| {
        lab.repo();
        lab.web();
        let secret = lab.write("home/.aws/credentials", "file-secret-value");
        lab.set_env("REAL_TOKEN", "variable-secret-value");
        let run = start(
            lab,
            "--allow api.test",
            "echo first > note; (perl -MIO::Socket -e 'IO::Socket::INET->new(LocalAddr => q(127.0.0.1:8123), Listen => 1)->accept->print(q(served))' &)",
        );
        let shell = |script: &str| {
            lab.ams("shell -- sh -c")
                .arg(script)
                .env("LATER", "later-secret-value")
        };
        shell("cat note; echo second >> note; curl -sS https://api.test; cat >&2; exit 7")
            .stdin("typed")
            .run()
            .exits(7)
            .prints("first\napi.test")
            .says("typed");
        wait_until("the port", || {
            shell("curl -s --http0.9 http://127.0.0.1:8123")
                .run()
                .stdout
                == "served"
        });
        shell("curl -s https://other.test").run().exits(6);
        shell(&format!("cat {secret:?}; {DUMP_EVERYTHING}"))
            .run()
            .ok()
            .never("secret-value");
        lab.ams("shell x -- no-such-program").run().exits(127);
        run.wait().ok().denied("other.test");
        assert_eq!(lab.git(["show", "ams/x-a1:note"]), "first\nsecond");
        lab.ams("shell x -- true")
            .run()
            .exits(125)
            .says("ams continue x-a1");
        lab.assert_clean();
    });
}

#[test]
fn a_shell_on_a_terminal_has_job_control_and_ends_with_the_attempt() {
    for lab in [Lab::new(), Lab::as_user()] {
        lab.set_env("SHELL", "/bin/bash");
        let run = start(&lab, "", "true");
        let mut terminal = lab.on_terminal("ams shell");
        terminal.enter("stty size; tty && echo named$((1+1)); sleep 100");
        assert!(
            terminal.wait_for(&["named2"]).contains("40 120"),
            "{terminal}"
        );
        wait_until("sleep", || {
            lab.processes().iter().any(|(_, name)| name == "sleep")
        });
        terminal.press("\x1a");
        terminal.wait_for(&["Stopped"]);
        run.wait().ok();
        terminal.wait().exits(125).prints("the attempt has ended");
        lab.assert_clean();
    }
}

#[test]
fn a_shell_whose_owner_dies_is_hung_up_on() {
    let lab = Lab::as_user();
    let run = start(&lab, "", "true");
    let shell = lab.ams("shell -- sh -c 'echo in; exec sleep 100'").spawn();
    shell.wait_for_stdout("in");
    drop(shell);
    wait_until("its end", || {
        lab.processes().iter().all(|(_, name)| name != "sleep")
    });
    run.wait().ok();
}

#[test]
fn a_detached_attempt_outlives_its_terminal_and_attaching_draws_its_screen_again() {
    for lab in [Lab::new(), Lab::as_user()] {
        lab.repo();
        let program = r#"printf '\033[?1049h\033[5;10Hdrawn once'; read word; stty size; echo "$word" > word; read _; exit 3"#;
        lab.write("work/program", program);
        let started = lab.on_terminal("ams run --detach --dirty --run-id x -- sh program");
        started.wait().ok().prints("x-a1\r\n");
        lab.ams("attach").run().exits(125).says("needs a terminal");

        let mut first = lab.on_terminal("ams attach");
        assert_eq!(
            first
                .wait_for(&["drawn once"])
                .lines()
                .nth(4)
                .unwrap()
                .trim_end(),
            "         drawn once"
        );
        first.press(DETACH);
        first.wait().ok().prints("x-a1 goes on");

        let mut second = lab.on_terminal_of((80, 24), "ams attach ams/x-a1");
        second.wait_for(&["drawn once"]);
        second.enter("typed");
        second.wait_for(&["24 80"]);
        second.press("\r");
        second.wait().exits(3).prints("ams merge x-a1");
        assert_eq!(lab.git(["show", "ams/x-a1:word"]), "typed");
        wait_until("all to end", || lab.processes().is_empty());
        lab.assert_clean();
    }
}

#[test]
fn detaching_reports_a_failed_start_and_keeps_piped_input() {
    let lab = Lab::as_user();
    lab.repo();
    lab.ams("run --detach --base nowhere -- true")
        .run()
        .exits(125)
        .says("nowhere");
    assert_eq!(
        lab.ams("run -d --run-id x -- sh -c 'cat > prompt'")
            .stdin("words")
            .run()
            .ok()
            .stdout,
        "x-a1\n"
    );
    wait_for_status(&lab, "succeeded");
    assert_eq!(lab.git(["show", "ams/x-a1:prompt"]), "words");

    let _run = start(&lab, "", "true");
    lab.ams("attach")
        .run()
        .exits(125)
        .says("not started with --detach");
}

#[test]
fn a_viewer_that_stalls_or_dies_does_not_hold_up_the_attempt() {
    let lab = Lab::as_user();
    let script = "echo ready; until [ -e go ]; do sleep 0.1; done; seq 200000; touch done; until [ -e end ]; do sleep 0.1; done";
    lab.on_terminal(&format!("ams run -d --run-id x -- sh -c '{script}'"))
        .wait()
        .ok();
    let terminal = lab.on_terminal("ams attach");
    terminal.wait_for(&["ready"]);
    let viewer = lab.process("ams");
    signal(viewer, Signal::SIGSTOP);
    lab.write("work/go", "");
    wait_until("all its output", || lab.path("work/done").exists());
    signal(viewer, Signal::SIGCONT);
    terminal.wait_for(&["200000"]);
    signal(viewer, Signal::SIGKILL);
    lab.write("work/end", "");
    wait_for_status(&lab, "succeeded");
}
