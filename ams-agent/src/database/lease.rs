//! One fork from first to last. The lease is saved before each step that it cannot take back, so
//! that another process can finish what a killed one began.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;

use super::access::Hosting;
use super::deadline::Deadline;
use super::hyperdrive::Hyperdrive;
use super::neon::{Choice, Project};
use super::resource::{Collection, Presence};
use super::schema::{self, Catalogue};
use super::server::Server;
use super::snapshot::younger_than;
use super::{Error, ForkAccess, Label, Protection, privileges};
use crate::postgres::{self, Url};
use crate::types::review::{DataChange, Finding, Review, SchemaChange};
use crate::types::secret::Secret;
use crate::types::settings::{Cloudflare, Database, Mode, Postgres, Provider};
use crate::util::failpoint;

/// Comparing and discarding each get this long, or `ready_timeout` if that is longer.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(30);

const POLICIES_NAME_ROLES: &str = "database: row security names roles that no client of this fork is, so rows may differ from the parent's: `provider: local` keeps the roles";

/// Stores a lease durably, in place of the last.
pub type Save<'a> = &'a dyn Fn(Lease) -> anyhow::Result<()>;

/// Holds no secret: the settings only name theirs.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub(super) settings: Database,
    pub label: Label,
    /// The server's address under `postgres`, and the branch's id under `neon`. Other forks are files
    /// of the checkpoint, and their lease only carries the review.
    fork: Presence,
    choice: Option<Choice>,
    pub(super) config: Presence,
    /// Present while a comparison is due.
    before: Option<Catalogue>,
    changes: Vec<SchemaChange>,
    #[serde(default)]
    findings: Vec<Finding>,
    #[serde(default)]
    data_changes: Vec<DataChange>,
    keep: bool,
}

impl Lease {
    pub fn new(settings: &Database, label: Label) -> Self {
        Self {
            settings: settings.clone(),
            label,
            fork: Presence::Absent,
            choice: None,
            config: Presence::Absent,
            before: None,
            changes: Vec::new(),
            findings: Vec::new(),
            data_changes: Vec::new(),
            keep: false,
        }
    }

    pub fn review(&self) -> Review {
        Review {
            changes: self.changes.clone(),
            findings: self.findings.clone(),
            data_changes: self.data_changes.clone(),
        }
    }

    pub(super) fn set_review(&mut self, review: Review) {
        Review {
            changes: self.changes,
            findings: self.findings,
            data_changes: self.data_changes,
        } = review;
    }

    /// How long a fork under `postgres` outlives its last opening, if nobody removes it.
    fn life(&self, settings: &Postgres) -> Duration {
        let days = if self.settings.keep_until_merge {
            30
        } else {
            7
        };
        settings
            .expires_after
            .unwrap_or(Duration::from_hours(24 * days))
    }

    /// Whether anything may be left on a server.
    pub fn holds(&self) -> bool {
        self.fork != Presence::Absent || self.config != Presence::Absent
    }

    /// Whether removing it takes a provider's API.
    pub fn needs_api(&self) -> bool {
        self.holds()
            && (matches!(self.settings.provider, Provider::Neon(_))
                || account(&self.settings).is_some())
    }

    pub fn use_proxy(&mut self, proxy: Option<Secret>) {
        self.settings.proxy = proxy;
    }

    /// The kept fork, for an attempt that continues this one under `settings`. Nobody has written to a
    /// read-only one, so a fresh fork is as good.
    pub fn for_next(&self, settings: &Database) -> Option<Self> {
        let fits = (&self.settings.provider, &self.settings.hyperdrive)
            == (&settings.provider, &settings.hyperdrive)
            && self.settings.masking == settings.masking
            && [self.settings.mode, settings.mode] == [Mode::Fork; 2];
        let is_kept = self.keep && self.before.is_none() && matches!(self.fork, Presence::Id(_));
        (fits && is_kept).then(|| {
            let mut next = self.clone();
            next.settings = settings.clone();
            next.set_review(Review::default());
            next
        })
    }

    /// Another attempt has taken the fork over.
    pub fn disown(&mut self) {
        (self.fork, self.config) = (Presence::Absent, Presence::Absent);
    }

    /// Whether its server answers, and no longer has it.
    pub async fn is_lost(&self) -> bool {
        let connect =
            async { Ok(postgres::connect(&self.login(self.settings.ready_timeout).await?).await?) };
        match Deadline::new(self.settings.ready_timeout)
            .bound("looking for it", connect)
            .await
        {
            Err(Error::Postgres(error)) => {
                matches!(
                    error.code(),
                    Some(&SqlState::UNDEFINED_DATABASE | &SqlState::UNDEFINED_OBJECT)
                )
            }
            Err(error) => error.status() == Some(404),
            Ok(_) => false,
        }
    }

