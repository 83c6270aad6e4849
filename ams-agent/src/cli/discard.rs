//! `ams discard`.

use super::messages::say;
use super::options::Chosen;
use crate::attempt::{self, Latest};
use crate::enforcer::client::Link;
use crate::types::record::Outcome;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Also delete work that could not be saved, of which there is no other copy
    #[arg(long)]
    force: bool,
}

/// False if it was not discarded.
pub fn run(Args { chosen, force }: Args, link: &mut Link) -> anyhow::Result<bool> {
    let (catalog, record) = chosen.find(Latest::OnlyHere)?;
    let id = &record.attempt_id;
    let (record, discarded) = attempt::discard(&catalog, id, force, link)?;
    let Some(discarded) = discarded else {
        catalog.remarks(id)?.all().for_each(say);
        let message = format!(
            "{id} is not discarded, since its workspace has the only copy of its work: `ams gc` \
             saves it, and `ams discard --force {id}` deletes it"
        );
        return chosen.conclude(&record, &message).map(|()| false);
    };
    discarded.kept.iter().for_each(say);
    let was = discarded
        .tip
        .map(|commit| format!("; its branch was at {commit}"));
    let what = match record.outcome {
        Some(Outcome::Merged) => "stays merged, and its leftovers are discarded",
        _ => "is discarded",
    };
    chosen.conclude(&record, &format!("{id} {what}{}", was.unwrap_or_default()))?;
    attempt::still_open(&catalog, &record)?.iter().for_each(say);
    Ok(true)
}
