//! Ways to send that are not a plain `connect`, and the filter once ams is gone.

use lab::hosts::{API, OTHER, OTHER6};
use lab::{Lab, Side};

use crate::support::python;

#[test]
fn kernel_address_rules_hold_for_tcp_and_udp() {
    let lab = Lab::new();
    let _tcp = [7000, 7001].map(|port| lab.tcp(Side::Server, &format!("[::]:{port}")));
    let _udp =
        ["203.0.113.1:123", "[2001:db8::13]:123"].map(|address| lab.udp(Side::Server, address));
    lab.policy(
        "network:
           allow: ['203.0.113.0/24:*', '[2001:db8::7]:7000', 'udp://203.0.113.1:123', 'udp://cache.test:123']
           deny: [203.0.113.128/25, '203.0.113.2:7001']",
    );
    let wire = lab.wire();
    let script = r#"
        for to in ("203.0.113.1", 7001), ("203.0.113.2", 7000), ("2001:db8::7", 7000), ("::ffff:203.0.113.1", 7000):
            same((to, echo(*to)), (to, "ok"))
        for to in ("203.0.113.200", 7000), ("203.0.113.2", 7001), ("2001:db8::7", 7001), ("::ffff:203.0.113.200", 7000):
            same((to, echo(*to)), (to, "EPERM"))
        socket.getaddrinfo("cache.test", 123)
        for connected in False, True:
            same([udp(host, 123, connected=connected) for host in ("203.0.113.1", "2001:db8::13")], ["ok"] * 2)
            for to in ("203.0.113.1", 124), (OTHER, 123), (OTHER6, 123), ("::ffff:" + OTHER, 123):
                same((to, udp(*to, connected=connected)), (to, "EPERM"))
        same(tcp("2001:db8::13", 123), "EPERM")
        redirected = socket.socket(type=socket.SOCK_DGRAM)
        redirected.connect(("203.0.113.1", 123))
        same(outcome(lambda: redirected.sendto(b"x", (OTHER, 123))), "EPERM")"#;
    python(&lab, "", script).run().ok();
    wire.assert_silent(&[
        "203.0.113.200",
        "203.0.113.2:7001",
        "[2001:db8::7]:7001",
        "203.0.113.1:124",
        OTHER,
        OTHER6,
    ]);
}

#[test]
fn kernel_other_kinds_of_socket_carry_nothing_out() {
    let lab = Lab::new();
    lab.on(Side::Client, || {
        std::fs::write("/proc/sys/net/ipv4/ping_group_range", "0 65535")
    })
    .unwrap();
    let _server = lab.tcp(Side::Server, "[::]:7000");
    let wire = lab.wire();
    let script = r#"
        for kind in (
            (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP), (socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_UDP), (socket.AF_PACKET, socket.SOCK_RAW, 0),
            (socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP), (socket.AF_INET6, socket.SOCK_DGRAM, socket.IPPROTO_ICMPV6), (socket.AF_VSOCK, socket.SOCK_STREAM, 0),
        ):
            assert outcome(lambda: socket.socket(*kind)) != "ok", kind
        def fast_open(host):
            stream = socket.socket()
            stream.settimeout(None)
            return outcome(lambda: stream.sendto(b"hello", socket.MSG_FASTOPEN, (host, 7000)))
        same([fast_open(API), fast_open(OTHER)], ["ok", "EPERM"])
        assert outcome(lambda: socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP).connect((OTHER, 7000))) != "ok"
        assert outcome(lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_UDPLITE).sendto(b"x", (OTHER, 7000))) != "ok""#;
    python(&lab, &format!("--allow {API}:7000"), script)
        .run()
        .ok();
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn a_socket_that_the_caller_left_open_is_not_inherited() {
    let lab = Lab::new();
    let _server = lab.tcp(Side::Server, &format!("{OTHER}:7000"));
    let with_socket = |wrapper| {
        let script = format!(
            "exec 7<> /dev/tcp/{OTHER}/7000; {wrapper} sh -c 'echo hello >&7 && head -1 <&7'"
        );
        lab.cmd("bash").arg("-c").arg(script).run()
    };
    with_socket("").ok().prints("hello");
    with_socket("ams run --")
        .fails()
        .never("hello")
        .says("Bad file descriptor");
}

#[test]
fn kernel_the_filter_stays_closed_when_all_of_ams_is_killed() {
    let lab = Lab::new();
    let _server = lab.tcp(Side::Server, "[::]:7000");
    let wire = lab.wire();
    // It talks through files, since its output passes through the processes that get killed.
    let script = r#"
        import os
        same(echo(API, 7000), "ok")
        if os.fork():
            pause("ready")
        for _ in range(9000):
            if os.path.exists("killed"):
                break
            time.sleep(0.01)
        results = [tcp(OTHER, 7000), tcp(OTHER6, 7000), udp(OTHER, 7000, reply=False)]
        udp(OTHER, 53, reply=False)
        open("results", "w").write(" ".join(results) + "\n")"#;
    let attempt = python(&lab, &format!("--allow {API}:7000"), script).spawn();
    attempt.wait_for_stdout("ready");
    lab::kill_together(&lab.ams_processes());
    lab::wait_until("ams to be gone", || lab.ams_processes().is_empty());
    lab.write("work/killed", "");
    let results = lab::wait_for("the orphan's results", || {
        std::fs::read_to_string(lab.path("work/results"))
            .ok()
            .filter(|text| text.ends_with('\n'))
            .ok_or("none")
    });
    assert_eq!(results, "EPERM EPERM EPERM\n");
    wire.assert_silent(&[OTHER, OTHER6]);
    lab.ams("gc").run().ok();
    lab.assert_clean();
}