    /// Makes the fork or opens the kept one, and fails unless it also learns how to close the parent. After a failure,
    /// call `conclude`.
    pub async fn open(&mut self, save: Save<'_>) -> Result<(ForkAccess, Protection), Error> {
        let mut access = match self.holds() {
            true => self.reopen().await?,
            false => self.fork(save).await?,
        };
        let (before, protection) = self.prepare(&mut access).await?;
        if let Some(account) = account(&self.settings) {
            let hyperdrive = Hyperdrive::new(
                account,
                self.settings.ready_timeout,
                self.settings.proxy.as_ref(),
            )?;
            // A kept fork's has its old password.
            if self.config != Presence::Absent {
                hyperdrive.discard(&self.label, &self.config).await?;
            }
            self.config = Presence::Unknown;
            self.save(save)?;
            (hyperdrive.create_config(&self.label, &access.login, &mut self.config)).await?;
            failpoint::reached("database-hyperdrive");
        }
        (self.before, self.keep) = (before, self.settings.keep_until_merge);
        self.await_review(save)?;
        Ok((access, protection))
    }

    /// Until the comparison is made, the merge gate must assume the worst.
    pub(super) fn await_review(&mut self, save: Save<'_>) -> Result<(), Error> {
        if self.settings.mode == Mode::Fork {
            self.set_review(schema::unknown("the attempt was interrupted"));
        }
        self.save(save)
    }

    /// Reads the schema of a PostgreSQL fork, or else makes it read-only. Meanwhile it learns where the parent is.
    pub(super) async fn prepare(
        &self,
        access: &mut ForkAccess,
    ) -> Result<(Option<Catalogue>, Protection), Error> {
        let (mut protection, complete) = Protection::configured(&self.settings);
        complete?;
        if matches!(self.settings.provider, Provider::Postgres(_)) {
            // Behind a pooler this is not the policy's URL.
            protection.add_server(&access.admin);
        }
        let timeout = self.settings.ready_timeout;
        let prepare = async {
            if self.settings.mode == Mode::Fork {
                return Ok(Some(Catalogue::read(&access.login).await?));
            }
            let inside = access.admin.with_database(&access.login.database);
            let (client, reader) = (postgres::connect(&inside).await?, self.label.reader());
            access.login.password = Some(privileges::create_reader(&client, &reader).await?);
            access.login.user = reader;
            if let Hosting::Own { is_read_only, .. } = &mut access.hosting {
                *is_read_only = true;
            }
            // This finds a server that does not let the new role in.
            postgres::connect(&access.login).await?;
            Ok(None)
        };
        let deadline = Deadline::new(timeout);
        let (before, ()) = tokio::try_join!(
            deadline.bound("reading its schema", prepare),
            protection.learn(&self.settings, self.choice.as_ref(), timeout),
        )?;
        if access.hosting == Hosting::BesideParent
            && before.as_ref().is_some_and(Catalogue::has_policy_for_roles)
        {
            access.notices.push(POLICIES_NAME_ROLES.to_owned());
        }
        Ok((before, protection))
    }

    async fn fork(&mut self, save: Save<'_>) -> Result<ForkAccess, Error> {
        let timeout = self.settings.ready_timeout;
        match self.settings.provider.clone() {
            Provider::Postgres(settings) => {
                let server = Server::open(&settings, timeout).await?;
                self.fork = Presence::Id(server.parent.server());
                self.save(save)?;
                let masking = &self.settings.masking;
                let snapshot = server
                    .snapshot_since(younger_than(settings.snapshot_max_age), masking)
                    .await?;
                let fork = server.fork(&self.label, snapshot, masking, self.life(&settings));
                let deadline = Deadline::new(timeout);
                deadline.bound("cloning the snapshot", fork).await
            }
            Provider::Neon(settings) => {
                let project = Project::new(&settings, timeout, self.settings.proxy.as_ref())?;
                self.fork = Presence::Unknown;
                self.save(save)?;
                let fork = project.fork(&self.label, &self.settings, &mut self.fork);
                let (access, choice) = fork.await?;
                self.choice = Some(choice);
                Ok(access)
            }
            Provider::Local(_) | Provider::Sqlite(_) => Err(Error::Unlocated),
        }
    }

    async fn reopen(&self) -> Result<ForkAccess, Error> {
        let timeout = self.settings.ready_timeout;
        let mut access = match (&self.settings.provider, &self.choice) {
            (Provider::Neon(settings), Some(choice)) => {
                let login = self.login(timeout).await?;
                Project::new(settings, timeout, self.settings.proxy.as_ref())?
                    .first_answer(&login)
                    .await?;
                choice.access(login)
            }
            (Provider::Postgres(settings), _) => {
                let server = self.server(settings, timeout).await?;
                server.access(server.reopen(&self.label, self.life(settings)).await?)
            }
            _ => return Err(Error::Unlocated),
        };
        access
            .notices
            .push(format!("database: going on with {}", self.describe()));
        Ok(access)
    }

