//! Malformed, oversized and slow requests on the API.

use std::io::{Read, Write};
use std::net::TcpStream;

use lab::{Lab, PATIENCE, Side};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::server::*;

fn send(lab: &Lab, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = lab.on(Side::Client, || TcpStream::connect(ADDRESS).unwrap());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

fn answer(mut stream: TcpStream) -> Answer {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    Answer::parse(&text)
}

fn post(rest: &str) -> String {
    format!("POST /runs HTTP/1.1\r\nHost: ams\r\nAuthorization: Bearer {ACME_TOKEN}\r\n{rest}")
}

#[test]
fn malformed_requests_get_a_typed_refusal() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    for bytes in [
        "\x16\x03\x01\0\0\r\n\r\n",
        &post("Content-Length: -1\r\n\r\n"),
        &post("Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
    ] {
        answer(send(&lab, bytes)).refused(400, "malformed_request");
    }
    for body in ["{", "nonsense", &"[".repeat(10_000)] {
        acme.post("/runs", body).refused(400, "malformed_request");
    }
    let step = json!({"name": "a", "command": ["true"]});
    let with = |chain| json!({"repo": "shop", "chain": chain});
    for body in [
        json!({}),
        json!(["shop", null, [step]]),
        json!({"repo": "shop", "chain": [step], "permissive": true}),
        with(json!([])),
        with(json!(vec![&step; 65])),
        with(json!([{"name": "a", "command": []}])),
        with(json!([{"name": "a", "command": "true"}])),
        with(json!([{"name": "a", "command": ["a\0b"]}])),
    ] {
        acme.post("/runs", body).refused(422, "invalid_request");
    }
    for base in ["nowhere", "--permissive", "", "a\0b"] {
        let body = json!({"repo": "shop", "base": base, "chain": [step]});
        acme.post("/runs", body).refused(404, "unknown_base");
    }
    let request = json!({"rule": "not a rule", "reason": "x"});
    acme.post("/requests", request)
        .refused(422, "invalid_request");
    acme.get("/requests?limit=0")
        .refused(400, "malformed_request");
    acme.get("/runs/%ff/attempts").refused(404, "not_found");

    // A step's words are never options of ams.
    let made = acme.post(
        "/runs",
        with(json!([{"name": "a", "command": ["--permissive", "true"]}])),
    );
    let run = format!("/runs/{}", made.json(201)["run_id"].as_str().unwrap());
    assert_eq!(acme.complete(&run)["exit_code"], 127);
}

#[test]
fn oversized_requests_are_refused_and_the_largest_allowed_one_runs() {
    let lab = lab_with(Extra::default());
    let acme = served(&lab);
    let huge = " ".repeat(8 << 20);
    for rest in [
        "Content-Length: 9999999999\r\n\r\n".to_owned(),
        format!("Content-Length: {}\r\n\r\n{huge}", huge.len()),
        format!(
            "Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{huge}",
            huge.len()
        ),
    ] {
        answer(send(&lab, post(&rest))).refused(413, "body_too_large");
    }
    for rest in [
        format!("X: {}\r\n\r\n", "x".repeat(100 << 10)),
        "X: x\r\n".repeat(200) + "\r\n",
    ] {
        answer(send(&lab, post(&rest))).refused(431, "headers_too_large");
    }
    let run = acme.run_of(&["true", &format!("true {}", "x".repeat(119 << 10))]);
    assert_eq!(acme.complete(&run)["status"], "succeeded");
}

#[test]
fn slow_requests_time_out_while_others_are_served() {
    let lab = lab_with(Extra::default());
    let _server = start(&lab);
    let slow = [
        "",
        "GET /healthz HTT",
        &post("Content-Length: 100\r\n\r\n{"),
    ];
    let slow = slow.map(|start| send(&lab, start));
    assert_eq!(beta(&lab).output_of("echo served"), "served\n");
    for stream in slow {
        answer(stream).refused(408, "request_timeout");
    }
}

#[test]
fn more_connections_than_the_limit_shut_no_other_tenant_out() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let lab = lab_with(Extra::default());
    let (acme, beta) = (served(&lab), beta(&lab));
    let (theirs, ours) = (
        acme.hold_between("true", "true"),
        beta.hold_between("! getent hosts other.test", "true"),
    );
    let following = beta.curl("GET", &format!("{ours}/events")).spawn();
    following.wait_for_stdout("other.test");
    let request =
        format!("GET {theirs}/events HTTP/1.1\r\nAuthorization: Bearer {ACME_TOKEN}\r\n\r\n");
    let open = |_| {
        let mut stream = TcpStream::connect(ADDRESS).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_exact(&mut [0; 12]).unwrap();
        stream
    };
    let _flood: Vec<_> = lab.on(Side::Client, || (0..1030).map(open).collect());
    assert!(!beta.get("/metrics").body.contains("evicted_total 0"));
    beta.release(&ours);
    following.wait().ok();
    assert_eq!(beta.final_record(&ours)["status"], "succeeded");
}
