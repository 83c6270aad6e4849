//! Large policies: the cost of a connection, and of loading them.

use std::net::Ipv6Addr;

use anyhow::Result;

use super::rig::{DIRECT, Rig};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let [few, some, many] = [10, 5000, 10_000].map(|count| {
        let rules: String = (1..count)
            .map(|number| format!("    - '{}'\n", rule(number)))
            .collect();
        let policy = format!("network:\n  allow:\n    - {DIRECT}\n{rules}");
        let file = rig.lab.write(format!("home/{count}.yaml"), policy);
        format!("ams run --quiet --policy {} --", file.display())
    });
    let connects = rig.turns(61, &[&few, &many], |under| rig.connect(under));
    // With a linear cost, twice the rules take at most twice the time.
    let loads = rig.turns(7, &[&some, &many], |under| {
        rig.time(3, &format!("{under} true"))
    });
    Ok(vec![
        Row::new(
            "Connect with 10,000 rules, against 10",
            Unit::Seconds,
            Goal::AtMost(1.05),
            connects,
        ),
        Row::new(
            "Start to exit with 10,000 rules, against 5,000",
            Unit::Seconds,
            Goal::AtMost(2.0),
            loads,
        ),
    ])
}

/// Names, wildcards, IPv4 and IPv6 addresses, in equal parts.
fn rule(number: u16) -> String {
    match number % 4 {
        0 => format!("host{number}.example.com"),
        1 => format!("*.zone{number}.example.com"),
        2 => format!("203.0.113.{}:{}", number % 251, 7000 + number / 251),
        _ => format!(
            "[{}]:7000",
            Ipv6Addr::new(0x2001, 0xdb8, number, 0, 0, 0, 0, 1)
        ),
    }
}
