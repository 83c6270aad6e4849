//! More lookups, refusals and addresses than ams keeps. It must say so, stay small and stay shut.

use lab::hosts::{OTHER, OTHER6};
use lab::{Lab, Side};

use crate::support::python;

/// How much a flood may add to the memory of ams's processes.
const GROWTH_MEBIBYTES: u64 = 48;

#[test]
fn a_flood_of_lookups_and_connects_is_refused_in_bounded_memory() {
    let lab = Lab::new();
    lab.web();
    let script = r#"
        same(ask("api.test"), (NOERROR, 1))
        pause("calm")
        asker = socket.socket(type=socket.SOCK_DGRAM)
        padding = ".".join(["x" * 60] * 3)
        for batch in range(200):
            for n in range(50):
                asker.sendto(question(f"{batch}-{n}.{padding}.flood.test", A, n), (OTHER, 53))
            same({asker.recv(512)[3] & 15 for _ in range(50)}, {NXDOMAIN})
        for n in range(30_000):
            asker.sendto(question(f"{n}.flood.test", A, n) if n % 2 else bytes(12 + n % 40), (OTHER, 53))
        same({socket.socket().connect_ex((OTHER, port)) for port in range(1000, 61_000)}, {errno.EPERM})
        assert exchange("api.test", 80, request("api.test")).endswith(b"api.test\n")
        pause("flooded")"#;
    let wire = lab.wire();
    let mut attempt = python(&lab, "--allow api.test", script).spawn();
    attempt.wait_for_stdout("calm");
    let calm = lab.peak_memory() / 1024;
    attempt.send("\n");
    attempt.wait_for_stdout("flooded");
    let flooded = lab.peak_memory() / 1024;
    assert!(
        flooded < calm + GROWTH_MEBIBYTES,
        "from {calm} MiB to {flooded} MiB"
    );

    let run = attempt.wait().ok().says("more");
    let listed = run.record()["denied"].as_array().unwrap().len();
    assert!(
        (1..=2000).contains(&listed) && run.stderr.lines().count() < 2000,
        "{listed} listed: {run}"
    );
    assert!(lab.queries().iter().all(|name| name == "api.test"));
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn a_full_map_refuses_new_names_with_a_message_and_opens_nothing() {
    let lab = Lab::new();
    lab.dns_options("synth-domain=flood.test,2001:db8:1::/64,n*");
    let _server = lab.tcp(Side::Server, "[::]:7000");
    // Each lookup then takes 500 entries.
    let rules: Vec<String> = (7000..7500)
        .map(|port| format!("'*.flood.test:{port}'"))
        .collect();
    lab.policy(&format!("network: {{allow: [{}]}}", rules.join(", ")));
    let wire = lab.wire();
    let script = r#"
        last = next(n for n in range(1, 1000) if ask(f"n{n}.flood.test", AAAA) != (NOERROR, 1))
        assert last > 20, last
        same(ask(f"n{last + 1}.flood.test", AAAA), (SERVFAIL, 0))
        same([echo("2001:db8:1::1", 7000), echo("n1.flood.test", 7000)], ["ok"] * 2)
        same([tcp("2001:db8:1::ffff", 7000), tcp(OTHER, 7000)], ["EPERM"] * 2)"#;
    python(&lab, "", script).run().ok().says("full");
    wire.assert_silent(&[OTHER, "2001:db8:1::ffff"]);
}
