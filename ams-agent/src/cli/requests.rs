//! `ams requests`.

use super::options::Common;
use super::presets::risk_cell;
use super::table::{Cell, Table, print, print_json};
use crate::approvals::Endpoint;
use crate::store::ledger::{Asker, Request, RequestStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Only those that wait for an answer
    #[arg(long)]
    pending: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut requests = match Endpoint::of_this_attempt() {
            Some(endpoint) => endpoint.requests()?,
            None => self.common.catalog()?.ledger.lock().requests()?,
        };
        requests.retain(|request| !self.pending || request.status == RequestStatus::Pending);
        if self.common.json {
            return Ok(print_json(&requests)?);
        }
        if requests.is_empty() {
            return Ok(print("There are no requests.\n")?);
        }
        let mut table = Table::new(&["ID", "RULE", "RISK", "FROM", "STATUS", "REASON"]);
        for request in &requests {
            let Asker {
                attempt_id,
                tenant,
                repo,
            } = &request.asker;
            let from = [
                attempt_id.as_ref().map(ToString::to_string),
                tenant.as_ref().map(|name| format!("tenant {name}")),
                repo.clone(),
            ];
            table.row([
                Cell::plain(request.id),
                Cell::plain(&request.rule),
                risk_cell(&request.risk),
                Cell::plain(from.into_iter().flatten().collect::<Vec<_>>().join(", ")),
                Cell::plain(standing(request)),
                Cell::plain(&request.reason),
            ]);
        }
        Ok(table.print()?)
    }
}

/// Such as "approved by dev at 2030-01-01T10:00:00Z for the repo".
pub fn standing(request: &Request) -> String {
    let mut text = request.status.to_string();
    let Some(ruling) = request
        .decisions
        .last()
        .filter(|ruling| ruling.status == request.status)
    else {
        return text;
    };
    text += &format!(" by {} at {:.0}", ruling.by, ruling.at);
    if request.status == RequestStatus::Approved {
        text.extend(ruling.scope.map(|scope| format!(" for the {scope}")));
        text.extend(ruling.expires_at.map(|end| format!(" until {end:.0}")));
    }
    text.extend(ruling.note.as_ref().map(|note| format!(": {note}")));
    text
}

pub fn print_one(request: &Request, as_json: bool) -> std::io::Result<()> {
    if as_json {
        return print_json(request);
    }
    let mut line = Table::default();
    line.row(
        [
            request.id.to_string(),
            request.rule.to_string(),
            standing(request),
        ]
        .map(Cell::plain),
    );
    line.print()
}
