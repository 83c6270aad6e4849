//! Connections, requests and downloads, on the kernel's direct path and through the relay.

use anyhow::Result;

use super::rig::{AMS, BARE, DIRECT, Rig, SITE, UNDER_CODEX};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let everyone = rig.everyone();
    let connects = rig.turns(25, &[BARE, AMS], |under| rig.connect(under));
    let mut rows = vec![
        Row::new(
            "TCP connect and close",
            Unit::Seconds,
            Goal::AtMost(1.1),
            connects,
        ),
        exchange(rig),
    ];

    let requests = rig.turns(7, &everyone, |under| {
        let curl = "curl -fsS --http1.1 --no-sessionid -H 'Connection: close' -o /dev/null -w '%{time_total}\\n'";
        // A proxy's delayed packets can make each request take tens of milliseconds.
        let count = if [BARE, AMS].contains(under) { rig.size(150, 20) } else { 15 };
        rig.number(&format!("{under} {curl} 'https://{SITE}/?[1-{count}]'"))
    });
    rows.push(Row::new(
        "HTTPS request on a new connection",
        Unit::Seconds,
        Goal::AtMost(1.1),
        requests,
    ));

    let (large, small) = (rig.blob(rig.size(512, 64))?, rig.blob(rig.size(128, 16))?);
    for (measure, origin, goal) in [
        ("Download, direct", format!("http://{DIRECT}"), 0.91),
        (
            "Download over HTTPS, relayed",
            format!("https://{SITE}"),
            0.67,
        ),
        (
            "Download over HTTP, relayed",
            format!("http://{SITE}"),
            0.67,
        ),
    ] {
        let speeds = rig.turns(5, &everyone, |under| {
            let path = if [BARE, AMS].contains(under) {
                &large
            } else {
                &small
            };
            let curl = "curl -fsS --http1.1 -o /dev/null -w '%{speed_download}'";
            rig.number(&format!("{under} {curl} {origin}{path}")) / f64::from(1 << 20)
        });
        rows.push(Row::new(
            measure,
            Unit::MebibytesPerSecond,
            Goal::AtLeast(goal),
            speeds,
        ));
    }

    rows.push(rig.memory_growth("relaying")?);
    Ok(rows)
}

/// A client that knows no proxy. srt cannot carry it; codex can, with an option.
fn exchange(rig: &Rig) -> Row {
    let transparent = UNDER_CODEX.replace(" --", " --transparent-tcp --");
    let mut contenders = vec![(BARE, 1000), (AMS, 1000)];
    contenders.extend(
        rig.everyone()
            .contains(&UNDER_CODEX)
            .then_some((&*transparent, 20)),
    );
    let mut columns = rig.turns(5, &contenders, |(under, count)| {
        rig.number(&format!(
            "{under} xtask probe connect --exchange {DIRECT} {count}"
        ))
    });
    columns.insert(2, Vec::new());
    Row::new(
        "Plain TCP: connect, request, reply",
        Unit::Seconds,
        Goal::AtMost(1.1),
        columns,
    )
}
