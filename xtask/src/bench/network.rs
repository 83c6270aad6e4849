//! Connections, requests and downloads, on the kernel's direct path and through the relay.

use anyhow::Result;

use super::peers::{UNDER_CODEX, UNDER_SANDLOCK};
use super::rig::{AMS, BARE, DIRECT, Rig, SITE};
use super::table::{Goal, Row, Unit};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let mut rows = vec![connect(rig), exchange(rig), request(rig)];
    let (large, small) = (rig.blob(rig.size(512, 64))?, rig.blob(rig.size(128, 16))?);
    for (measure, origin) in [
        ("Download, direct", format!("http://{DIRECT}")),
        ("Download over HTTPS, relayed", format!("https://{SITE}")),
        ("Download over HTTP, relayed", format!("http://{SITE}")),
    ] {
        let speeds = rig.contest(21, |under| {
            let path = if is_fast(under) { &large } else { &small };
            let curl = "curl -fsS --http1.1 -o /dev/null -w '%{speed_download}'";
            rig.number(&format!("{under} {curl} {origin}{path}")) / f64::from(1 << 20)
        });
        let (unit, goal) = (Unit::MebibytesPerSecond, Goal::AtLeast(0.9));
        rows.push(Row::new(measure, unit, goal, speeds));
    }
    rows.push(rig.memory_growth("relaying")?);
    Ok(rows)
}

/// The others send everything through a proxy.
fn is_fast(under: &str) -> bool {
    [BARE, AMS, UNDER_SANDLOCK].contains(&under)
}

fn connect(rig: &Rig) -> Row {
    let mut direct = rig.everyone();
    direct.retain(|under| is_fast(under));
    let times = rig.turns(61, &direct, |under| rig.connect(under));
    let goal = Goal::AtMost(1.05);
    Row::new("TCP connect and close", Unit::Seconds, goal, times)
}

/// A client that knows no proxy. nono and srt cannot carry it; codex can, with an option.
fn exchange(rig: &Rig) -> Row {
    let time = |under: &str, count: usize| {
        rig.number(&format!(
            "{under} xtask probe connect --exchange {DIRECT} {count}"
        ))
    };
    let (direct, proxied): (Vec<_>, Vec<_>) =
        rig.everyone().into_iter().partition(|under| is_fast(under));
    let mut columns = rig.turns(41, &direct, |under| time(under, 1000));
    columns.extend(proxied.into_iter().map(|under| match under {
        UNDER_CODEX => {
            let transparent = under.replace(" --", " --transparent-tcp --");
            rig.turns(5, &[transparent], |under| time(under, 20))
                .concat()
        }
        _ => Vec::new(),
    }));
    let measure = "Plain TCP: connect, request, reply";
    Row::new(measure, Unit::Seconds, Goal::AtMost(1.1), columns)
}

/// Each request has a curl of its own, since one curl would look the name up only once.
fn request(rig: &Rig) -> Row {
    let curl = format!(r#"curl -fsS -o /dev/null -w "%{{time_total}}\n" https://{SITE}"#);
    let times = rig.contest(31, |under| {
        rig.number(&format!(
            "{under} sh -ec 'for _ in $(seq 15); do {curl}; done'"
        ))
    });
    let measure = "New HTTPS request, with its lookup";
    Row::new(measure, Unit::Seconds, Goal::AtMost(1.05), times)
}
