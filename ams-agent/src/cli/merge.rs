//! `ams merge`.

use clap::builder::NonEmptyStringValueParser;

use super::messages::say;
use super::options::Chosen;
use crate::attempt::{self, LandingOptions, Latest};
use crate::enforcer::client::Link;
use crate::types::record::Outcome;

// `ams push` has these too.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub chosen: Chosen,
    /// Accept the attempt's changes to the database schema
    #[arg(long)]
    approve_schema: bool,
    /// Make one commit of all its work, signed if your git signs
    #[arg(long)]
    squash: bool,
    /// The commit's message [default: the attempt's title]
    #[arg(long, short, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    message: Option<String>,
}

impl Args {
    pub fn options(&self) -> LandingOptions<'_> {
        LandingOptions {
            policy: self.chosen.common.policy.as_deref(),
            approve_schema: self.approve_schema,
            squash: self.squash,
            message: self.message.as_deref(),
        }
    }
}

/// False if it was not merged.
pub fn run(args: Args, link: &mut Link) -> anyhow::Result<bool> {
    let (catalog, record) = args.chosen.find(Latest::OnlyHere)?;
    let merged = attempt::merge(&catalog, &record.attempt_id, args.options(), link)?;
    args.chosen.conclude(&merged.record, &merged.message)?;
    if merged.record.outcome.is_some() {
        attempt::still_open(&catalog, &merged.record)?
            .iter()
            .for_each(say);
    }
    Ok(merged.record.outcome == Some(Outcome::Merged))
}
