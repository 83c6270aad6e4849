//! `ams presets`.

use serde::Serialize;

use super::table::{BAD, Cell, GOOD, NOTABLE, Table, print, print_json};
use crate::policy::{PolicyError, PresetName, Risk};

#[derive(clap::Args)]
pub struct Args {
    /// Only these
    #[arg(value_name = "NAME")]
    names: Vec<PresetName>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    name: String,
    description: String,
    /// The name of its form without publishing and pushing.
    read_form: Option<String>,
    hosts: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    /// `None` where the caller's own client names the hosts.
    host: Option<String>,
    risk: Risk,
    note: String,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<()> {
        if self.names.is_empty() {
            self.names.extend(PresetName::all());
        }
        let listings: Vec<_> = self
            .names
            .into_iter()
            .map(listing)
            .collect::<Result<_, _>>()?;
        if self.json {
            return Ok(print_json(&listings)?);
        }
        for listing in listings {
            print(format!("{}: {}\n", listing.name, listing.description))?;
            let mut table = Table::default();
            for Line { host, risk, note } in listing.hosts {
                let risk = risk_cell(&risk.to_string());
                let host = host.map_or(note.clone(), |host| format!("{host} ({note})"));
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

fn listing(name: PresetName) -> Result<Listing, PolicyError> {
    let preset = name.load()?;
    let followed = preset.registry.map(|r| Line {
        host: None,
        risk: name.risk_of(r.risk),
        note: r.note,
    });
    let fixed = preset.hosts.iter().flat_map(|host| {
        host.rules(name.read_only)
            .into_iter()
            .flatten()
            .map(|rule| Line {
                host: Some(rule.to_string()),
                risk: name.risk_of(host.risk),
                note: host.note.clone(),
            })
    });
    Ok(Listing {
        name: name.to_string(),
        description: preset.description,
        read_form: name.read_form().map(|name| name.to_string()),
        hosts: followed.into_iter().chain(fixed).collect(),
    })
}
