//! For random policies and destinations, the kernel does what `ams check` says.
//!
//! `AMS_SEED` picks another first seed, and `AMS_CASES` the number of policies.

use fastrand::Rng;
use lab::{Lab, Side};

use crate::support::python;

const PORTS: [u16; 5] = [22, 80, 443, 5432, 8443];
const DESTINATIONS: usize = 36;
/// Each has an address of its own, outside every range that a rule here can name: `ams check`
/// sends nothing, so it cannot know what a name resolves to.
const NAMES: [&str; 6] = [
    "a.test",
    "x.a.test",
    "y.x.a.test",
    "b.test",
    "x.b.test",
    "xb.test",
];

fn pick<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

/// The addresses are few, so that rules overlap and destinations meet them.
fn address(random: &mut Rng, host_bits: u32) -> String {
    let low = random.u32(..16) >> host_bits << host_bits;
    let range = |width: u32| {
        if host_bits == 0 {
            String::new()
        } else {
            format!("/{}", width - host_bits)
        }
    };
    match random.u8(..5) {
        0 | 1 => format!("203.0.113.{low}{}", range(32)),
        2 | 3 => format!("[2001:db8:1::1{low:x}{}]", range(128)),
        _ => format!("127.0.0.{}", 1 + low % 2),
    }
}

fn rule(random: &mut Rng) -> String {
    let host = match random.u8(..8) {
        0 => pick(random, &NAMES).into(),
        1 => format!("*.{}", pick(random, &NAMES)),
        2 => pick(random, &["localhost", "a.test"]).into(),
        _ => {
            let host_bits = random.u32(..5);
            address(random, host_bits)
        }
    };
    let port = pick(random, &PORTS);
    match random.u8(..6) {
        0 => host,
        1 => format!("udp://{host}:{port}"),
        2 => format!("udp://{host}:*"),
        3 => format!("{host}:{port}"),
        _ => format!("{host}:*"),
    }
}

fn destination(random: &mut Rng) -> String {
    let host = if random.u8(..4) == 0 {
        pick(random, &NAMES).into()
    } else {
        address(random, 0)
    };
    format!(
        "{}{host}:{}",
        pick(random, &["", "", "udp://"]),
        pick(random, &PORTS)
    )
}

/// A closed port counts as reached.
const PROBE: &str = r#"
    for line in sys.stdin.read().split():
        host, port = line.removeprefix("udp://").rsplit(":", 1)
        host, port = host.strip("[]"), int(port)
        result = udp(host, port, reply=False) if line.startswith("udp://") else tcp(host, port)
        print({"ok": 0, "ECONNREFUSED": 0, "EPERM": 1, "NXDOMAIN": 1}[result])"#;

#[test]
fn the_real_verdict_equals_that_of_ams_check() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, cases): (u64, u64) = (setting("AMS_SEED", 1), setting("AMS_CASES", 8));
    let lab = Lab::new();
    let records = NAMES
        .iter()
        .zip(200..)
        .map(|(name, n)| format!("host-record={name},198.51.100.{n}\n"));
    lab.dns_options(&records.collect::<String>());
    // Without a listener, loopback gives "refused" whatever the rules say.
    let local = |port| format!("0.0.0.0:{port}");
    let _listeners = PORTS.map(|port| {
        (
            lab.tcp(Side::Client, &local(port)),
            lab.udp(Side::Client, &local(port)),
        )
    });

    let mut totals = [0, 0];
    for seed in first..first + cases {
        let random = &mut Rng::with_seed(seed);
        let (name_check, allowed, denied) = (random.bool(), random.usize(4..14), random.usize(..4));
        let mut rules = |count| (0..count).map(|_| rule(random)).collect::<Vec<_>>();
        let policy = format!(
            "network: {{allow: {:?}, deny: {:?}, name_check: {name_check}}}",
            rules(allowed),
            rules(denied)
        );
        lab.policy(&policy);
        let destinations: Vec<String> = (0..DESTINATIONS).map(|_| destination(random)).collect();

        let check = lab
            .sh(r#"for to; do ams check "$to" >&2; echo $?; done"#)
            .arg("sh");
        let expected = check.args(&destinations).run().ok();
        let wire = lab.wire();
        let found = python(&lab, "--quiet", PROBE)
            .stdin(destinations.join("\n"))
            .run()
            .ok();
        assert_eq!(found.stdout.lines().count(), DESTINATIONS, "{found}");
        for ((to, said), did) in destinations
            .iter()
            .zip(expected.stdout.lines())
            .zip(found.stdout.lines())
        {
            assert_eq!(
                did, said,
                "seed {seed}, {to} (0 is allowed), {policy}: {expected}"
            );
            totals[usize::from(did == "1")] += 1;
        }
        for (address, port) in wire.packets() {
            let to = std::net::SocketAddr::new(address, port).to_string();
            let is_allowed = |(wanted, said): (&String, &str)| said == "0" && wanted.ends_with(&to);
            let explained = to.starts_with("198.51.100.")
                || destinations
                    .iter()
                    .zip(expected.stdout.lines())
                    .any(is_allowed);
            assert!(
                explained,
                "seed {seed}: a packet reached {to} under {policy}"
            );
        }
    }
    assert!(
        totals[0] * 8 > totals[1] && totals[1] * 8 > totals[0],
        "one-sided cases: {totals:?}"
    );
}
