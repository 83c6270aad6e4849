//! The database's part in an attempt's life, and in cleaning up after one.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::access::ForkAccess;
use super::deadline::Deadline;
use super::gate::Gate;
use super::helper::Launcher;
use super::label::Label;
use super::lease::{Lease, Save};
use super::local::{LocalFork, Snapshots};
use super::protect::Protection;
use super::sqlite::SqliteFork;
pub use super::sweep::sweep;
use super::{Error, ForkContext, schema, variables};
use crate::enforcer::client::{Filter, PrivateListener};
use crate::gateway::OwnNames;
use crate::postgres::Url;
use crate::rules::Rules;
use crate::types::review::Review;
use crate::types::settings::{Database, Local, Mode, Provider};
use crate::util::failpoint;
use crate::util::runtime::block_on;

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
    local: Option<LocalFork>,
    /// The sandbox must give it its place.
    pub sqlite: Option<SqliteFork>,
    /// Whether it comes straight from the parent.
    is_fresh: bool,
    is_used: bool,
    /// What its clients ran into.
    hints: Vec<&'static str>,
}

impl Fork {
    /// Returns once the fork answers. After an error nothing is left, or the saved lease says what is.
    pub async fn create(
        settings: &Database,
        kept: Option<Lease>,
        context: &ForkContext<'_>,
        launcher: &dyn Launcher,
        save: Save<'_>,
    ) -> anyhow::Result<Self> {
        if let Some(mut kept) = kept {
            match kept.open(save).await {
                Ok(opened) => {
                    return Ok(Self {
                        is_fresh: false,
                        ..Self::of(kept, opened)
                    });
                }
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
        let mut lease = Lease::new(settings, Label::new(context.id, context.state)?);
        let made = match &settings.provider {
            Provider::Local(local) => {
                Self::start_local(lease.clone(), local, context, launcher, save).await
            }
            Provider::Sqlite(sqlite) => {
                async {
                    let sqlite = SqliteFork::copy(settings, sqlite, context).await?;
                    lease.await_review(save)?;
                    Ok(Self {
                        is_fresh: sqlite.is_fresh(),
                        sqlite: Some(sqlite),
                        ..Self::bare(lease.clone(), Protection::configured(settings).0)
                    })
                }
                .await
            }
            Provider::Postgres(_) | Provider::Neon(_) => lease
                .open(save)
                .await
                .map(|opened| Self::of(lease.clone(), opened)),
        };
        let Err(error) = made else { return Ok(made?) };
        let left = match lease.conclude(true, save).await {
            Ok(_) => String::new(),
            Err(why) => format!("\n{}", not_removed(&lease, &why)),
        };
        anyhow::bail!("cannot fork the database: {error}{left}")
    }

    /// Opens a fork that is kept on a server, and leaves its lease as it is. Do not finish or discard it.
    pub async fn visit(mut kept: Lease) -> Result<Self, Error> {
        kept.settings.hyperdrive = None;
        let opened = kept.open(&|_| Ok(())).await?;
        Ok(Self::of(kept, opened))
    }

    async fn start_local(
        mut lease: Lease,
        settings: &Local,
        context: &ForkContext<'_>,
        launcher: &dyn Launcher,
        save: Save<'_>,
    ) -> Result<Self, Error> {
        let snapshots = Snapshots::new(&lease.settings, settings, context.state, context.tenant)?;
        let mut local = LocalFork::start(&snapshots, &context.files, launcher).await?;
        let mut access = local.access(&Url::parse(&settings.parent.url.read()?)?);
        let (before, protection) = lease.prepare(&mut access).await?;
        local.before = before;
        lease.await_review(save)?;
        Ok(Self {
            is_fresh: local.is_fresh(),
            local: Some(local),
            ..Self::of(lease, (access, protection))
        })
    }

    fn of(lease: Lease, (access, protection): (ForkAccess, Protection)) -> Self {
        for notice in &access.notices {
            log::info!("{notice}");
        }
        Self {
            access: Some(access),
            ..Self::bare(lease, protection)
        }
    }

    fn bare(lease: Lease, protection: Protection) -> Self {
        failpoint::reached("database-ready");
        Self {
            protection,
            lease,
            access: None,
            gate: None,
            local: None,
            sqlite: None,
            is_fresh: true,
            is_used: false,
            hints: Vec::new(),
        }
    }

    /// Whether it is the first of its chain to show the parent's rows as they are.
    pub fn reveals_rows(&self) -> bool {
        self.is_fresh && self.lease.settings.masking.is_none()
    }

    /// Closes the parent ahead of every rule.
    pub fn protect(&self, rules: &mut Rules) {
        self.protection.apply(rules);
    }

    /// The command that opens it, inside the sandbox.
    pub fn client(&self) -> Vec<OsString> {
        match &self.sqlite {
            Some(sqlite) => vec!["sqlite3".into(), sqlite.path_inside().into()],
            None => vec!["psql".into()],
        }
    }

    pub fn needs_gate(&self) -> bool {
        self.access.is_some()
    }

    /// Opens the gate if it needs one, and returns the attempt's variables.
    pub async fn serve(
        &mut self,
        filter: Arc<dyn Filter>,
        names: Option<&OwnNames>,
    ) -> anyhow::Result<Vec<(String, String)>> {
        if let Some(sqlite) = &self.sqlite {
            return Ok(variables::of_file(
                &self.lease.settings,
                sqlite.path_inside(),
            ));
        }
        let (access, names) = self
            .access
            .take()
            .zip(names)
            .context("the fork is served already")?;
        let listener = PrivateListener::open(filter).await?;
        let variables = variables::of_gate(&self.lease, &access, listener.address())?;
        self.gate = Some(Gate::start(listener, names, &self.lease.label, access).await?);
        Ok(variables)
    }

    /// Closes the gate. A server of the attempt's own is compared and stopped, so its cgroup must still stand.
    pub async fn close(&mut self, launcher: &dyn Launcher, was_cut_off: bool) {
        if let Some(gate) = self.gate.take() {
            (self.is_used, self.hints) = (gate.is_used(), gate.hints());
        }
        let Some(mut local) = self.local.take() else {
            return;
        };
        let is_changed = self.is_used && self.lease.settings.mode == Mode::Fork;
        let mut review = Review::default();
        if is_changed {
            let compare = local.review(was_cut_off.then_some(launcher));
            review = Deadline::new(self.lease.clean_up_timeout())
                .bound("comparing", compare)
                .await
                .unwrap_or_else(schema::failed);
            if matches!(
                self.lease.settings.provider,
                Provider::Local(Local {
                    superuser: true,
                    ..
                })
            ) {
                review.changes.push(schema::of_database(
                    "its clients were superusers, so this review could have been forged".into(),
                    false,
                ));
            }
        }
        self.lease.set_review(review);
        if let Err(error) = local.stop(is_changed).await {
            log::warn!("database: the fork may not be whole for `ams continue`: {error}");
        }
    }

    /// Compares the schema, and discards the fork unless it is to be kept. No process of the attempt may be left.
    pub async fn finish(&mut self, launcher: &dyn Launcher, save: Save<'_>) -> Review {
        for hint in &self.hints {
            log::warn!("database: {hint}");
        }
        if let Some(sqlite) = self.sqlite.take() {
            let review = sqlite.finish(launcher, self.lease.clean_up_timeout()).await;
            self.is_used = true;
            self.lease.set_review(review.unwrap_or_else(schema::failed));
        } else if !self.is_used {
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
    pub async fn finish_rehearsal(mut self, launcher: &dyn Launcher, save: Save<'_>) -> Review {
        let review = self.finish(launcher, save).await;
        match self.is_used {
            true => review,
            false => schema::unknown(
                "the command never connected to the fork; have it read DATABASE_URL, or see database.variables",
            ),
        }
    }

    /// Removes it without a comparison.
    pub async fn discard(mut self, save: Save<'_>) {
        if let Err(why) = self.lease.conclude(true, save).await {
            log::warn!("{}", not_removed(&self.lease, &why));
        }
    }
}

fn not_removed(lease: &Lease, why: &Error) -> String {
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
        && block_on(lease.conclude(has_outcome, save))?
            .with_context(|| format!("cannot remove {}", lease.describe()))?;
    Ok(removed.then(|| lease.describe()))
}
