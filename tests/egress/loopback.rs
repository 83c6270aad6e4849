//! Loopback: an attempt's own listeners are open to it, and nobody else's.

use lab::{Lab, Side};

use crate::support::{bare_python, python};

#[test]
fn kernel_own_listeners_are_open_and_the_hosts_need_a_rule() {
    let lab = Lab::new();
    let outside = lab.tcp(Side::Client, "[::]:7000");
    let script = r#"
        forms = ["localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1"]
        same([tcp(host, 7001) for host in forms], ["ECONNREFUSED"] * 4)
        own = socket.create_server(("::", 7001), family=socket.AF_INET6, dualstack_ipv6=True)
        for host in forms:
            client, (server, _) = dial(host, 7001), own.accept()
            client.sendall(b"ping")
            same(server.recv(4), b"ping")
            server.sendall(b"pong")
            same(client.recv(4), b"pong")
        print(*[echo(host, 7000) for host in forms])"#;
    python(&lab, "--allow localhost:7002", script)
        .run()
        .ok()
        .prints("EPERM EPERM EPERM EPERM")
        .says("localhost:7000");
    assert_eq!(outside.arrivals(), 0);
    python(&lab, "--allow localhost:7000", script)
        .run()
        .ok()
        .prints("ok ok ok ok")
        .nothing_denied();
    assert_eq!(outside.arrivals(), 4);
}

#[test]
fn kernel_udp_on_loopback_follows_the_same_rule() {
    let lab = Lab::new();
    let outside = ["127.0.0.1:7000", "[::1]:7000"].map(|address| lab.udp(Side::Client, address));
    let script = r#"
        for host in "127.0.0.1", "::1":
            own, client = [socket.socket(family(host), socket.SOCK_DGRAM) for _ in range(2)]
            own.bind((host, 7001))
            client.sendto(b"ping", (host, 7001))
            data, peer = own.recvfrom(4)
            own.sendto(data, peer)
            same(client.recv(4), b"ping")
            print(udp(host, 7000), udp(host, 7000, connected=True), end=" ")"#;
    python(&lab, "--allow localhost:7000", script)
        .run()
        .ok()
        .prints("EPERM EPERM EPERM EPERM");
    assert_eq!(outside.each_ref().map(lab::Listener::arrivals), [0, 0]);
    python(&lab, "--allow udp://localhost:7000", script)
        .run()
        .ok()
        .prints("ok ok ok ok");
}

#[test]
fn other_names_for_this_machine_do_not_reach_its_services() {
    let lab = Lab::new();
    let outside = lab.tcp(Side::Client, "[::]:7000");
    let script = r#"
        hosts = "0.0.0.0", "::", "127.1.2.3", "::ffff:0.0.0.0", "198.51.100.2", "2001:db8::2"
        print(*{echo(host, 7000) for host in hosts})"#;
    assert_eq!(
        python(&lab, "--allow api.test:7000", script)
            .run()
            .ok()
            .text(),
        "EPERM"
    );
    assert_eq!(outside.arrivals(), 0);
    assert_eq!(bare_python(&lab, script).run().ok().text(), "ok");
}

#[test]
fn one_attempts_listener_is_closed_to_another_but_open_to_the_caller() {
    let lab = Lab::new();
    let script = r#"
        own = socket.create_server(("127.0.0.1", 7001))
        print("listening")
        stream, _ = own.accept()
        stream.sendall(stream.recv(5))"#;
    let server = python(&lab, "", script).spawn();
    server.wait_for_stdout("listening");
    let client = "\n print(echo('127.0.0.1', 7001))";
    python(&lab, "", client).run().ok().prints("EPERM");
    bare_python(&lab, client).run().ok().prints("ok");
    server.wait().ok();
}

#[test]
fn the_gateways_ports_serve_no_stranger() {
    let lab = Lab::new();
    lab.web();
    let attempt = lab
        .attempt(
            "--allow api.test",
            "echo ready; read _; curl -sS http://api.test",
        )
        .spawn();
    attempt.wait_for_stdout("ready");
    // Nothing else listens on the client's side yet.
    let find = r#"
        def ports(table, state):
            rows = [row.split() for row in list(open("/proc/net/" + table))[1:]]
            return {int(row[1].split(":")[1], 16) for row in rows if row[3] == state}
        print(ports("tcp", "0A"), ",", ports("udp", "07"))"#;
    let ports = bare_python(&lab, find).run().ok().never("set()").text();
    let stranger = format!(
        r#"
        import select
        tcp_ports, udp_ports = {ports}
        for host in "127.0.0.1", "::1":
            for port in tcp_ports:
                for data in request("api.test"), client_hello("api.test"):
                    outcome(lambda: same(exchange(host, port, data), b""))
            for port in udp_ports:
                asker = socket.socket(family(host), socket.SOCK_DGRAM)
                outcome(lambda: asker.sendto(question("api.test", A), (host, port)))
                same(select.select([asker], [], [], 0.2)[0], [])"#
    );
    let wire = lab.wire();
    bare_python(&lab, &stranger).run().ok();
    python(
        &lab,
        "--allow api.test --allow localhost:* --allow udp://localhost:*",
        &stranger,
    )
    .run()
    .ok();
    assert_eq!(wire.packets(), []);
    attempt.wait().ok().prints("api.test");
}
