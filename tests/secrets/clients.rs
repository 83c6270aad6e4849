//! Real clients accept the attempt's CA unaided, and their protocols survive inspection.

use std::sync::{Mutex, mpsc};

use lab::hosts::{API, OTHER};
use lab::{Lab, Reply, Side};
use serde_json::json;

use crate::{REAL, WITH_SECRET, Witness, lab_with_secret};

#[test]
fn curl_git_node_python_go_and_cargo_trust_the_ca_and_the_callers_roots() {
    let lab = lab_with_secret();
    lab.install(env!("CARGO").as_ref(), "cargo");
    let agents = Witness::at(&lab, "api.test", answer_every_client);
    let untouched = Witness::at(&lab, "shared.test", answer_every_client);
    let script = r#"set -e; for host in api.test shared.test; do export URL=https://$host
        curl -fsS $URL/
        git ls-remote $URL/dumb
        node -e 'fetch(process.env.URL).then(reply => reply.text()).then(console.log)'
        python3 -c 'import os, ssl, urllib.request as u
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
u.urlopen(os.environ["URL"], context=c)'
        GOPROXY=$URL GOSUMDB=off go list -m -versions example.test/module
        cargo search --index sparse+$URL/ anything
    done"#;
    lab.attempt("--allow shared.test", script)
        .run()
        .ok()
        .nothing_denied();
    for site in [agents, untouched] {
        let seen = site.take();
        let agents: Vec<_> = seen.iter().filter_map(|r| r.header("user-agent")).collect();
        for client in ["curl", "git", "node", "Python", "Go", "cargo"] {
            assert!(
                agents.iter().any(|agent| agent.starts_with(client)),
                "{client}: {agents:?}"
            );
        }
    }
}

fn answer_every_client(request: &lab::Request) -> Reply {
    let own = format!("https://{}", request.header("host").unwrap());
    match request.path.split('?').next().unwrap() {
        "/config.json" => Reply::json(200, &json!({"dl": own, "api": own})),
        "/api/v1/crates" => Reply::json(200, &json!({"crates": [], "meta": {"total": 0}})),
        "/example.test/module/@v/list" => Reply::new(200, "v1.0.0\n"),
        path if path.ends_with(".info") => Reply::json(200, &json!({"Version": "v1.0.0"})),
        path if path.ends_with(".mod") => Reply::new(200, "module example.test/module\n"),
        "/dumb/HEAD" => Reply::new(200, "ref: refs/heads/main\n"),
        _ => Reply::new(200, ""),
    }
}

#[test]
fn only_named_hosts_are_inspected_by_a_ca_made_for_them_and_this_attempt() {
    let lab = lab_with_secret();
    lab.web();
    let script = r#"for host in api.test other.test; do
            curl -fsSv https://$host/ 2>&1 | grep -c 'issuer:.*ams attempt CA'
        done
        tac "$NODE_EXTRA_CA_CERTS" | sed '/BEGIN/q' | tac | openssl x509 -noout -ext nameConstraints -pubkey"#;
    let [first, second] = [(); 2].map(|()| lab.attempt("", script).run().ok());
    assert!(first.stdout.starts_with("1\n0\n"), "{first}");
    assert_ne!(first.stdout, second.stdout);
    first
        .prints("critical")
        .prints("Permitted:\n      DNS:api.test\n    Excluded:");

    lab.policy("network: {allow: [api.test]}");
    lab.attempt("", "env").run().ok().never("SSL_CERT_FILE");
}

#[test]
fn the_servers_certificate_is_verified_whatever_the_client_does() {
    let lab = lab_with_secret();
    lab.web();
    // This address answers with the certificate of other.test.
    lab.name("api.test", &[OTHER]);
    let script =
        r#"curl -ksS -w '%{http_code}' -H "Authorization: Bearer $API_TOKEN" https://api.test/"#;
    let out = lab.attempt("", script).run().ok();
    out.prints("invalid peer certificate")
        .prints("502")
        .denied("api.test");
    assert!(lab.hits("api.test").is_empty());
    lab.name("api.test", &[API]);
    lab.attempt("", script).run().ok().prints("200");
}

#[test]
fn a_client_that_pins_certificates_is_told_why_it_failed() {
    let lab = lab_with_secret();
    let api = Witness::api(&lab);
    let own_roots = format!("--cacert {}", lab::CA_BUNDLE);
    let own_key = format!("--pinnedpubkey sha256//{}=", "A".repeat(43));
    for pin in [own_roots, own_key] {
        let out = lab
            .attempt("", &format!("curl -sS {pin} https://api.test/"))
            .run();
        out.fails().says("pins certificates").denied("api.test");
    }
    assert!(api.take().is_empty());
    lab.attempt("", "curl -fsS https://api.test/")
        .run()
        .ok()
        .nothing_denied();
}

