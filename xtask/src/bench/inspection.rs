//! A host whose TLS the gateway opens, because a rule limits its methods.

use std::time::Duration;

use anyhow::Result;
use lab::Reply;

use super::probe::now;
use super::rig::{AMS, BARE, Rig, SITE};
use super::table::{Goal, Row, Unit};

/// How long a streamed reply pauses after its first line. A gateway that held that line back
/// would show this delay.
const PAUSE: Duration = Duration::from_millis(200);

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let rules = [SITE, "stream.test"].map(|host| format!("{{host: {host}, methods: [GET]}}"));
    rig.lab
        .policy(&format!("network: {{allow: [{}]}}", rules.join(", ")));
    let _stream = rig.lab.mock("stream.test", &["203.0.113.71"], |_| {
        Reply::stream(200, |body| {
            std::thread::sleep(PAUSE / 10);
            body.write_all(format!("{}\n", now()).as_bytes()).ok();
            std::thread::sleep(PAUSE);
        })
    });

    let mut rows = Vec::new();
    for (version, option) in [("HTTP/1.1", "--http1.1"), ("HTTP/2", "--http2")] {
        let curl = format!("curl -fsS {option} -o /dev/null -w '%{{time_total}}\\n'");
        let urls = format!("'https://{SITE}/?[1-{}]'", rig.size(1000, 100));
        let times = rig.turns(5, &[BARE, AMS], |under| {
            rig.number(&format!("{under} {curl} {urls}"))
        });
        let measure = format!("Inspected {version} request on a warm connection");
        rows.push(Row::new(
            measure,
            Unit::Seconds,
            Goal::AddsUnder(1e-3),
            times,
        ));
    }

    let delays = rig.turns(5, &[BARE, AMS], |under| {
        rig.number(&format!(
            "{under} sh -c 'curl -fsSN https://stream.test | xtask probe age'"
        ))
    });
    rows.push(Row::new(
        "Inspected stream: delay of its first bytes",
        Unit::Seconds,
        Goal::AddsUnder(1e-3),
        delays,
    ));

    rows.push(rig.memory_growth("inspecting")?);
    Ok(rows)
}
