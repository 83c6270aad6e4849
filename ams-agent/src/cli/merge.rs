//! `ams merge`.

use super::messages::say;
use super::options::Chosen;
use crate::attempt::{self, Latest, MergeOptions};
use crate::enforcer::client::Link;
use crate::types::record::Outcome;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chosen: Chosen,
    /// Accept the attempt's changes to the database schema
    #[arg(long)]
    approve_schema: bool,
}

/// False if it was not merged.
pub fn run(
    Args {
        chosen,
        approve_schema,
    }: Args,
    link: &mut Link,
) -> anyhow::Result<bool> {
    let (catalog, record) = chosen.find(Latest::OnlyHere)?;
    let policy = chosen.common.policy.as_deref();
    let options = MergeOptions {
        policy,
        approve_schema,
    };
    let merged = attempt::merge(&catalog, &record.attempt_id, options, link)?;
    chosen.conclude(&merged.record, &merged.message)?;
    if merged.record.outcome.is_some() {
        attempt::still_open(&catalog, &merged.record)?
            .iter()
            .for_each(say);
    }
    Ok(merged.record.outcome == Some(Outcome::Merged))
}
