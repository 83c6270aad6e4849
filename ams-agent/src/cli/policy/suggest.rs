//! `ams policy suggest`.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Context;

use super::repository_root;
use crate::attempt::review::{Checkout, Machine, Options};
use crate::cli::table::{print, print_json};
use crate::model::id::AttemptId;
use crate::model::state::StateDir;
use crate::model::text::say;
use crate::policy::Suggestion;

#[derive(clap::Args)]
pub struct Suggest {
    /// The attempt
    id: AttemptId,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Suggest {
    pub fn run(self) -> anyhow::Result<()> {
        let state = StateDir::from_env()?;
        let file = File::open(state.evidence(&self.id).events()).with_context(|| {
            format!(
                "this machine has no events of {}; `ams list` shows the attempts",
                self.id
            )
        })?;
        // A running or killed attempt may have written half of its last line.
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let events = lines.filter_map(|line| serde_json::from_str(&line).ok());
        let machine = Machine {
            options: &Options {
                offline: true,
                ..Options::default()
            },
            checkout: &Checkout::open(repository_root(None)?.as_deref())?,
            state: &state,
        };
        let suggestion = Suggestion::new(events, &machine)?;
        if self.json {
            return Ok(print_json(&suggestion)?);
        }
        for (host, reason) in &suggestion.left_out {
            say(format_args!("left out {host}: {reason}"));
        }
        if suggestion.presets.is_empty() && suggestion.allow.is_empty() {
            say(format_args!("{} needs no further rule", self.id));
            return Ok(());
        }
        let heading = format!(
            "# What {} tried to reach. The attempt chose these, so read each one.\n",
            self.id
        );
        Ok(print(heading + &suggestion.to_yaml()?)?)
    }
}
