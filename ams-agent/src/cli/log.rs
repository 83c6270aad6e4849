//! `ams log`. A session that drew on a terminal becomes text. Of other output a pipe gets the bytes as they
//! are, and a terminal nothing that it would obey.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::options::Chosen;
use super::table::{inert_json, print_json, unless_closed};
use crate::attempt::Latest;
use crate::store::lock::is_live;
use crate::store::transcript::Transcript;
use crate::types::event::Event;
use crate::util::follow::{Follower, Growth};
use crate::util::text::{for_log, inert, tame};

const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Go on until the attempt has ended
    #[arg(long, short)]
    follow: bool,
    /// Print the network events, as --json does
    #[arg(long)]
    events: bool,
    /// Do not lay out an interactive session as text
    #[arg(long, conflicts_with = "events")]
    raw: bool,
}

pub fn run(
    Args {
        chosen,
        follow,
        events,
        raw,
    }: Args,
) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    let (id, json) = (&record.attempt_id, chosen.common.json);
    let evidence = catalog.state.evidence(id);
    ensure!(
        evidence.root().exists(),
        "this host has no evidence of {id}: it ran elsewhere, or `ams gc` cleared it"
    );
    if json && !follow {
        return Ok(print_json(&evidence.all_events()?)?);
    }
    let is_growing = || Ok(follow && is_live(&catalog.state, id)?);
    let on_terminal = io::stdout().is_terminal();
    let mut stdout = io::stdout().lock();
    let written = match (json, events) {
        (true, _) => each_line(evidence.events(), is_growing, |line| {
            stdout.write_all(inert_json(&String::from_utf8_lossy(line)).as_bytes())
        }),
        (_, true) => each_line(evidence.events(), is_growing, |line| {
            let event = serde_json::from_slice(line);
            event.map_or(Ok(()), |event| {
                writeln!(stdout, "{}", for_log(&inert(&describe(&event))))
            })
        }),
        _ if !raw && let Some(mut transcript) = Transcript::of(&evidence)? => {
            let mut print = |lines: Vec<String>| {
                lines
                    .iter()
                    .try_for_each(|line| writeln!(stdout, "{}", inert(line)))
            };
            each_line(evidence.output(), is_growing, |line| {
                print(transcript.feed(line))
            })
            .and_then(|()| print(transcript.finish()))
        }
        _ => each_line(evidence.output(), is_growing, |line| match on_terminal {
            true => writeln!(
                stdout,
                "{}",
                tame(&anstream::adapter::strip_bytes(line).into_vec())
            ),
            false => stdout.write_all(line),
        }),
    };
    Ok(unless_closed(written.and_then(|()| stdout.flush()))?)
}

/// Hands over each line with its ending. A missing file has none.
fn each_line(
    path: PathBuf,
    is_growing: impl Fn() -> io::Result<bool>,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = Follower::new(path);
    loop {
        match file.read(&is_growing)? {
            Growth::Line(line) => take(&line)?,
            Growth::NothingYet => sleep(FOLLOW_PAUSE),
            Growth::End => return Ok(()),
        }
    }
}

fn describe(event: &Event) -> String {
    let (verdict, protocol) = (event.verdict.to_string(), event.protocol.to_string());
    let port = event.port.map(|port| format!(" port {port}"));
    let details = port.unwrap_or_default() + &event.details();
    format!(
        "{:.0}  {verdict:8}  {protocol:5}  {}{details}",
        event.time, event.host
    )
}
