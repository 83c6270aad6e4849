//! `ams diff`. A pipe gets the bytes as they are; a terminal gets nothing that it would obey.

use std::io::{self, BufRead, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::messages::say;
use super::options::Chosen;
use super::table::{self, BAD, GOOD, print_json, unless_closed};
use crate::attempt::{Catalog, Comparison, Latest, Review};
use crate::types::record::Record;
use crate::util::text::{for_log, tame};
use crate::workspace::statistics;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// A second attempt: print what it has, against what the first has
    other: Option<String>,
    /// Print a line for each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (catalog, record) = self.chosen.find(Latest::Anywhere)?;
        let other = self
            .other
            .as_deref()
            .map(|name| catalog.find(Some(name), Latest::Anywhere))
            .transpose()?;
        for record in [&record].into_iter().chain(&other) {
            let id = &record.attempt_id;
            ensure!(
                !record.unsaved,
                "{id} has no patch, since its work is not saved: `ams show {id}` says why, and `ams gc` tries again"
            );
        }
        match other {
            Some(other) => self.compare(&catalog, [&record, &other]),
            None => self.review(&Review::of(&catalog, record)),
        }
    }

    fn review(&self, review: &Review) -> Result<()> {
        let (record, notes) = (&review.record, Vec::from_iter(review.remarks.all()));
        let id = &record.attempt_id;
        if !record.status.is_final() && review.onto().is_none() {
            let usual =
                "it works in place, runs on another host, or is just starting or ending".to_owned();
            bail!(
                "{id} has no patch now: {}",
                notes.first().copied().unwrap_or(&usual)
            );
        }
        let fields = json!({
            "attempt_id": id,
            "base_commit": record.base_commit,
            "branch": record.branch,
            "onto": review.onto(),
            "changes": record.changes,
        });
        self.show(fields, &notes, |read| review.stream(read))?;
        match record.status.is_final() {
            _ if self.chosen.common.json => {}
            false => say(format_args!(
                "{id} is still running: these are its changes so far"
            )),
            true if record.branch.is_none() => {
                say(format_args!("{id} left no changes on a branch"))
            }
            true => {}
        }
        Ok(())
    }

    fn compare(&self, catalog: &Catalog, records: [&Record; 2]) -> Result<()> {
        let Comparison { patch, notes, .. } = &Comparison::of(catalog, records)?;
        let fields = json!({"attempt_id": records[0].attempt_id, "other_id": records[1].attempt_id, "changes": patch.changes()?});
        self.show(fields, &Vec::from_iter(notes), |read| {
            Ok(patch.stream(read)?)
        })
    }

    fn show(
        &self,
        mut fields: Value,
        notes: &[&String],
        stream: impl Fn(&mut dyn FnMut(&mut dyn BufRead) -> io::Result<()>) -> Result<io::Result<()>>,
    ) -> Result<()> {
        let mut patch = Vec::new();
        match self.stat || self.chosen.common.json {
            true => stream(&mut |all| all.read_to_end(&mut patch).map(drop))??,
            false => unless_closed(stream(&mut print)?)?,
        }
        if self.chosen.common.json {
            (fields["notes"], fields["patch"]) =
                (json!(notes), json!(String::from_utf8_lossy(&patch)));
            return Ok(print_json(&fields)?);
        }
        table::print(String::from_iter(
            statistics(patch)?
                .lines()
                .map(|line| for_log(&tame(line.as_bytes())) + "\n"),
        ))?;
        // Last, so that they do not scroll away.
        notes.iter().for_each(say);
        Ok(())
    }
}

fn print(patch: &mut dyn BufRead) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return io::copy(patch, &mut io::stdout()).map(drop);
    }
    let mut coloured = anstream::stdout();
    patch.split(b'\n').try_for_each(|line| {
        let line = line?;
        let style = match line[..] {
            [b'+', ..] => GOOD,
            [b'-', ..] => BAD,
            [b'@', ..] => AnsiColor::Cyan.on_default(),
            [b' ', ..] => Style::new(),
            _ => Style::new().bold(),
        };
        writeln!(coloured, "{style}{}{style:#}", tame(&line))
    })
}
