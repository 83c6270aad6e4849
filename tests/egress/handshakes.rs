//! Handshakes that come in pieces, make no sense, never end or never start.

use lab::hosts::{API, API6};
use lab::{Lab, Side};

use crate::support::python;

#[test]
fn a_client_hello_is_read_across_records_and_packets() {
    let lab = Lab::new();
    lab.web();
    let script = r#"
        def answer(name, record_size, packet_size):
            data = records(client_hello(name)[5:], record_size)
            with dial("api.test", 443) as stream:
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for at in range(0, len(data), packet_size):
                    stream.sendall(data[at:at + packet_size])
                    time.sleep(0.001)
                return stream.recv(1)
        for sizes in (16000, 3), (40, 16000), (7, 11):
            same(answer("api.test", *sizes), b"\x16")
        pause("served")
        for sizes in (16000, 100), (40, 16000):
            try:
                assert answer("shared.test", *sizes) in (b"\x15", b"")
            except ConnectionError:
                pass"#;
    let attempt = python(&lab, "--allow api.test", script).spawn();
    attempt.wait_for_stdout("served");
    let server = lab.wire();
    attempt.wait().ok().denied("shared.test");
    assert_eq!(server.connections_to(API) + server.connections_to(API6), 0);
}

#[test]
fn garbage_and_oversized_handshakes_are_closed_and_recorded() {
    let lab = Lab::new();
    let servers = [80, 443].map(|port| lab.tcp(Side::Server, &format!("[::]:{port}")));
    for (port, data) in [
        (443, "b'SSH-2.0-client\\r\\n' * 9"),
        (443, "records(b'\\1\\0\\0\\x10' + b'\\xff' * 16, 100)"),
        (
            443,
            "records(b'\\1\\x0f\\xff\\xff' + bytes(1 << 20), 16000)",
        ),
        (80, "bytes(range(256))"),
        (
            80,
            "b'GET / HTTP/1.1\\r\\nHost: api.test\\r\\nX: ' + b'x' * (1 << 20)",
        ),
    ] {
        let script = format!("\n print(exchange('api.test', {port}, {data}))");
        let run = python(&lab, "--allow api.test", &script).run().ok();
        let denied = &run.record()["denied"][0];
        assert!(
            denied["port"] == port && denied["reason"] != "",
            "{denied}: {run}"
        );
    }
    assert_eq!(servers.each_ref().map(lab::Listener::arrivals), [0, 0]);
    let script = r#"
        with dial("api.test", 443) as stream:
            stream.sendall(client_hello("api.test"))
            same(stream.recv(1), b"\x16")"#;
    python(&lab, "--allow api.test", script).run().ok();
}

#[test]
fn stalled_handshakes_hold_nobody_up_and_are_closed() {
    let lab = Lab::new();
    lab.web();
    let script = r#"
        import select
        stalled = []
        for port, start in [(443, client_hello("api.test")[:20]), (80, b"GET / HT"), (443, b"")] * 50:
            stalled.append(dial("api.test", port))
            stalled[-1].sendall(start)
        assert exchange("api.test", 80, request("api.test")).endswith(b"api.test\n")
        same(select.select(stalled[-3:], [], [], 0)[0], [])
        for stream in stalled:
            drain(stream)"#;
    let record = python(&lab, "--allow api.test", script).run().ok().record();
    for port in [80, 443] {
        assert!(
            record["denied"]
                .as_array()
                .unwrap()
                .iter()
                .any(|entry| entry["port"] == port),
            "{record}"
        );
    }
    assert_eq!(lab.hits("api.test").len(), 1);
}
