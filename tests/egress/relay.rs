//! The relay on ports 443 and 80: what it keeps apart, and what it must let through unharmed.

use std::io::{Read, Write};

use lab::hosts::{API, API6, OTHER, SILENT6};
use lab::{Lab, Side};

use crate::support::python;

#[test]
fn kernel_a_second_site_on_the_allowed_address_is_unreachable() {
    let lab = Lab::new();
    lab.web();
    let script = "for family in -4 -6; do
        curl $family -sf -w '%{exitcode} ' --connect-to ::api.test: \
            https://api.test http://api.test https://shared.test http://shared.test; echo; done";
    lab.sh(script)
        .run()
        .prints("0 shared.test\n0 shared.test\n0 ");
    let before = lab.hits("shared.test").len();
    let run = lab.attempt("--allow api.test", script).run();
    assert_eq!(
        run.stdout,
        "api.test\n0 api.test\n0 35 22 \n".repeat(2),
        "{run}"
    );
    run.denied("shared.test");
    assert_eq!(lab.hits("shared.test").len(), before);
}

#[test]
fn a_handshake_without_a_name_is_refused_unless_the_address_is_allowed() {
    let lab = Lab::new();
    lab.web();
    let script = format!(
        "getent ahosts api.test > /dev/null; curl -ksS -H 'Host: shared.test' https://{API}"
    );
    lab.attempt("--allow api.test", &script).run().fails();
    assert!(lab.hits("shared.test").is_empty());
    lab.attempt(&format!("--allow api.test --allow {API}"), &script)
        .run()
        .ok()
        .prints("shared.test");
}

#[test]
fn without_the_name_check_an_allowed_address_is_open_to_every_site_on_it() {
    let lab = Lab::new();
    lab.web();
    lab.policy("network: {allow: [api.test], name_check: false}");
    let wire = lab.wire();
    let script = format!(
        "curl -sS --connect-to ::api.test: https://shared.test http://shared.test; curl -s http://{OTHER}"
    );
    lab.attempt("", &script)
        .run()
        .exits(7)
        .prints("shared.test\nshared.test\n");
    wire.assert_silent(&[OTHER]);
}

#[test]
fn the_relay_dials_the_name_and_not_the_address_that_the_client_chose() {
    let lab = Lab::new();
    lab.web();
    let wire = lab.wire();
    let script = "curl -sS --connect-to ::api.test: https://dl.test http://dl.test";
    lab.attempt("--allow api.test --allow dl.test", script)
        .run()
        .ok()
        .prints("dl.test\ndl.test\n");
    wire.assert_silent(&[API, API6]);
}

#[test]
fn every_request_on_a_connection_is_checked() {
    let lab = Lab::new();
    lab.web();
    let script = r#"
        first, switch = request("api.test", close=False), request("shared.test")
        with dial("api.test", 80) as stream:
            for _ in range(2):
                stream.sendall(first)
                reply = b""
                while not reply.endswith(b"api.test\n"):
                    reply += stream.recv(1)
            stream.sendall(switch)
            assert b"200 OK" not in drain(stream)
        post = b"POST / HTTP/1.1\r\nHost: api.test\r\n"
        for hidden in (
            first + switch,
            post + b"Content-Length: 2\r\n\r\nab" + switch,
            post + b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n" + switch,
            post + b"Upgrade: websocket\r\nConnection: upgrade\r\n\r\n" + switch,
            request("api.test", "http://shared.test/"),
            b"GET / HTTP/1.1\r\nHost: api.test\r\nHost: shared.test\r\n\r\n",
            b"GET / HTTP/1.0\r\n\r\n",
        ):
            assert b"\r\n\r\nshared.test\n" not in exchange("api.test", 80, hidden), hidden
        body = post + b"Content-Length: %d\r\n\r\n" % len(switch) + switch
        same(exchange("api.test", 80, body + request("API.test:80")).count(b"HTTP/1.1 20"), 2)"#;
    python(&lab, "--allow api.test", script)
        .run()
        .ok()
        .denied("shared.test");
    assert!(lab.hits("shared.test").is_empty());
}

#[test]
fn http2_and_large_bodies_pass_unchanged() {
    let lab = Lab::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut blob = vec![0; 8 << 20];
    random.fill(&mut blob);
    lab.write("work/blob", blob);
    let _mirror = lab.mock("mirror.test", &["203.0.113.7"], |request| {
        lab::Reply::new(200, request.body)
    });
    let script = "set -e; for url in https://mirror.test http://mirror.test; do
        curl -sS --data-binary @blob $url | cmp blob
        curl -sS --http1.1 -T - $url/chunked < blob | cmp blob; done";
    lab.attempt("--allow mirror.test", script)
        .run()
        .ok()
        .nothing_denied();
    assert_eq!(lab.hits("mirror.test")[0].protocol, "HTTP/2.0");
}

