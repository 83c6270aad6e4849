//! The database's part in an attempt's life, and in cleaning up after one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use super::gate::Gate;
use super::label::Label;
use super::lease::{Lease, Save};
use super::protect::Protection;
use super::server::Server;
pub use crate::database::server::Snapshot;
use crate::enforcer::client::{Filter, PrivateListener};
use crate::rules::Rules;
use crate::types::id::AttemptId;
use crate::types::record::SchemaChange;
use crate::types::settings::{Database, Provider};
use crate::util::failpoint;

/// How long an attempt that makes no fork waits to learn the parent's address.
const LEARN_TIMEOUT: Duration = Duration::from_secs(15);

/// Closes the parent for an attempt that makes no fork, and returns lines to say. It does not
/// fail, since `--no-db` is what one uses without the parent's secret.
pub async fn protect(settings: &Database, rules: &mut Rules) -> Vec<String> {
    let (mut protection, configured) = Protection::configured(settings);
    let timeout = settings.ready_timeout.min(LEARN_TIMEOUT);
    let failed = configured
        .and(protection.learn(settings, None, timeout).await)
        .err();
    protection.apply(rules);
    let notice = |error| {
        format!(
            "database: the parent's address is unknown, so only the allow rules keep it closed: {error}"
        )
    };
    failed.map(notice).into_iter().collect()
}

/// Closes the parent as far as the policy tells where it is. It sends nothing.
pub fn protect_offline(settings: &Database, rules: &mut Rules) {
    Protection::configured(settings).0.apply(rules);
}

pub struct Fork {
    protection: Protection,
    lease: Lease,
    gate: Gate,
    variables: Vec<(String, String)>,
    notices: Vec<String>,
}

pub struct Finished {
    pub changes: Vec<SchemaChange>,
    pub notices: Vec<String>,
}

impl Fork {
    /// Returns once the fork answers. After an error nothing is left, or `note` says what is.
    pub async fn create(
        settings: &Database,
        id: &AttemptId,
        state: &Path,
        note: Save<'_>,
        filter: Arc<dyn Filter>,
    ) -> anyhow::Result<Self> {
        let listener = PrivateListener::open(filter).await?;
        let mut lease = Lease::new(settings, Label::new(id, state)?);
        let (mut access, protection) = match lease.open(note).await {
            Ok(opened) => opened,
            Err(error) => {
                let left = match lease.conclude(true, note).await {
                    Ok(_) => String::new(),
                    Err(why) => format!("\n{}", not_removed(&lease, &why)),
                };
                anyhow::bail!("cannot fork the database: {error}{left}");
            }
        };
        failpoint::reached("database-ready");
        Ok(Self {
            variables: super::variables(settings, &lease, &access, listener.address())?,
            notices: std::mem::take(&mut access.notices),
            gate: Gate::start(listener, &lease.label, access),
            lease,
            protection,
        })
    }

    /// Closes the parent ahead of every rule.
    pub fn protect(&self, rules: &mut Rules) {
        self.protection.apply(rules);
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    /// Closes the gate, compares the schema, and discards the fork unless it is to be kept.
    pub async fn finish(mut self, note: Save<'_>) -> Finished {
        if !self.gate.close() {
            self.lease.mark_untouched();
        }
        let notice = match self.lease.conclude(false, note).await {
            Err(why) => Some(not_removed(&self.lease, &why)),
            Ok(_) => self.lease.holds().then(|| {
                let fork = self.lease.describe();
                format!("{fork} stays until the attempt is merged or discarded")
            }),
        };
        Finished {
            changes: self.lease.changes,
            notices: notice.into_iter().collect(),
        }
    }
}

fn not_removed(lease: &Lease, why: &super::Error) -> String {
    format!(
        "{} may be left, for `ams gc` to remove: {why}",
        lease.describe()
    )
}

pub struct Reclaimed {
    pub changes: Vec<SchemaChange>,
    /// What this call removed, in words.
    pub removed: Option<String>,
}

/// Does what `Fork::finish` did not get to. A kept fork goes only once its attempt is `settled`,
/// that is merged or discarded.
pub fn reclaim(note: Value, settled: bool, save: Save<'_>) -> anyhow::Result<Reclaimed> {
    let mut lease = Lease::deserialize(note).context("the note of the database fork is damaged")?;
    let removed = lease.holds()
        && block_on(lease.conclude(settled, save))
            .with_context(|| format!("cannot remove {}", lease.describe()))?;
    Ok(Reclaimed {
        removed: removed.then(|| lease.describe()),
        changes: lease.changes,
    })
}

/// Whether the note's fork may still exist.
pub fn holds(note: &Value) -> bool {
    Lease::deserialize(note).is_ok_and(|lease| lease.holds())
}

/// The changes as far as they are known without asking the server. A comparison that is still due
/// counts as one destructive change.
pub fn known_changes(note: &Value) -> Vec<SchemaChange> {
    Lease::deserialize(note).map_or(Vec::new(), |lease| lease.changes)
}

/// Removes what this state directory's attempts made and no note accounts for, and says what.
pub fn sweep(
    settings: &Database,
    state: &Path,
    wanted: &dyn Fn(&AttemptId) -> bool,
) -> anyhow::Result<Vec<String>> {
    block_on(super::sweep(settings, state, wanted))
}

/// The parent's cached snapshot, if there is one.
pub fn snapshot(settings: &Database) -> anyhow::Result<Option<Snapshot>> {
    with_server(settings, async |server| server.snapshot().await)
}

pub fn refresh_snapshot(settings: &Database) -> anyhow::Result<Snapshot> {
    let now = jiff::Timestamp::now();
    with_server(settings, async |server| server.snapshot_since(now).await)
}

/// Returns the names of what it dropped.
pub fn drop_snapshots(settings: &Database) -> anyhow::Result<Vec<String>> {
    with_server(settings, async |server| server.drop_snapshots(true).await)
}

fn with_server<T>(
    settings: &Database,
    work: impl AsyncFnOnce(&Server) -> Result<T, super::Error>,
) -> anyhow::Result<T> {
    let Provider::Postgres(postgres) = &settings.provider else {
        anyhow::bail!(
            "only the provider postgres keeps a snapshot: a Neon branch is always current"
        );
    };
    block_on(async { work(&Server::open(postgres, settings.ready_timeout).await?).await })
}

fn block_on<T>(work: impl Future<Output = Result<T, super::Error>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let done = runtime.block_on(work);
    // Dropping it would wait for name lookups that have been given up on.
    runtime.shutdown_background();
    Ok(done?)
}
