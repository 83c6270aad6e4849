//! The database's part in an attempt's life, and in cleaning up after one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::access::ForkAccess;
use super::gate::Gate;
use super::label::Label;
use super::lease::{Lease, Save};
use super::protect::Protection;
use super::schema::unknown;
use super::server::{Server, Snapshot};
pub use super::sweep::sweep;
use super::variables::variables;
use crate::enforcer::client::{Filter, PrivateListener};
use crate::rules::Rules;
use crate::types::id::AttemptId;
use crate::types::review::Review;
use crate::types::settings::{Database, Provider};
use crate::util::failpoint;

/// How long an attempt that makes no fork waits to learn the parent's address.
const LEARN_TIMEOUT: Duration = Duration::from_secs(15);

/// Closes the parent for an attempt that makes no fork. It does not fail, since `--no-db` is what
/// one uses without the parent's secret.
pub async fn protect(settings: &Database, rules: &mut Rules) {
    let (mut protection, configured) = Protection::configured(settings);
    let timeout = settings.ready_timeout.min(LEARN_TIMEOUT);
    if let Err(error) = configured.and(protection.learn(settings, None, timeout).await) {
        log::warn!(
            "database: the parent's address is unknown, so only the allow rules keep it closed: {error}"
        );
    }
    protection.apply(rules);
}

/// Closes the parent as far as the policy tells where it is. It sends nothing.
pub fn protect_offline(settings: &Database, rules: &mut Rules) {
    Protection::configured(settings).0.apply(rules);
}

pub struct Fork {
    protection: Protection,
    lease: Lease,
    /// The gate takes it over.
    access: Option<ForkAccess>,
    gate: Option<Gate>,
}

impl Fork {
    /// Returns once the fork answers. After an error nothing is left, or the saved lease says what is.
    pub async fn create(
        settings: &Database,
        kept: Option<Lease>,
        id: &AttemptId,
        state: &Path,
        save: Save<'_>,
    ) -> anyhow::Result<Self> {
        if let Some(mut kept) = kept {
            match kept.open(save).await {
                Ok(opened) => return Ok(Self::of(kept, opened)),
                // Behind a server that does not answer, it waits for the next try.
                Err(error) if !kept.is_lost().await => {
                    anyhow::bail!("cannot open {}, which stays: {error}", kept.describe())
                }
                Err(error) => {
                    let fork = kept.describe();
                    log::warn!("database: this is a fresh fork, since {fork} is gone: {error}");
                    kept.conclude(true, save).await?;
                }
            }
        }
        let mut lease = Lease::new(settings, Label::new(id, state)?);
        match lease.open(save).await {
            Ok(opened) => Ok(Self::of(lease, opened)),
            Err(error) => {
                let left = match lease.conclude(true, save).await {
                    Ok(_) => String::new(),
                    Err(why) => format!("\n{}", not_removed(&lease, &why)),
                };
                anyhow::bail!("cannot fork the database: {error}{left}");
            }
        }
    }

    fn of(lease: Lease, (access, protection): (ForkAccess, Protection)) -> Self {
        failpoint::reached("database-ready");
        for notice in &access.notices {
            log::info!("{notice}");
        }
        Self {
            protection,
            lease,
            access: Some(access),
            gate: None,
        }
    }

    /// Opens the gate, and closes the parent ahead of every rule. Returns the attempt's variables.
    pub async fn serve(
        &mut self,
        filter: Arc<dyn Filter>,
        rules: &mut Rules,
    ) -> anyhow::Result<Vec<(String, String)>> {
        self.protection.apply(rules);
        let access = self.access.take().context("the fork is served already")?;
        let listener = PrivateListener::open(filter).await?;
        let variables = variables(&self.lease, &access, listener.address())?;
        self.gate = Some(Gate::start(listener, &self.lease.label, access));
        Ok(variables)
    }

    /// Closes the gate, compares the schema, and discards the fork unless it is to be kept.
    pub async fn finish(mut self, save: Save<'_>) -> Review {
        if !self.gate.take().is_some_and(|gate| gate.is_used()) {
            self.lease.mark_untouched();
        }
        match self.lease.conclude(false, save).await {
            Err(why) => log::warn!("{}", not_removed(&self.lease, &why)),
            Ok(_) if self.lease.holds() => {
                let fork = self.lease.describe();
                log::warn!("{fork} stays until the attempt is merged or discarded");
            }
            Ok(_) => {}
        }
        self.lease.review()
    }

    /// For migrations, which prove nothing if they went elsewhere.
    pub async fn finish_rehearsal(self, save: Save<'_>) -> Review {
        let is_used = self.gate.as_ref().is_some_and(Gate::is_used);
        let review = self.finish(save).await;
        match is_used {
            true => review,
            false => unknown(
                "the command never connected to the fork; have it read DATABASE_URL, or see database.variables",
            ),
        }
    }

    /// Removes it without a comparison.
    pub async fn discard(mut self, save: Save<'_>) {
        drop(self.gate);
        if let Err(why) = self.lease.conclude(true, save).await {
            log::warn!("{}", not_removed(&self.lease, &why));
        }
    }
}

fn not_removed(lease: &Lease, why: &super::Error) -> String {
    let fork = lease.describe();
    format!("{fork} may be left, for `ams gc` to remove: {why}")
}

/// Does what `Fork::finish` did not get to, and says what it removed. A kept fork goes only once its
/// attempt `has_outcome`.
pub fn reclaim(
    mut lease: Lease,
    has_outcome: bool,
    save: Save<'_>,
) -> anyhow::Result<Option<String>> {
    let removed = lease.holds()
        && block_on(lease.conclude(has_outcome, save))
            .with_context(|| format!("cannot remove {}", lease.describe()))?;
    Ok(removed.then(|| lease.describe()))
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
    Ok(crate::util::runtime::block_on(work)??)
}
