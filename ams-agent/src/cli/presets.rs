//! `ams presets`.

use std::path::PathBuf;

use serde::Serialize;

use super::messages::say;
use super::table::{BAD, Cell, GOOD, NOTABLE, Table, print, print_json};
use crate::policy::{Policy, PresetName, Risk};

#[derive(clap::Args)]
pub struct Args {
    /// Only these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The policy file, beside which your own lie
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    name: String,
    description: &'static str,
    /// The name of its form without publishing and pushing.
    read_form: Option<String>,
    hosts: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    /// `None` where the caller's own client names the hosts.
    host: Option<String>,
    risk: Risk,
    note: &'static str,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let known = Policy::presets(self.policy.as_deref());
        let mut names = known.each_named(&self.names)?;
        if names.is_empty() {
            names.extend(known.all());
            known.unusable.iter().for_each(|(_, why)| say(why));
        }
        let listings: Vec<_> = names.into_iter().map(listing).collect();
        if self.json {
            return Ok(print_json(&listings)?);
        }
        for listing in listings {
            print(format!("{}: {}\n", listing.name, listing.description))?;
            let mut table = Table::default();
            for Line { host, risk, note } in listing.hosts {
                let risk = risk_cell(&risk.to_string());
                let host = host.map_or(note.to_owned(), |host| format!("{host} ({note})"));
                table.row([Cell::plain(""), risk, Cell::plain(host)]);
            }
            table.print()?;
        }
        let legend = [Risk::Download, Risk::Signal, Risk::Upload]
            .map(|risk| format!("{risk}: {}\n", risk.meaning()));
        Ok(print(format!(
            "\n{}NAME:read leaves out publishing and pushing; `ams presets NAME:read` shows how.\n",
            legend.concat()
        ))?)
    }
}

pub fn risk_cell(risk: &str) -> Cell {
    let style = match risk {
        "download" => GOOD,
        "signal" | "unknown" => NOTABLE,
        _ => BAD,
    };
    Cell::styled(risk, style)
}

fn listing(name: PresetName) -> Listing {
    let preset = name.preset();
    let line = |host, risk, note| Line {
        host,
        risk: name.risk_of(risk),
        note,
    };
    let mut hosts = Vec::from_iter(preset.registry.iter().map(|r| line(None, r.risk, &r.note)));
    for host in &preset.hosts {
        let rules = host.rules(name.read_only).into_iter().flatten();
        hosts.extend(rules.map(|rule| line(Some(rule.to_string()), host.risk, &host.note)));
    }
    Listing {
        name: name.to_string(),
        description: &preset.description,
        read_form: name.read_form().map(|name| name.to_string()),
        hosts,
    }
}
