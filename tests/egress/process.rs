//! `ams run` as a Unix citizen: streams, exit codes, signals, users, and nothing left behind.

use lab::hosts::OTHER;
use lab::{Lab, USER_ID};

#[test]
fn streams_pass_byte_for_byte() {
    let lab = Lab::new();
    let bytes: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let run = lab
        .attempt("--quiet", "cat; echo aside >&2")
        .stdin(bytes.clone())
        .run()
        .ok();
    assert!(
        run.stdout_bytes == bytes,
        "{} bytes came back",
        run.stdout_bytes.len()
    );
    assert_eq!(run.stderr, "aside\n");
    lab.sh("ams run --quiet -- yes | head -1")
        .run()
        .ok()
        .prints("y\n");
    lab.assert_clean();
}

#[test]
fn exit_codes_are_a_shells() {
    let lab = Lab::new();
    for (script, code, status) in [
        ("true", 0, "succeeded"),
        ("exit 7", 7, "failed"),
        ("kill -TERM $$", 143, "failed"),
    ] {
        let record = lab.attempt("", script).run().exits(code).record();
        assert_eq!(
            (&record["status"], &record["exit_code"]),
            (&status.into(), &code.into())
        );
    }
    lab.write("work/plain", "not a program");
    lab.ams("run -- ./plain").run().exits(126).says("plain");
    lab.ams("run -- no-such-program")
        .run()
        .exits(127)
        .says("no-such-program");
    lab.assert_clean();
}

#[test]
fn kernel_a_timeout_ends_all_that_the_command_started() {
    let lab = Lab::new();
    let run = lab
        .attempt("--timeout 1s", "trap '' TERM; setsid sleep 600 & sleep 600")
        .run();
    assert_eq!(run.exits(124).record()["status"], "timed_out");
    lab.assert_clean();
}

#[test]
fn signals_to_ams_reach_the_command() {
    let lab = Lab::new();
    for (signal, name) in [(libc::SIGTERM, "TERM"), (libc::SIGINT, "INT")] {
        let script = format!("trap 'echo caught; exit 3' {name}; echo ready; sleep 600 & wait");
        let attempt = lab.attempt("", &script).spawn();
        attempt.wait_for_stdout("ready");
        attempt.signal(signal);
        attempt.wait().exits(3).prints("caught");
        lab.assert_clean();
    }
}

#[test]
fn kernel_an_ordinary_user_keeps_its_identity_with_and_without_sudo() {
    let lab = Lab::as_user();
    lab.web();
    lab.write(
        "work/probe",
        format!("#!/bin/sh\nid -u; curl -s http://api.test http://{OTHER}; echo $?; touch made"),
    );
    let wire = lab.wire();
    for ams in ["ams", "sudo ams"] {
        let run = lab
            .sh(&format!(
                "rm -f made; {ams} run --allow api.test -- ./probe; stat -c %u made"
            ))
            .run();
        assert_eq!(
            run.stdout,
            format!("{USER_ID}\napi.test\n7\n{USER_ID}\n"),
            "{run}"
        );
        lab.assert_clean();
    }
    assert_eq!(lab.sh("find ~ -user root").run().ok().stdout, "");
    wire.assert_silent(&[OTHER]);
}
