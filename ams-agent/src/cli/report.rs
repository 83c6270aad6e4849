//! `ams report`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::attempts::Chosen;
use super::messages::say;
use super::table::{print, print_json};
use crate::attempt::Latest;
use crate::policy::suggest;
use crate::report::{Destinations, OverallVerdict, commands, diff, output, page, timeline};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write one HTML page about an attempt, for its reviewer
    Report {
        #[command(flatten)]
        chosen: Chosen,
        /// Write the page to this file [default: stdout, or from a terminal the attempt's evidence]
        #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
        output: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Self::Report { chosen, output } = self;
        let (archive, record) = chosen.find(Latest::Anywhere)?;
        let evidence = archive.state.evidence(&record.attempt_id);
        let events: Vec<_> = evidence.read_events().collect();
        let destinations = Destinations::of(&record, &events);
        let mut warnings = archive.warnings(&record.attempt_id);
        if !evidence.root().exists() {
            warnings.push("This host has only the record: the attempt ran elsewhere, or `ams gc` cleared its evidence.".into());
        }
        let verdict = OverallVerdict::of(&record, &destinations, warnings);
        let suggestion = suggest(events.iter().cloned(), &archive.state)?;
        let commands = commands::of(&record, &suggestion);
        if chosen.common.json {
            print_json(&serde_json::json!({
                "record": record,
                "verdict": verdict,
                "destinations": destinations,
                "commands": commands,
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        let sections = [
            ("Timeline", timeline::render(&record, &events)),
            ("Destinations", destinations.render(&record.attempt_id)),
            ("Schema", page::schema(&record)),
            ("Changes", diff::render(&record, &evidence.patch())?),
            (
                "Output",
                output::render(&record.attempt_id, &evidence.output())?,
            ),
        ];
        let page = page::render(&record, &verdict, &destinations, &commands, &sections).0;
        let kept = || evidence.root().join("report.html");
        match output.or_else(|| std::io::stdout().is_terminal().then(kept)) {
            None => print(page)?,
            Some(file) => {
                let failed = || {
                    format!(
                        "cannot write {}; name another file with --output",
                        file.display()
                    )
                };
                std::fs::write(&file, page).with_context(failed)?;
                say(format_args!("open {} in a browser", file.display()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
