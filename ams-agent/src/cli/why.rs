//! `ams why`.

use anyhow::Context;

use super::table::{print, print_json};
use crate::approvals::{Endpoint, explanation, how_to_ask};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let endpoint = Endpoint::of_this_attempt().context(
            "this is for use inside an attempt: outside, `ams show` lists what one was refused",
        )?;
        let refusals = endpoint.refusals()?;
        if self.json {
            return Ok(print_json(&refusals)?);
        }
        let mut text = String::new();
        for event in &refusals {
            text += &format!("{}\n", explanation(event));
            text.extend(
                event
                    .remedy
                    .as_deref()
                    .map(|rule| format!("{}\n", how_to_ask(rule))),
            );
        }
        if refusals.is_empty() {
            text += "No connection of this attempt has been refused. A file outside the workspace may be hidden: only the operator can show it.\n";
        }
        Ok(print(text)?)
    }
}
