//! `ams diff`. A pipe gets the bytes as they are; a terminal gets nothing that it would obey.

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, bail, ensure};

use super::log::each_line;
use super::messages::say;
use super::options::Chosen;
use super::table::{BAD, GOOD, print_json, unless_closed};
use crate::attempt::Latest;
use crate::util::text::tame;
use crate::workspace::PATCH_BYTES;

pub fn run(chosen: &Chosen) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    let id = &record.attempt_id;
    ensure!(
        record.status.is_final(),
        "{id} has no patch until it ends: wait, or `ams stop {id}`"
    );
    let path = catalog.state.evidence(id).patch();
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
        path,
        || Ok(false),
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
