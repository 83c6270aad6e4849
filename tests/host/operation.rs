//! Starting, watching, restarting and ending the server.

use std::fs;

use lab::{Lab, remembers, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::server::*;

#[test]
fn the_api_is_unprivileged_and_the_root_process_holds_no_token() {
    let lab = lab_with(Extra::default());
    let server = start(&lab);
    let api = lab.process("ams-api");
    let status = fs::read_to_string(format!("/proc/{api}/status")).unwrap();
    for line in [
        "Uid:\t1000\t1000\t1000\t1000",
        "CapPrm:\t0000000000000000",
        "NoNewPrivs:\t1",
    ] {
        assert!(status.contains(line), "{status}");
    }
    assert!(remembers(api, ACME_TOKEN));
    assert!(!remembers(server.pid(), "token-of-"));
    lab::signal(api, Signal::SIGKILL);
    server.wait().fails().says("the API has failed");
}

#[test]
fn metrics_and_logs_tell_what_happened_and_hold_no_token() {
    let lab = lab_with(Extra::default());
    let (server, acme) = (start(&lab), acme(&lab));
    let record =
        acme.complete(&acme.run_of(&["echo not-for-the-log >&2; getent hosts other.test"]));
    server.wait_for_stderr(r#""message":"ended""#);
    let anyone = Client { token: "", ..acme };
    assert_eq!(anyone.get("/healthz").json(200)["status"], "ok");
    let metrics = anyone.get("/metrics").body;
    for line in [
        r#"ams_http_requests_total{route="/runs",status="201"} 1"#,
        r#"ams_attempts_total{status="failed"} 1"#,
        "ams_attempts_running 0",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    assert!(
        !metrics.contains("acme") && !metrics.contains("ams_denied_total 0"),
        "{metrics}"
    );
    server.signal(libc::SIGTERM);
    let log = server
        .wait()
        .ok()
        .never("token-of-")
        .never("not-for-the-log");
    let lines: Vec<Value> = log
        .stderr
        .lines()
        .map(|l| serde_json::from_str(l).expect(l))
        .collect();
    let ended = lines
        .iter()
        .find(|line| line["message"] == "ended")
        .unwrap();
    assert_eq!(ended["span"]["id"], record["attempt_id"]);
    assert_eq!(ended["span"]["tenant"], "acme");
    lab.assert_clean();
}

fn restart_during_an_attempt(signal: i32) {
    let lab = lab_with(Extra {
        top: "network: {allow: [api.test]}",
        ..Extra::default()
    });
    lab.web();
    let (server, acme) = (start(&lab), acme(&lab));
    let other = lab::hosts::OTHER;
    let after = format!("curl -sf https://api.test/ | tee got && ! curl -s http://{other}/");
    let attempts = [(); 2].map(|()| acme.hold_between("true", &after));
    let run = acme.run_of(&[HOLD]);
    let waiting = acme
        .curl("POST", &format!("{run}/chain/execute?wait=true"))
        .spawn();
    wait_until("the third attempt", || {
        server.stderr().matches(r#""started""#).count() == 3
    });
    let wire = lab.wire();
    server.signal(signal);
    assert_eq!(
        server.wait().code,
        if signal == libc::SIGTERM { 0 } else { -signal }
    );
    let third = path_of(&Answer::parse(&waiting.wait().ok().stdout).json(202));

    // One goes on while there is no server at all, and one under the next.
    acme.release(&attempts[0]);
    let id = attempts[0].rsplit('/').next().unwrap();
    let status = || lab.ams("show --json").arg(id).run().ok().json()["status"].clone();
    wait_until("the first attempt to end", || status() != "running");
    let _server = start(&lab);
    acme.release(&attempts[1]);
    for attempt in &attempts {
        assert_eq!(acme.final_record(attempt)["status"], "succeeded");
        assert!(
            acme.get(&format!("{attempt}/diff"))
                .body
                .contains("+api.test")
        );
    }
    assert_eq!(
        acme.post(&format!("{third}/stop"), "").json(200)["status"],
        "stopped"
    );
    wire.assert_silent(&[other]);
}

#[test]
fn attempts_stay_confined_and_finish_across_a_graceful_restart() {
    restart_during_an_attempt(libc::SIGTERM);
}

#[test]
fn attempts_stay_confined_and_finish_across_a_killed_agent() {
    restart_during_an_attempt(libc::SIGKILL);
}

#[test]
fn the_server_saves_the_work_of_an_attempt_whose_supervisor_was_killed() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    let attempt = acme.hold_between("echo kept > new", "true");
    lab::signal(lab.process("ams-supervisor"), Signal::SIGKILL);
    let record = acme.final_record(&attempt);
    assert_eq!(record["status"], "interrupted");
    assert_eq!(
        lab.git([
            "show",
            &format!("{}:new", record["branch"].as_str().unwrap())
        ]),
        "kept"
    );
}

#[test]
fn listening_beyond_loopback_needs_tls_or_the_flag() {
    let lab = lab_with(Extra::default());
    let address = format!("{}:8443", lab::hosts::CLIENT);
    let listen = format!("--listen {address}");
    serve(&lab, &listen)
        .run()
        .exits(2)
        .says("--allow-plain-http");
    let plain = ready(serve(&lab, &listen).arg("--allow-plain-http"));
    let url = format!("http://{address}");
    Client { url, ..acme(&lab) }.get("/healthz").json(200);
    plain.signal(libc::SIGINT);
    plain.wait().ok();

    lab.name("ams.test", &[lab::hosts::CLIENT]);
    let identity = lab.certificate(&["ams.test"]);
    let (cert, key) = (identity.certificate.display(), identity.key.display());
    let tls = format!("tls_cert: {cert}, tls_key: {key}");
    write_policy(
        &lab,
        Extra {
            server: &tls,
            ..Extra::default()
        },
    );
    let _server = ready(serve(&lab, &listen));
    let secure = Client {
        url: "https://ams.test:8443".into(),
        ..acme(&lab)
    };
    assert_eq!(secure.output_of("echo served"), "served\n");
    lab.sh(&format!("curl -sf http://{address}/healthz"))
        .run()
        .fails();
}

#[test]
fn a_server_that_cannot_work_says_why_and_leaves_nothing() {
    let lab = lab_with(Extra::default());
    let listen = || serve(&lab, &format!("--listen {ADDRESS}"));
    listen()
        .env_remove("ACME_TOKEN")
        .run()
        .exits(2)
        .says("ACME_TOKEN");
    listen()
        .env("ACME_TOKEN", BETA_TOKEN)
        .run()
        .exits(2)
        .says("the same token")
        .never(BETA_TOKEN);
    listen()
        .env("AMS_STATE_DIR", "/run/lock")
        .run()
        .exits(2)
        .says("cannot write /run/lock");
    lab.ams("serve").run().exits(2).says("must run as root");
    lab.assert_clean();
    let _first = ready(serve(&lab, ""));
    listen().run().exits(2).says("another host agent");

    let bare = Lab::new();
    serve(&bare, &format!("--listen {ADDRESS}"))
        .run()
        .exits(2)
        .says("server.user");
}
