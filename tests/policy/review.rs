//! The review gate.

use lab::postgres::{ADDRESS, url};
use lab::{Lab, Side, wait_until};
use serde_json::Value;

use crate::support::{Shell, allows, pending, requests, text};

/// Files a request from outside any attempt.
fn file(lab: &Lab, rule: &str) -> String {
    let request = lab
        .ams("request --reason needed --json")
        .arg(rule)
        .run()
        .ok()
        .json();
    text(&request["id"]).to_owned()
}

#[test]
fn a_refused_download_is_requested_approved_and_retried_within_one_attempt() {
    let lab = Lab::new();
    lab.web();
    lab.publish("dl.test", "model.bin", "weights");
    let script = "curl -fsS https://dl.test/model.bin && exit 9
        ams request dl.test --reason 'the tests need the model' --wait && curl -fsS https://dl.test/model.bin";
    let attempt = lab.attempt("", script).spawn();

    let id = pending(&lab, "dl.test");
    assert!(lab.hits("dl.test").is_empty());
    lab.ams("requests")
        .run()
        .ok()
        .prints("unknown")
        .prints("the tests need the model");
    lab.ams("approve").arg(&id).run().ok();

    let output = attempt.wait().ok().prints("weights").denied("dl.test");
    let request = &requests(&lab)[0];
    assert_eq!(
        (text(&request["attempt_id"]), text(&request["scope"])),
        (&*output.id(), "attempt")
    );
    assert_eq!(request["decided_by"], "root");
    // The grant ended with its attempt.
    lab.attempt("", "curl -fsS https://dl.test/model.bin")
        .run()
        .fails()
        .denied("dl.test");
    lab.ams("approve")
        .arg(&id)
        .run()
        .exits(2)
        .says("has ended: use --scope repo");
}

#[test]
fn a_grant_for_an_address_is_in_the_kernel_when_the_wait_ends() {
    let lab = Lab::new();
    lab.web();
    let script =
        "ams request 198.51.100.14:80 --reason x --wait && curl -fsS http://198.51.100.14/";
    let attempt = lab.attempt("", script).spawn();
    lab.ams("approve")
        .arg(pending(&lab, "198.51.100.14:80"))
        .run()
        .ok();
    attempt.wait().ok().prints("dl.test").nothing_denied();
}

#[test]
fn a_rejection_ends_the_wait_and_carries_the_operators_note() {
    let lab = Lab::new();
    lab.web();
    let script = "ams request dl.test --reason x --wait || curl -fsS https://dl.test/";
    let attempt = lab.attempt("", script).spawn();
    lab.ams("reject --reason 'use the mirror'")
        .arg(pending(&lab, "dl.test"))
        .run()
        .ok();
    attempt
        .wait()
        .fails()
        .prints("rejected by root")
        .prints("use the mirror")
        .denied("dl.test");
    assert!(lab.hits("dl.test").is_empty());
}

#[test]
fn each_scope_reaches_its_own_running_attempts_and_no_others() {
    let lab = Lab::new();
    lab.web();
    lab.repo();
    lab.sh("git clone -q . ../elsewhere").run().ok();
    let [mut asker, mut sibling] = ["", ""].map(|options| Shell::start(&lab, options));
    let mut stranger = Shell::start(&lab, "--repo ../elsewhere");
    assert!(asker.succeeds("ams request api.test --reason x && ams request dl.test --reason x"));

    lab.ams("approve --scope attempt")
        .arg(pending(&lab, "api.test"))
        .run()
        .ok();
    lab.ams("approve --scope repo")
        .arg(pending(&lab, "dl.test"))
        .run()
        .ok();

    wait_until("the repository's grant", || sibling.fetches("dl.test"));
    wait_until("the attempt's grant", || asker.fetches("api.test"));
    assert!(!sibling.fetches("api.test") && !stranger.fetches("dl.test"));
    lab.attempt("", "curl -fsS https://dl.test/").run().ok();
    lab.ams("check dl.test")
        .run()
        .ok()
        .prints("request r2, approved by root");
    assert!(!allows(&lab, "dl.test --repo ../elsewhere"));
}

