//! `ams policy suggest`.

use anyhow::ensure;

use crate::attempt::{Catalog, Latest};
use crate::cli::messages::say;
use crate::cli::options::Chosen;
use crate::cli::table::{print, print_json};
use crate::policy::suggest;
use crate::types::record::Record;

#[derive(clap::Args)]
pub struct Suggest {
    #[command(flatten)]
    chosen: Chosen,
}

impl Suggest {
    pub fn run(self) -> anyhow::Result<()> {
        let (Catalog { state, .. }, Record { attempt_id: id, .. }) =
            self.chosen.find(Latest::Anywhere)?;
        let evidence = state.evidence(&id);
        ensure!(
            evidence.root().is_dir(),
            "this machine has no events of {id}: `ams list` shows the attempts"
        );
        let suggestion = suggest(evidence.all_events()?.into_iter(), &state)?;
        if self.chosen.common.json {
            return Ok(print_json(&suggestion)?);
        }
        for (host, reason) in &suggestion.left_out {
            say(format_args!("left out {host}: {reason}"));
        }
        if suggestion.presets.is_empty() && suggestion.allow.is_empty() {
            say(format_args!("{id} needs no further rule"));
            return Ok(());
        }
        let heading =
            format!("# What {id} tried to reach. The attempt chose these, so read each one.\n");
        Ok(print(heading + &suggestion.to_yaml()?)?)
    }
}
