//! An allowed connection that fails does so as it would without ams, and ams says why.

use std::io::Read;

use lab::hosts::{API, CLIENT, OTHER};
use lab::{Lab, Side, wait_until};

use crate::support::{python, with_probes};

#[test]
fn a_port_that_the_host_refuses_is_a_failure_and_no_refusal_of_ams() {
    let lab = Lab::as_user();
    for (rule, curl, port) in [
        ("cache.test", "http://cache.test/", 80),
        ("cache.test", "-T - http://cache.test/", 80),
        ("cache.test", "https://cache.test/", 443),
        (
            "{host: cache.test, methods: [GET]}",
            "https://cache.test/",
            443,
        ),
        (
            "{host: cache.test, methods: [GET]}",
            "--http1.1 https://cache.test/",
            443,
        ),
    ] {
        lab.policy(&format!("network: {{allow: [{rule}]}}"));
        let run = lab.attempt("", &format!("curl -s {curl}")).run();
        let said = format!("curl wanted cache.test:{port}: the host refused the connection");
        let run = run.fails().nothing_denied().says(&said).never("--allow");
        assert_eq!(run.stdout, "");
        let events = lab.ams("log --events").run().ok();
        events.prints("the host refused the connection");
    }
}

#[test]
fn a_path_that_goes_dead_ends_the_connections_that_wait_on_it() {
    let lab = Lab::as_user();
    lab.name("api.test", &[API]);
    let servers = [80, 443].map(|port| {
        let never_answers = |mut stream: std::net::TcpStream| {
            let _ = stream.read_to_end(&mut Vec::new());
        };
        lab.tcp_with(Side::Server, &format!("{API}:{port}"), never_answers)
    });
    let script = "for scheme in http https; do
        (curl -s --keepalive-time 1 $scheme://api.test/ || echo failed) &
    done; wait";
    let attempt = lab.attempt("--allow api.test", script).spawn();
    let is_acknowledged = || {
        let sockets = lab.cmd("ss").words("-Htni dst").arg(API).run().ok().stdout;
        sockets.matches("bytes_sent").count() == 2 && !sockets.contains("unacked")
    };
    wait_until("both requests", is_acknowledged);
    wait_until("both to be accepted", || {
        servers.each_ref().map(lab::Listener::arrivals) == [1, 1]
    });
    let cut = format!("route replace blackhole {CLIENT}/32 table local");
    lab.daemon(Side::Server, "ip").words(&cut).run().ok();
    let run = attempt.wait().ok().nothing_denied();
    assert_eq!(run.stdout, "failed\nfailed\n");
    run.says("api.test:80: the host stopped answering")
        .says("api.test:443: the host stopped answering");
}

#[test]
fn with_few_descriptors_each_connection_works_or_is_refused_on_record() {
    let lab = Lab::as_user();
    let _server = lab.tcp(Side::Server, "[::]:443");
    let script = with_probes(
        r#"
        hello, streams = client_hello("api.test"), []
        # One address: a reset can overtake `connect`, and a name would then be dialled twice.
        address = socket.gethostbyname("api.test")
        # Each speaks at once, since the relay closes a silent one after 10 s.
        def connect():
            streams.append(dial(address, 443))
            streams[-1].sendall(hello)
            same(streams[-1].recv(1), hello[:1])
        print([outcome(connect) for _ in range(700)].count("ok"))"#,
    );
    let worked_under = |limit: &str| {
        let run =
            format!(r#"ulimit {limit} 1024; exec ams run --allow api.test -- python3 -ISc "$0""#);
        let run = lab.sh(&run).arg(&script).run().ok();
        (run.text().parse::<u64>().unwrap(), run)
    };
    assert_eq!(worked_under("-Sn").0, 700);
    let (worked, run) = worked_under("-n");
    assert!(worked > 400, "{run}");
    run.says("ulimit -");
    let record = lab.ams("show --json").run().ok().json();
    let denied = record["denied"].as_array().unwrap().iter();
    let denied = denied.filter(|entry| entry["port"] == 443);
    let refused: u64 = denied.map(|entry| entry["count"].as_u64().unwrap()).sum();
    assert_eq!(worked + refused, 700, "{record}");
}

#[test]
fn too_few_descriptors_to_start_are_named_as_the_cause() {
    for lab in [Lab::new(), Lab::as_user()] {
        lab.repo();
        lab.web();
        let under = |limit: &str| {
            let command = "sh -c 'ulimit -n; curl -s https://api.test/ | tee got'";
            lab.sh(&format!(
                "ulimit {limit}; ams run --allow api.test -- {command}"
            ))
            .run()
        };
        for limit in ["-n 20", "-n 63"] {
            under(limit)
                .exits(125)
                .says("raise `ulimit -n`")
                .never("Linux");
        }
        assert_eq!(under("-n 64").ok().text(), "64\napi.test");
        assert_eq!(under("-Sn 20").ok().text(), "20\napi.test");
    }
}

#[test]
fn an_idle_connection_is_cut_without_a_refusal() {
    let lab = Lab::as_user();
    lab.policy("network: {allow: [api.test, {host: dl.test, methods: [GET]}]}");
    let script = r#"
        import ssl
        socket.setdefaulttimeout(90)
        inspected = ssl.create_default_context().wrap_socket(dial("dl.test", 443), server_hostname="dl.test")
        for stream in [dial("api.test", 80), dial("api.test", 443), inspected]:
            same(drain(stream), b"")"#;
    let run = python(&lab, "", script).run().ok();
    run.nothing_denied().never("refused");
}

#[test]
fn a_refusal_gets_a_line_of_its_own_amid_the_commands() {
    let lab = Lab::as_user();
    for (redirect, stream) in [("", "sys.stderr"), ("2>&1", "sys.stdout")] {
        let script = with_probes(&format!(
            r#"
            {stream}.write("half a line")
            sys.stdin.readline()
            tcp(OTHER, 7000)
            sys.stdin.readline()
            {stream}.write("and the last")"#
        ));
        let run = format!(r#"exec ams run -- python3 -ISuc "$0" {redirect}"#);
        let mut attempt = lab.sh(&run).arg(script).spawn();
        for text in ["half a line", OTHER] {
            wait_until(text, || {
                (attempt.stdout() + &attempt.stderr()).contains(text)
            });
            attempt.send("\n");
        }
        let run = attempt.wait().ok();
        let all = format!("{}{}", run.stdout, run.stderr);
        let others: Vec<_> = all.lines().filter(|l| !l.starts_with("ams: ")).collect();
        assert_eq!(others, ["half a line", "and the last"], "{run}");
    }
}
