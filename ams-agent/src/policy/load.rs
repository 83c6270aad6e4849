//! The policy in force for an attempt, from its file and from what this machine says.

use std::path::Path;

use super::checkout::Checkout;
use super::effective::Effective;
use super::file::Policy;
use super::flags::Flags;
use super::options::{Context, Options};
use super::origin;
use super::presets::Labels;
use super::registries::Machine;
use super::suggest::Suggestion;
use crate::rules::{BrokeredSecret, SecretValue};
use crate::store::layout::StateDir;
use crate::store::ledger::{Asker, Ledger};
use crate::types::event::Event;
use crate::types::id::AttemptId;
use crate::util::fs::resolved;

/// The policy for an attempt on the repository around `repo`, or else around the current directory.
pub fn load(options: &Options, repo: Option<&Path>, state: &StateDir) -> anyhow::Result<Effective> {
    let checkout = Checkout::around(repo.unwrap_or(Path::new(".")))?;
    load_for(options, &checkout, state)
}

/// It leaves out grants: `approvals` adds those to a running attempt, and [`add_grants`] to a query.
pub fn load_for(
    options: &Options,
    checkout: &Checkout,
    state: &StateDir,
) -> anyhow::Result<Effective> {
    let policy = Policy::named_by(options);
    let policy = policy.map_err(|error| {
        error.and(Flags::read(options, &Policy::presets(options.policy.as_deref())).err())
    })?;
    let (remote, notice) = origin::accepted(checkout, state, &policy, options)?;
    let context = Context {
        remote,
        ..checkout.context()
    };
    let machine = Machine {
        options,
        checkout,
        state,
    };
    let mut effective = policy.effective(options, &context, &machine)?;
    effective.notices.extend(notice);
    effective.withhold_parent_logins();
    let runs_command = |secret: &BrokeredSecret| matches!(secret.value, SecretValue::Command(_));
    if effective.secrets.iter().any(runs_command) {
        let writable = Vec::from_iter(effective.files.write.iter().map(|path| resolved(path)));
        let is_writable = |path: &Path| writable.iter().any(|top| resolved(path).starts_with(top));
        effective.outside = checkout.outside().without(is_writable);
    }
    Ok(effective)
}

/// Adds what the operator has granted to the repository and the tenant.
pub fn add_grants(effective: &mut Effective, state: &StateDir) -> anyhow::Result<()> {
    let ledger = Ledger::open(state, effective.ledger.url.as_ref())?;
    for grant in ledger.grants(&asker(effective, None))? {
        let by = grant.decided_by.unwrap_or_default();
        let source = format!("request {}, approved by {by}", grant.id);
        effective.allow([grant.rule], &source);
    }
    Ok(())
}

/// The rules that would have let these events through. It sends nothing.
pub fn suggest(
    events: impl Iterator<Item = Event>,
    state: &StateDir,
) -> anyhow::Result<Suggestion> {
    offline(state, |machine| Suggestion::new(events, machine))
}

/// What every preset would open here. It sends nothing.
pub fn labels(state: &StateDir) -> anyhow::Result<Labels> {
    offline(state, |machine| Labels::of_all(machine))
}

fn offline<T>(state: &StateDir, ask: impl FnOnce(&Machine) -> T) -> anyhow::Result<T> {
    Ok(ask(&Machine {
        options: &Options {
            offline: true,
            ..Options::default()
        },
        checkout: &Checkout::around(Path::new("."))?,
        state,
    }))
}

pub fn asker(effective: &Effective, attempt: Option<&AttemptId>) -> Asker {
    let place = effective.place.as_ref();
    Asker {
        attempt_id: attempt.cloned(),
        tenant: effective.tenant.clone(),
        repo: place.map(|place| place.display().to_string()),
    }
}
