//! `ams discard`.

use super::messages::say;
use super::options::Chosen;
use crate::attempt::{self, Latest};
use crate::enforcer::client::Link;
use crate::types::record::Outcome;

pub fn run(chosen: &Chosen, link: &mut Link) -> anyhow::Result<()> {
    let (catalog, record) = chosen.find(Latest::OnlyHere)?;
    let id = &record.attempt_id;
    let (record, discarded) = attempt::discard(&catalog, id, link)?;
    discarded.kept.iter().for_each(say);
    let was = discarded
        .tip
        .map(|commit| format!("; its branch was at {commit}"));
    let what = match record.outcome {
        Some(Outcome::Merged) => "stays merged, and its leftovers are discarded",
        _ => "is discarded",
    };
    chosen.conclude(&record, &format!("{id} {what}{}", was.unwrap_or_default()))
}
