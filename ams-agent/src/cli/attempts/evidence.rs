//! `ams log` and `ams diff`. A pipe gets the bytes as they are; a terminal gets nothing it would obey.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, bail, ensure};

use super::Chosen;
use crate::attempt::Latest;
use crate::cli::messages::say;
use crate::cli::table::{BAD, GOOD, inert_json, print_json, unless_closed};
use crate::store::manifest::is_live;
use crate::types::event::{Event, Verdict};
use crate::util::text::{inert, tame};
use crate::workspace::PATCH_BYTES;

const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

pub fn log(chosen: &Chosen, follow: bool, events: bool) -> Result<()> {
    let (archive, record) = chosen.find(Latest::Anywhere)?;
    let (id, json) = (&record.attempt_id, chosen.common.json);
    let evidence = archive.state.evidence(id);
    ensure!(
        evidence.root().exists(),
        "this host has no evidence of {id}: it ran elsewhere, or `ams gc` cleared it"
    );
    if json && !follow {
        return Ok(print_json(&evidence.read_events().collect::<Vec<_>>())?);
    }
    let is_growing = || follow && is_live(&archive.state, id).unwrap_or(false);
    let on_terminal = io::stdout().is_terminal();
    let mut stdout = io::stdout().lock();
    let written = match (json, events) {
        (true, _) => each_line(&evidence.events(), is_growing, |line| {
            stdout.write_all(inert_json(&String::from_utf8_lossy(line)).as_bytes())
        }),
        (_, true) => each_line(&evidence.events(), is_growing, |line| {
            let event = serde_json::from_slice(line);
            event.map_or(Ok(()), |event| {
                writeln!(stdout, "{}", inert(&describe(&event)))
            })
        }),
        _ => each_line(&evidence.output(), is_growing, |line| match on_terminal {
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

pub fn diff(chosen: &Chosen) -> Result<()> {
    let (archive, record) = chosen.find(Latest::Anywhere)?;
    let id = &record.attempt_id;
    ensure!(
        record.status.is_final(),
        "{id} has no patch until it ends: wait, or `ams stop {id}`"
    );
    let path = archive.state.evidence(id).patch();
    if let (Some(base), Some(branch), false) = (&record.base_commit, &record.branch, path.exists())
    {
        let cap = PATCH_BYTES >> 20;
        bail!(
            "no patch of {id} is stored here (it is old, or over {cap} MiB): `git diff {base} {branch}`"
        );
    }
    if chosen.common.json {
        let patch = record
            .branch
            .as_ref()
            .map(|_| std::fs::read(&path))
            .transpose();
        let patch = patch
            .with_context(|| path.display().to_string())?
            .unwrap_or_default();
        return Ok(print_json(&serde_json::json!({
            "attempt_id": id,
            "base_commit": record.base_commit,
            "branch": record.branch,
            "changes": record.changes,
            "patch": String::from_utf8_lossy(&patch),
        }))?);
    }
    if record.branch.is_none() {
        say(format_args!("{id} left no changes on a branch"));
    }
    let (mut raw, mut coloured) = (io::stdout(), anstream::stdout());
    let on_terminal = raw.is_terminal();
    let written = each_line(
        &path,
        || false,
        |line| {
            let style = match line {
                [b'+', ..] => GOOD,
                [b'-', ..] => BAD,
                [b'@', ..] => AnsiColor::Cyan.on_default(),
                [b' ', ..] => Style::new(),
                _ => Style::new().bold(),
            };
            match on_terminal {
                true => writeln!(coloured, "{style}{}{style:#}", tame(line)),
                false => raw.write_all(line),
            }
        },
    );
    Ok(unless_closed(written)?)
}

/// Hands over each line with its ending. A missing file has none.
fn each_line(
    path: &Path,
    is_growing: impl Fn() -> bool,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut reader, mut line) = (None, Vec::new());
    loop {
        // Asked before reading, so that the last pass sees all there will be.
        let more_to_come = is_growing();
        if reader.is_none() && path.exists() {
            reader = Some(BufReader::new(File::open(path)?));
        }
        while let Some(reader) = &mut reader
            && reader.read_until(b'\n', &mut line)? > 0
        {
            if line.ends_with(b"\n") {
                take(&std::mem::take(&mut line))?;
            }
        }
        if !more_to_come {
            return if line.is_empty() { Ok(()) } else { take(&line) };
        }
        sleep(FOLLOW_PAUSE);
    }
}

fn describe(event: &Event) -> String {
    let verdict = match event.verdict {
        Verdict::Allowed => "allowed ",
        Verdict::Refused => "refused ",
        Verdict::Unlisted => "unlisted",
    };
    let port = event.port.map(|port| format!(" port {port}"));
    let details = [
        port,
        event.request.as_ref().map(|request| format!(" {request}")),
        event
            .program
            .as_ref()
            .map(|program| format!(" by {program}")),
        (event.count > 1).then(|| format!(" ({}x)", event.count)),
        (!event.reason.is_empty()).then(|| format!(": {}", event.reason)),
    ];
    let details: String = details.into_iter().flatten().collect();
    let protocol = format!("{:?}", event.protocol).to_lowercase();
    format!(
        "{:.0}  {verdict}  {protocol:5}  {}{details}",
        event.time, event.host
    )
}