#[test]
fn websockets_pass_with_and_without_tls() {
    let lab = Lab::new();
    let backend = lab.tcp_with(Side::Server, "127.0.0.1:0", |mut stream| {
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
            head.extend(byte);
        }
        // The accept value is RFC 6455's for its sample key. The server speaks first.
        let accept =
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
            Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n\x81\x02hi";
        stream.write_all(accept).unwrap();
        std::io::copy(&mut &stream, &mut &stream).ok();
    });
    let config = format!(
        "location / {{ proxy_pass http://{}; proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }}",
        backend.address
    );
    lab.site("live.test", &["203.0.113.8"], &config);
    let script = r#"
        import ssl
        secure = ssl.create_default_context().wrap_socket(dial("live.test", 443), server_hostname="live.test")
        for stream in dial("live.test", 80), secure:
            stream.sendall(b"GET / HTTP/1.1\r\nHost: live.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n")
            reader = stream.makefile("rb")
            assert b" 101 " in reader.readline()
            while reader.readline() != b"\r\n":
                pass
            same(reader.read(4), b"\x81\x02hi")
            for word in b"one", b"two":
                frame = b"\x81\x83\0\0\0\0" + word
                stream.sendall(frame)
                same(reader.read(len(frame)), frame)"#;
    python(&lab, "--allow live.test", script)
        .run()
        .ok()
        .nothing_denied();
}

#[test]
fn a_half_closed_connection_still_carries_the_reply() {
    let lab = Lab::new();
    let _servers = [80, 443].map(|port| {
        lab.tcp_with(Side::Server, &format!("[::]:{port}"), |mut stream| {
            let count = stream.read_to_end(&mut Vec::new()).unwrap().to_string();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{count}",
                count.len()
            )
            .ok();
        })
    });
    let script = r#"
        for port, data in (80, request("api.test")), (443, client_hello("api.test") + bytes(300_000)):
            with dial("api.test", port) as stream:
                assert stream.getpeername()[:2] in [(API, port), (API6, port)], stream.getpeername()
                stream.sendall(data)
                stream.shutdown(socket.SHUT_WR)
                same(drain(stream).split(b"\r\n\r\n")[-1], b"%d" % len(data))"#;
    python(&lab, "--allow api.test", script).run().ok();
}

#[test]
fn the_relay_falls_back_from_an_address_that_drops_packets() {
    let lab = Lab::new();
    lab.web();
    let fetch = "curl -sS -w '%{remote_ip}\n' https://dual.test http://dual.test";
    let run = lab
        .attempt("--allow dual.test", fetch)
        .run()
        .ok()
        .nothing_denied();
    assert_eq!(
        run.stdout,
        format!("dual.test\n{SILENT6}\n").repeat(2),
        "the client must prefer IPv6"
    );
    assert!(
        lab.hits("dual.test")
            .iter()
            .all(|hit| hit.address.is_ipv4())
    );
}

#[test]
fn quic_is_refused_at_once_and_tcp_takes_over() {
    let lab = Lab::new();
    lab.site(
        "h3.test",
        &["198.51.100.12"],
        r#"add_header Alt-Svc 'h3=":443"';"#,
    );
    // Priority 1, the owner's own name, alpn=h3.
    lab.dns_options("dns-rr=h3.test,65,00010000010003026833");
    let quic = lab.udp(Side::Server, "198.51.100.12:443");
    crate::support::bare_python(
        &lab,
        "\n same([ask('h3.test', HTTPS), udp('h3.test', 443)], [(NOERROR, 1), 'ok'])",
    )
    .run()
    .ok();
    let script = r#"
        same(ask("h3.test", HTTPS), (NOERROR, 0))
        same([udp("h3.test", 443), udp("h3.test", 443, connected=True)], ["EPERM"] * 2)
        import urllib.request
        reply = urllib.request.urlopen("https://h3.test")
        same([reply.headers["Alt-Svc"], reply.read()], ['h3=":443"', b"h3.test\n"])"#;
    let record = python(&lab, "--allow h3.test", script).run().ok().record();
    let denied = &record["denied"][0];
    assert_eq!(
        (&denied["host"], &denied["port"], &denied["protocol"]),
        (&"h3.test".into(), &443.into(), &"udp".into())
    );
    assert_eq!(quic.arrivals(), 1);
}
