//! `ams report`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::messages::say;
use super::options::Chosen;
use super::table::{print, print_json};
use crate::attempt::{Latest, Remarks, Review, chain_of};
use crate::report::{Report, Sources};
use crate::util::text::counted;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Write the page to this file [default: stdout, or from a terminal the attempt's evidence]
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,
    /// Write Markdown, for a pull request or a job's summary
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(
    Args {
        chosen,
        output,
        markdown,
    }: Args,
) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    let mut review = Review::of(&catalog, record);
    let record = review.record.clone();
    let (id, state) = (&record.attempt_id.clone(), &catalog.state);
    let Remarks {
        mut warnings,
        mut notes,
    } = catalog.remarks(id)?;
    warnings.append(&mut review.remarks.warnings);
    notes.append(&mut review.remarks.notes);
    if markdown {
        // It goes to other people, and these may name this machine's paths.
        let is_private = |text: &mut String| {
            text.split_whitespace().any(|word| {
                word.trim_start_matches(['(', '`', '\'', '"'])
                    .starts_with('/')
            })
        };
        let private = warnings.extract_if(.., is_private).count();
        warnings.extend((private > 0).then(|| {
            format!(
                "ams show {id} has {}",
                counted(private as u64, "more warning")
            )
        }));
    }
    let earlier = chain_of(&catalog.ledger.lock(), &record)?.split_off(1);
    let report = Report::of(Sources {
        state,
        record,
        earlier,
        warnings,
        notes,
        is_for_operator: !markdown,
    })?;
    if chosen.common.json {
        return Ok(print_json(&report.json())?);
    }
    let patch = review.bounded()?;
    let page = if markdown {
        report.markdown(patch.as_deref())
    } else {
        report.page(patch.as_deref())?
    };
    let kept = || state.evidence(id).root().join("report.html");
    match output.or_else(|| (!markdown && std::io::stdout().is_terminal()).then(kept)) {
        None => print(page)?,
        Some(file) => {
            let name = file.display();
            std::fs::write(&file, page)
                .with_context(|| format!("cannot write {name}; name another file with --output"))?;
            if !markdown {
                say(format_args!("open {name} in a browser"));
            }
        }
    }
    Ok(())
}
