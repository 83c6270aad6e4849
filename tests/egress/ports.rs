//! An attempt binds any port, and reaches its own listener under the number that it asked for.

use lab::{Lab, Running, Side};
use serde_json::json;

use crate::support::{bare_python, python};

/// Answers with its name on port 3000, checks that, and goes on until its input ends.
const SERVE: &str = r#"
        import os, threading
        name = os.environ["AMS_RUN_ID"].encode()
        own = socket.create_server((os.environ["HOST"], 3000), family=family(os.environ["HOST"]))
        def serve():
            while True:
                with own.accept()[0] as stream:
                    stream.sendall(name + b" %d" % stream.getsockname()[1])
        threading.Thread(target=serve, daemon=True).start()
        same(own.getsockname()[1], 3000)
        for word in "serving", "done":
            with dial("localhost", 3000) as stream:
                same([stream.getpeername()[1], drain(stream)], [3000, name + b" 3000"])
            pause(word)"#;

fn serve(lab: &Lab, name: &str, host: &str) -> Running {
    let options = format!("--run-id {name} --env HOST={host}");
    let attempt = python(lab, &options, SERVE).spawn();
    attempt.wait_for_stdout("serving");
    attempt
}

fn live_ports(lab: &Lab, name: &str) -> serde_json::Value {
    lab::wait_for("the port to be listed", || {
        let shown = lab.ams("show --json").arg(name).run().ok().json();
        let ports = shown["live"]["ports"].clone();
        if ports[0].is_null() {
            Err(shown)
        } else {
            Ok(ports)
        }
    })
}

#[test]
fn kernel_three_attempts_and_the_host_each_have_port_3000() {
    let lab = Lab::as_user();
    let hosts = lab.tcp(Side::Client, "[::]:3000");
    let all = [("a", "0.0.0.0"), ("b", "127.0.0.1"), ("c", "::")];
    let running = all.map(|(name, host)| (name, serve(&lab, name, host)));
    for (name, attempt) in &running {
        let ports = live_ports(&lab, name);
        let outside = &ports[0]["outside"];
        assert_eq!(ports, json!([{"port": 3000, "outside": outside}]));
        attempt.wait_for_stderr(&format!("port 3000 is at localhost:{outside}"));
        let visit = format!("\n same(drain(dial('localhost', {outside})), b'{name} 3000')");
        bare_python(&lab, &visit).run().ok();
    }
    for (_, attempt) in running {
        attempt.wait().ok().nothing_denied();
    }
    assert_eq!(hosts.arrivals(), 0);
}

#[test]
fn a_free_port_keeps_its_number_unless_ports_are_private() {
    let lab = Lab::as_user();
    let shared = serve(&lab, "shared", "127.0.0.1");
    assert_eq!(live_ports(&lab, "shared")[0]["outside"], 3000);
    shared.wait().ok().never("localhost:");

    lab.policy("network: {ports: private}");
    let private = serve(&lab, "private", "127.0.0.1");
    let outside = &live_ports(&lab, "private")[0]["outside"];
    let shown = lab.ams("show private").run().ok();
    shown.prints(&format!("3000, at localhost:{outside}"));
    let hosts = lab.tcp(Side::Client, "127.0.0.1:3000");
    private.wait().ok();
    assert_eq!(hosts.arrivals(), 0);
}

#[test]
fn no_advice_leads_into_another_attempt() {
    let lab = Lab::as_user();
    let _first = serve(&lab, "first", "127.0.0.1");
    let run = python(&lab, "", "\n same(tcp('127.0.0.1', 3000), 'EPERM')").run();
    let run = run.ok().says("another attempt listens there");
    let id = run.never("--allow").never("ams request").id();
    let suggested = lab.ams("policy suggest").arg(id).run().ok();
    suggested.never("localhost:3000");
}

#[test]
fn kernel_a_moved_port_behaves_as_a_port_does() {
    let lab = Lab::as_user();
    let hosts = (
        lab.tcp(Side::Client, "[::]:3000"),
        lab.udp(Side::Client, "127.0.0.1:3000"),
    );
    let script = r#"
        listen = lambda host="127.0.0.1", port=3000: socket.create_server((host, port), family=family(host))
        with listen(), listen("::1"):
            same([outcome(listen), tcp("127.0.0.1", 3000), tcp("::1", 3000)], ["EADDRINUSE", "ok", "ok"])
        same(tcp("127.0.0.1", 3000), "ECONNREFUSED")
        with listen(), listen(port=80):
            same([tcp("127.0.0.1", 3000), tcp("127.0.0.1", 80)], ["ok"] * 2)
            assert ":0050 " not in "".join(line[:22] for line in open("/proc/net/tcp"))
        same(outcome(lambda: listen(port=53)), "EACCES")

        own, client = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
        own.bind(("127.0.0.1", 3000))
        for send in lambda: client.sendto(b"ping", own.getsockname()), lambda: client.send(b"ping"):
            send()
            own.sendto(*own.recvfrom(4))
            same(client.recvfrom(4), (b"ping", ("127.0.0.1", 3000)))
            client.connect(("127.0.0.1", 3000))"#;
    python(&lab, "", script).run().ok().nothing_denied();
    assert_eq!([hosts.0.arrivals(), hosts.1.arrivals()], [0, 0]);
}

#[test]
fn kernel_a_datagram_to_nobody_is_lost_and_one_to_a_stranger_refused() {
    let lab = Lab::as_user();
    let script = r#"
        sent = lambda: [udp(host, 8125, reply=False, connected=c) for host in ("127.0.0.1", "::1") for c in (0, 1)]
        same(sent(), ["ok"] * 4)
        pause("lost")
        print(*sent())"#;
    bare_python(&lab, script).run().ok();
    let attempt = python(&lab, "", script).spawn();
    attempt.wait_for_stdout("lost");
    let stranger = lab.udp(Side::Client, "[::]:8125");
    attempt.wait().ok().prints("EPERM EPERM EPERM EPERM");
    assert_eq!(stranger.arrivals(), 0);
}
