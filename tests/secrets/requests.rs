//! Method and path rules, and requests that could be read in two ways.

use lab::{Lab, Output};

use crate::Witness;

fn lab() -> (Lab, Witness) {
    let lab = Lab::new();
    lab.policy(
        r#"
network:
  allow:
    - {host: api.test, methods: [GET, POST], paths: ["/repos/acme/**"]}
    - shared.test
"#,
    );
    let api = Witness::api(&lab);
    (lab, api)
}

/// Sends each request over a TLS connection of its own, and prints the status of each reply.
fn send_raw(lab: &Lab, requests: &[String]) -> Output {
    let script = r#"python3 -c '
import json, socket, ssl, sys
context = ssl.create_default_context()
for request in json.load(sys.stdin):
    tls = context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test")
    tls.sendall(request.encode())
    print(tls.recv(12)[9:].decode(), end=" ")'"#;
    let requests = serde_json::to_vec(requests).unwrap();
    lab.attempt("", script).stdin(requests).run().ok()
}

#[test]
fn a_refusal_is_a_403_that_names_the_missing_rule_and_that_rule_works() {
    let (lab, api) = lab();
    let script = r#"for url in 'https://api.test --http1.1' 'https://api.test --http2' http://api.test; do
        set -- $url; try() { curl -sS -w '%{http_code}\n' "$@"; }
        try $2 $1/repos/acme/shop --next -sS -w '%{http_code}\n' $2 -X DELETE $1/repos/acme/shop
        try $2 $1/repos/other
    done"#;
    let out = lab.attempt("", script).run().ok().denied("api.test");
    assert_eq!(out.stdout.matches("'\n403\n").count(), 6, "{out}");
    assert_eq!(api.take_lines(), ["GET /repos/acme/shop"; 3]);

    let (_, remedy) = out.stdout.split_once("the missing rule is: ").unwrap();
    let rule = "--allow 'DELETE api.test /repos/acme/shop'\n";
    assert!(remedy.starts_with(rule), "{remedy}");
    let delete = "curl -fsS -X DELETE https://api.test/repos/acme/shop";
    lab.attempt(remedy.lines().next().unwrap(), delete)
        .run()
        .ok();
    assert_eq!(api.take_lines(), ["DELETE /repos/acme/shop"]);
}

#[test]
fn rules_see_the_normalised_path_and_so_does_the_server() {
    let (lab, api) = lab();
    let paths = [
        "/repos/acme/../other",
        "/repos/acme/%2e%2e/other",
        "/repos/acme/..%2fother",
        "/repos/acme/..;/other",
        "/repos/acme/..\\other",
        "/repos/acme/%252e%252e/other",
        "/repos/acme/a%2Fb",
        "/repos/other/..//acme/./%73hop?a=/../%2f",
    ];
    let requests = paths.map(|path| format!("GET {path} HTTP/1.1\r\nHost: api.test\r\n\r\n"));
    assert_eq!(send_raw(&lab, &requests).text(), "403 ".repeat(7) + "200");
    assert_eq!(api.take_lines(), ["GET /repos/acme/shop?a=/../%2f"]);
}

#[test]
fn the_host_must_agree_with_the_tls_name() {
    let (lab, api) = lab();
    let script = r#"for version in --http1.1 --http2; do for host in shared.test API.test:443; do
        curl -sS -o /dev/null -w '%{http_code} ' $version -H "Host: $host" https://api.test/repos/acme/a
    done; done"#;
    lab.attempt("", script)
        .run()
        .ok()
        .prints("403 200 403 200")
        .says("differs from the TLS name");
    assert_eq!(api.take().len(), 2);
    assert!(lab.hits("shared.test").is_empty());
}

#[test]
fn ambiguous_and_oversized_requests_never_arrive_as_they_came() {
    let (lab, api) = lab();
    let post = |rest: &str| format!("POST /repos/acme/a HTTP/1.1\r\nHost: api.test\r\n{rest}");
    let refused = [
        post("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
        post("Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"),
        post("Host: shared.test\r\n\r\n"),
        post("X-HTTP-Method-Override: DELETE\r\n\r\n"),
        post(&format!("X-Big: {}\r\n\r\n", "x".repeat(70_000))),
        post(&("X-Many: 1\r\n".repeat(300) + "\r\n")),
        "GET https://shared.test/repos/acme/a HTTP/1.1\r\nHost: api.test\r\n\r\n".to_owned(),
        "CONNECT api.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n".to_owned(),
    ];
    let out = send_raw(&lab, &refused).says("malformed or over the limits");
    let log = lab.ams(&format!("log {} --json", out.id())).run().ok();
    log.prints("over the limit of 64 KiB");
    assert_eq!(out.text(), "400 403 403 403 403 431 403 403");
    assert!(api.take().is_empty());

    let both_lengths =
        post("Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n");
    assert_eq!(send_raw(&lab, &[both_lengths]).text(), "200");
    assert_eq!(api.take()[0].body, b"a");
}
