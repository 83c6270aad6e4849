//! The policy in force for an attempt, from its file and from what this machine says.

use std::path::Path;

use super::checkout::Checkout;
use super::effective::{Effective, Sourced};
use super::file::Policy;
use super::machine::Machine;
use super::options::{Context, Options};
use super::origin;
use super::suggest::Suggestion;
use crate::store::layout::StateDir;
use crate::store::ledger::{Asker, Ledger};
use crate::types::event::Event;
use crate::types::id::AttemptId;

/// The policy for an attempt on the repository around `repo`, or else around the current directory.
pub fn load(options: &Options, repo: Option<&Path>, state: &StateDir) -> anyhow::Result<Effective> {
    load_for(
        options,
        &Checkout::around(repo.unwrap_or(Path::new(".")))?,
        state,
    )
}

/// It leaves out grants: `approvals` adds those to a running attempt, and [`add_grants`] to a query.
pub fn load_for(
    options: &Options,
    checkout: &Checkout,
    state: &StateDir,
) -> anyhow::Result<Effective> {
    let policy = Policy::load(options.policy.as_deref())?;
    let accepted = origin::accepted(checkout, state, &policy, options)?;
    let context = Context {
        paths: checkout.paths(),
        remote: accepted.remote,
    };
    let machine = Machine {
        options,
        checkout,
        state,
    };
    let mut effective = policy.effective(options, &context, &machine)?;
    effective.notices.extend(accepted.notice);
    Ok(effective)
}

/// Adds what the operator has granted to the repository and the tenant.
pub fn add_grants(effective: &mut Effective, state: &StateDir) -> anyhow::Result<()> {
    let ledger = Ledger::open(state, effective.ledger.url.as_ref())?;
    for grant in ledger.grants(&asker(effective, None))? {
        let by = grant.decided_by.unwrap_or_default();
        effective.add(Sourced::allow(
            grant.rule,
            format!("request {}, approved by {by}", grant.id),
        ));
    }
    Ok(())
}

/// The rules that would have let these events through. It sends nothing.
pub fn suggest(
    events: impl Iterator<Item = Event>,
    state: &StateDir,
) -> anyhow::Result<Suggestion> {
    let machine = Machine {
        options: &Options {
            offline: true,
            ..Options::default()
        },
        checkout: &Checkout::around(Path::new("."))?,
        state,
    };
    Ok(Suggestion::new(events, &machine))
}

pub fn asker(effective: &Effective, attempt: Option<&AttemptId>) -> Asker {
    Asker {
        attempt_id: attempt.cloned(),
        tenant: effective.tenant.clone(),
        repo: effective
            .place
            .as_ref()
            .map(|place| place.display().to_string()),
    }
}
