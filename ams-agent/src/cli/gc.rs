//! `ams gc`.

use std::time::Duration;

use super::messages::say;
use super::options::Common;
use super::table::{BAD, Cell, Table, print_json};
use crate::enforcer::client::Link;
use crate::util::progress::with_progress;
use crate::{attempt, policy};

#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
    /// How long to keep what is no longer needed
    #[arg(long, value_name = "AGE", default_value = attempt::KEEP_FOR, value_parser = humantime::parse_duration)]
    older_than: Duration,
    #[command(flatten)]
    common: Common,
}

/// False if a chore could not be done.
pub fn run(
    Args {
        dry_run,
        older_than,
        common,
    }: Args,
    link: &mut Link,
) -> anyhow::Result<bool> {
    let catalog = common.catalog()?;
    let options = policy::Options {
        policy: common.policy.clone(),
        offline: true,
        ..Default::default()
    };
    let policy = policy::load(&options, None, &catalog.state)?;
    let chores = with_progress("collecting", || {
        attempt::collect(&catalog, &policy, older_than, dry_run, link)
    })?;
    if common.json {
        print_json(&chores)?;
    } else if chores.is_empty() {
        say("nothing to do");
    } else {
        let mut table = Table::new(&["ATTEMPT", if dry_run { "WOULD" } else { "ACTION" }]);
        for chore in &chores {
            let action = match &chore.error {
                Some(error) => Cell::styled(format!("cannot {}: {error}", chore.action), BAD),
                None => Cell::plain(&chore.action),
            };
            table.row([Cell::optional(chore.attempt_id.as_ref()), action]);
        }
        table.print()?;
    }
    Ok(chores.iter().all(|chore| chore.error.is_none()))
}