#[test]
fn revoking_cuts_open_connections_and_is_recorded() {
    let lab = Lab::new();
    // One goes straight through the kernel, the other through the relay.
    let direct = lab.tcp(Side::Server, "198.51.100.13:6379");
    let relayed = lab.tcp(Side::Server, "198.51.100.13:80");
    let _kept = lab.tcp(Side::Server, "198.51.100.13:7000");
    let ids = ["cache.test:6379", "cache.test:80"].map(|rule| file(&lab, rule));
    for id in &ids {
        lab.ams("approve").arg(id).run().ok();
    }
    let script = r#"
import socket
def opened(port):
    connection = socket.create_connection(("198.51.100.13" if port == 7000 else "cache.test", port), 60)
    connection.sendall(b"GET / HTTP/1.1\r\nHost: cache.test\r\n\r\n" if port == 80 else b"x")
    return connection
socket.getaddrinfo("cache.test", 80, socket.AF_INET)
direct, relayed, kept = map(opened, [6379, 80, 7000])
assert direct.recv(9) and kept.recv(9)
print("open", flush=True)
for connection in direct, relayed:
    try:
        while connection.recv(4096): pass
    except TimeoutError: raise
    except OSError: pass
kept.sendall(b"y")
assert kept.recv(9) == b"y"
try: opened(6379)
except OSError: print("closed")
"#;
    lab.name("cache.test", &["198.51.100.13"]);
    let attempt = lab
        .attempt("--allow 198.51.100.13:7000", r#"exec python3 -ISc "$0""#)
        .arg(script)
        .spawn();
    attempt.wait_for_stdout("open");
    wait_until("the relayed connection", || relayed.arrivals() == 1);

    for id in &ids {
        lab.ams("revoke").arg(id).run().ok();
    }

    attempt.wait().ok().prints("closed");
    assert_eq!(direct.arrivals(), 1);
    let decisions = requests(&lab)[0]["decisions"].as_array().unwrap().clone();
    let seen: Vec<_> = decisions
        .iter()
        .map(|d| (text(&d["status"]), text(&d["by"])))
        .collect();
    assert_eq!(seen, [("approved", "root"), ("revoked", "root")]);
    assert!(decisions.iter().all(|decision| decision["at"].is_string()));
}

#[test]
fn a_grant_for_a_time_ends_in_a_running_attempt() {
    let lab = Lab::new();
    lab.web();
    let id = file(&lab, "api.test");
    lab.ams("approve --for 1h")
        .arg(&id)
        .run()
        .ok()
        .prints("until");
    let mut attempt = Shell::start(&lab, "");
    assert!(attempt.fetches("api.test"));

    lab.ams("approve --for 1s").arg(&id).run().ok();

    wait_until("the grant to end", || !attempt.fetches("api.test"));
    assert_eq!(requests(&lab)[0]["status"], "expired");
}

#[test]
fn a_grant_comes_through_a_shared_ledger_and_is_suspended_without_it() {
    let lab = Lab::new();
    lab.web();
    let server = lab.postgres();
    lab.set_env("LEDGER", url("postgres", "db.test"));
    lab.policy("ledger: {url_env: LEDGER}");
    let mut attempt = Shell::start(&lab, "");
    assert!(attempt.succeeds("ams request api.test --reason x") && !attempt.fetches("api.test"));

    let elsewhere = lab
        .ams("approve")
        .env("AMS_STATE_DIR", lab.path("other-host"));
    elsewhere.arg(pending(&lab, "api.test")).run().ok();
    wait_until("the grant", || attempt.fetches("api.test"));

    server.stop();
    wait_until("its suspension", || !attempt.fetches("api.test"));
    server.start(ADDRESS);
    wait_until("its return", || attempt.fetches("api.test"));
}

#[test]
fn an_attempt_can_never_approve() {
    let lab = Lab::new();
    lab.web();
    lab.policy("network: {deny: [dl.test]}");
    let mut attempt = Shell::start(&lab, "");
    let body = r#"{"rule": "other.test", "reason": "x", "status": "approved", "scope": "repo"}"#;
    assert!(attempt.succeeds(&format!("curl -fsS -d '{body}' $AMS_ENDPOINT/requests")));
    let id = pending(&lab, "other.test");
    let state = lab.state().display().to_string();

    for line in [
        format!("ams approve {id}"),
        format!("env -u AMS_ENDPOINT -u AMS_ATTEMPT_ID AMS_STATE_DIR={state} ams approve {id}"),
        format!("curl -fsS -X POST $AMS_ENDPOINT/requests/{id}/approve"),
        "ams request dl.test --reason 'it is denied'".to_owned(),
        "curl -fsS https://other.test/".to_owned(),
    ] {
        assert!(!attempt.succeeds(&line), "{line}");
    }
    assert!(attempt.succeeds(&format!(
        "ams requests --json > seen && grep -q pending seen && ! grep {} seen",
        lab.work().display()
    )));
    assert_eq!(
        requests(&lab)
            .iter()
            .map(|r| text(&r["status"]))
            .collect::<Vec<_>>(),
        ["pending"]
    );
    assert!(lab.hits("other.test").is_empty());
}

#[test]
fn a_reason_stays_text_on_the_terminal() {
    let lab = Lab::new();
    let reason = "fine\x1b[2J\rr9  api.test  approved\n\u{202e}\u{9b}";
    lab.attempt("", r#"ams request other.test --reason "$0""#)
        .arg(reason)
        .run()
        .ok();

    let table = lab
        .ams("requests")
        .run()
        .ok()
        .prints(r"fine\u{1b}[2J\rr9")
        .stdout;
    assert_eq!(table.lines().count(), 2);
    let json = lab.ams("requests --json").run().ok();
    assert_eq!(json.json()[0]["reason"], reason);
    for printed in [table, json.stdout] {
        assert!(
            !printed.contains(['\x1b', '\r', '\u{202e}', '\u{9b}']),
            "{printed:?}"
        );
    }
}

#[test]
fn requests_have_stated_limits() {
    let lab = Lab::new();
    let script = r#"for n in $(seq 50) 1; do
            echo "url=$AMS_ENDPOINT/requests"; echo fail; echo "data={\"rule\":\"h$n.test\",\"reason\":\"x\"}"; echo next
        done | sed '$d' | curl -sS -K - >/dev/null || exit 9
        head -c 100000 /dev/zero | curl -s -o /dev/null --data-binary @- $AMS_ENDPOINT/requests
        ams request one-more.test --reason x"#;
    lab.attempt("", script)
        .run()
        .exits(2)
        .says("50 requests are pending, which is the limit");
    assert_eq!(requests(&lab).len(), 50);

    // One attempt's flood does not stop another asker.
    let id = file(&lab, "api.test");
    lab.ams("request api.test --reason")
        .arg("x".repeat(1001))
        .run()
        .exits(2)
        .says("1 to 1000 characters");
    lab.ams("request *.com --reason x")
        .run()
        .exits(2)
        .says("public suffix");
    lab.ams("request api.test --reason x --wait --timeout 1ms")
        .run()
        .exits(1)
        .prints("pending");
    lab.ams("approve r999")
        .run()
        .exits(2)
        .says("there is no request r999");
    lab.ams("approve --scope attempt")
        .arg(&id)
        .run()
        .exits(2)
        .says("use --scope repo");
    lab.ams("revoke")
        .arg(&id)
        .run()
        .exits(2)
        .says("use `ams reject`");
}

#[test]
fn requests_are_listed_with_their_risk() {
    let lab = Lab::new();
    let cases = [
        ("github.com", "upload"),
        ("GET github.com", "signal"),
        ("static.rust-lang.org", "download"),
        ("storage.googleapis.com", "unknown"),
        ("*.example.com", "broad"),
        ("localhost:5432", "local"),
    ];
    for (rule, _) in cases {
        file(&lab, rule);
    }
    let risks: Vec<Value> = requests(&lab)
        .iter()
        .map(|request| request["risk"].clone())
        .collect();
    assert_eq!(risks, cases.map(|(_, risk)| risk));
}

#[test]
fn no_request_can_break_the_list() {
    let lab = Lab::new();
    let long = |count: usize, size: usize| {
        let paths = (0..count).map(|n| format!(" /{n}{}", "é".repeat(size)));
        format!("api.test{}", paths.collect::<String>())
    };
    for rule in [long(1, 200), long(5, 150)] {
        let ask = lab.ams("request --reason needed").arg(rule);
        ask.run().exits(2).says("longer than");
    }
    let kept = file(&lab, &long(1, 150));
    file(&lab, "dl.test");
    let ledger = rusqlite::Connection::open(lab.state().join("ledger.sqlite")).unwrap();
    let damage = "UPDATE requests SET entry = '{' WHERE id = 2";
    assert_eq!(ledger.execute(damage, []).unwrap(), 1);

    lab.ams("requests").run().ok().says("1 left out");
    assert_eq!(text(&requests(&lab)[0]["id"]), kept);
    assert_eq!(file(&lab, "dl.test"), "r3");
}
