//! `ams report`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::messages::say;
use super::options::Chosen;
use super::table::{print, print_json};
use crate::attempt::{Latest, Remarks, Review};
use crate::policy::suggest;
use crate::report::{Destinations, OverallVerdict, commands, diff, output, page, timeline};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Write the page to this file [default: stdout, or from a terminal the attempt's evidence]
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,
}

pub fn run(Args { chosen, output }: Args) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    let mut review = Review::of(&catalog, record);
    let record = review.record.clone();
    let id = &record.attempt_id;
    let evidence = catalog.state.evidence(id);
    let events: Vec<_> = evidence
        .read_events()
        .filter(|event| !event.is_expected)
        .collect();
    let destinations = Destinations::of(&record, &events, &catalog.state)?;
    let Remarks {
        mut warnings,
        mut notes,
    } = catalog.remarks(id)?;
    warnings.append(&mut review.remarks.warnings);
    notes.append(&mut review.remarks.notes);
    if !evidence.root().exists() {
        warnings.push("This host has only the record: the attempt ran elsewhere, or `ams gc` cleared its evidence.".into());
    }
    let verdict = OverallVerdict::of(&record, &destinations, warnings, notes);
    let suggestion = suggest(events.iter().cloned(), &catalog.state)?;
    let commands = commands::of(&record, &suggestion);
    if chosen.common.json {
        print_json(&serde_json::json!({
            "record": record,
            "verdict": verdict,
            "destinations": destinations,
            "commands": commands,
        }))?;
        return Ok(());
    }
    let sections = [
        ("Timeline", timeline::render(&record, &events)),
        ("Destinations", destinations.render(id)),
        ("Schema", page::schema(&record)),
        (
            "Changes",
            diff::render(&record, review.bounded()?.as_deref()),
        ),
        ("Output", output::render(id, &evidence)?),
    ];
    let page = page::render(&record, &verdict, &destinations, &commands, &sections).0;
    let kept = || evidence.root().join("report.html");
    match output.or_else(|| std::io::stdout().is_terminal().then(kept)) {
        None => print(page)?,
        Some(file) => {
            let name = file.display();
            std::fs::write(&file, page)
                .with_context(|| format!("cannot write {name}; name another file with --output"))?;
            say(format_args!("open {name} in a browser"));
        }
    }
    Ok(())
}