#[test]
fn a_client_that_is_killed_in_its_handshake_is_not_said_to_pin_certificates() {
    let lab = lab_with_secret();
    let _api = Witness::api(&lab);
    let script = r#"python3 -c '
import os, socket, ssl
hello, server = ssl.MemoryBIO(), socket.create_connection(("api.test", 443))
tls = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="api.test")
try:
    tls.do_handshake()
except ssl.SSLWantReadError:
    server.sendall(hello.read())
server.recv(1)
os.kill(os.getpid(), 9)
'; curl -fsS https://api.test/"#;
    let out = lab.attempt("", script).run().ok().nothing_denied();
    out.says("hung up during the TLS handshake")
        .never("pins certificates");
}

#[test]
fn a_streamed_reply_is_not_held_back() {
    let lab = lab_with_secret();
    let (go_on, waiting) = mpsc::channel::<()>();
    let waiting = std::sync::Arc::new(Mutex::new(waiting));
    let _api = Witness::at(&lab, "api.test", move |_| {
        let waiting = waiting.clone();
        Reply::stream(200, move |out| {
            // It ends as the secret begins, which must not delay it either.
            out.write_all(b"first r").unwrap();
            waiting.lock().unwrap().recv().unwrap();
            out.write_all(b"est").unwrap();
        })
    });
    for version in ["--http1.1", "--http2"] {
        let running = lab
            .attempt("", &format!("curl -fsSN {version} https://api.test/"))
            .spawn();
        running.wait_for_stdout("first r");
        go_on.send(()).unwrap();
        running.wait().ok().prints("first rest");
    }
}

#[test]
fn large_bodies_and_parallel_streams_arrive_whole_in_both_versions() {
    let lab = lab_with_secret();
    let api = Witness::at(&lab, "api.test", |request| {
        Reply::new(200, request.body.clone())
    });
    let script = r#"set -e; head -c 3000000 /dev/urandom > sent
        for version in --http1.1 --http2; do
            curl -fsS $version --data-binary @sent https://api.test/ | cmp - sent
            curl -fsS $version -T - https://api.test/ < sent | cmp - sent
            curl -fsSZ $version -w '%{http_version} ' 'https://api.test/[1-20]'
        done"#;
    let out = lab.attempt("", script).run().ok();
    out.prints(&("1.1 ".repeat(20) + &"2 ".repeat(20)));
    assert_eq!(api.take().len(), 44);
    assert_eq!(lab.hits("api.test").last().unwrap().protocol, "HTTP/2.0");
}

/// Speaks only HTTP/1.1. Over a WebSocket, it answers each message with the credential it got.
const NODE_SERVER: &str = r#"
const fs = require('fs'), [cert, key] = process.argv.slice(1).map(file => fs.readFileSync(file));
require('https').createServer({cert, key}, (request, reply) => reply.end(request.headers.host + ' '))
  .on('upgrade', (request, socket) => {
    const accept = require('crypto').createHash('sha1')
      .update(request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').digest('base64');
    socket.write(`HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
    socket.on('error', () => {}).once('data', frame => {
      const text = frame.subarray(6).map((byte, at) => byte ^ frame[2 + at % 4]) + ' ' + request.headers['x-api-key'];
      console.log(text);
      socket.write(Buffer.concat([Buffer.from([0x81, text.length]), Buffer.from(text)]));
    });
  }).listen(8443, '198.51.100.10');
"#;

#[test]
fn websocket_works_and_an_http2_client_reaches_an_http1_server() {
    let lab = Lab::new();
    lab.policy(&WITH_SECRET.replace("api.test", "\"api.test:8443\""));
    lab.set_env("CALLERS_TOKEN", REAL);
    let identity = lab.certificate(&["api.test"]);
    let server = lab.daemon(Side::Server, "node").args(["-e", NODE_SERVER]);
    let server = server
        .args([identity.certificate, identity.key])
        .listening("198.51.100.10:8443");
    let script = r#"curl -fsSZ --http2 'https://api.test:8443/[1-5]' &&
        node --experimental-websocket -e '
            const socket = new WebSocket("wss://api.test:8443/", {headers: {"x-api-key": process.env.API_TOKEN}});
            socket.onopen = () => socket.send("ping");
            socket.onmessage = event => { console.log(event.data); process.exit(0) }'"#;
    let out = lab.attempt("", script).run().ok();
    out.prints(&"api.test:8443 ".repeat(5))
        .prints("ping ****")
        .never(REAL);
    server.wait_for_stdout(&format!("ping {REAL}"));
}