    /// Spares the comparison, for an attempt that never connected.
    pub fn mark_untouched(&mut self) {
        // Hyperdrive goes around the gate.
        if self.config == Presence::Absent {
            self.before = None;
            self.set_review(Review::default());
        }
    }

    /// Compares the schema if that is due, then removes the fork unless it is to be kept until its
    /// attempt is `decided`: merged or discarded.
    /// Says whether it removed anything.
    pub async fn conclude(&mut self, decided: bool, save: Save<'_>) -> Result<bool, Error> {
        let timeout = self.clean_up_timeout();
        if let Some(before) = self.before.as_ref().filter(|_| !decided) {
            let compare = async { before.review(&self.login(timeout).await?).await };
            let review = match Deadline::new(timeout).bound("comparing", compare).await {
                Ok(review) => review,
                // Whoever has the secret can still compare.
                Err(error @ (Error::Secret(_) | Error::Moved(..))) => return Err(error),
                Err(error) => schema::failed(error),
            };
            self.set_review(review);
        }
        self.before = None;
        self.save(save)?;
        failpoint::reached("database-compared");
        if self.keep && !decided {
            return Ok(false);
        }
        let deadline = Deadline::new(timeout);
        let discarded = deadline.bound("removing it", self.discard(timeout)).await;
        self.save(save)?;
        discarded
    }

    pub(super) fn clean_up_timeout(&self) -> Duration {
        self.settings.ready_timeout.max(CLEAN_UP_TIMEOUT)
    }

    async fn login(&self, timeout: Duration) -> Result<Url, Error> {
        match (&self.settings.provider, &self.fork, &self.choice) {
            (Provider::Postgres(settings), ..) => {
                let server = self.server(settings, timeout).await?;
                server.reopen(&self.label, self.life(settings)).await
            }
            (Provider::Neon(settings), Presence::Id(branch), Some(choice)) => {
                Project::new(settings, timeout, self.settings.proxy.as_ref())?
                    .login(branch, choice)
                    .await
            }
            _ => Err(Error::Unlocated),
        }
    }

    /// Tries both parts, so that one service that is down does not keep the other's slot taken.
    async fn discard(&mut self, timeout: Duration) -> Result<bool, Error> {
        let had_config = self.config != Presence::Absent;
        let config = async {
            if had_config && let Some(account) = account(&self.settings) {
                let hyperdrive = Hyperdrive::new(account, timeout, self.settings.proxy.as_ref())?;
                hyperdrive.discard(&self.label, &self.config).await?;
            }
            Ok(())
        };
        let fork = async {
            match &self.settings.provider {
                _ if self.fork == Presence::Absent => Ok(false),
                Provider::Local(_) | Provider::Sqlite(_) => Ok(false),
                Provider::Postgres(settings) => {
                    let server = self.server(settings, timeout).await?;
                    server.discard(&self.label).await
                }
                Provider::Neon(settings) => {
                    let project = Project::new(settings, timeout, self.settings.proxy.as_ref())?;
                    project.discard(&self.label, &self.fork).await?;
                    Ok(true)
                }
            }
        };
        let (config, fork) = tokio::join!(config, fork);
        failpoint::reached("database-discarded");
        if config.is_ok() {
            self.config = Presence::Absent;
        }
        if fork.is_ok() {
            self.fork = Presence::Absent;
        }
        config.and(fork).map(|had_fork| had_fork || had_config)
    }

    /// On another server the fork would seem to be gone, and be forgotten.
    async fn server(&self, settings: &Postgres, timeout: Duration) -> Result<Server, Error> {
        let server = Server::open(settings, timeout).await?;
        match (&self.fork, server.parent.server()) {
            (Presence::Id(then), now)
                if *then != now && !server.forks().await?.contains(&self.label) =>
            {
                Err(Error::Moved(then.clone(), now))
            }
            _ => Ok(server),
        }
    }

    /// Where to find the fork, in words.
    pub fn describe(&self) -> String {
        match self.settings.provider {
            Provider::Postgres(_) => format!("the database fork {}", self.label.name()),
            Provider::Neon(_) => format!("the Neon branch {}", self.label),
            Provider::Local(_) | Provider::Sqlite(_) => "the database fork".to_owned(),
        }
    }

    pub(super) fn save(&self, save: Save<'_>) -> Result<(), Error> {
        save(self.clone()).map_err(Error::Manifest)
    }
}

pub(super) fn account(settings: &Database) -> Option<&Cloudflare> {
    settings.hyperdrive.as_ref()?.account.as_ref()
}
