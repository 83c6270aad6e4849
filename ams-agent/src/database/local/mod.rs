//! The provider `local`: a PostgreSQL server for one attempt alone.

mod build;
mod installation;
mod parent;
mod postmaster;
mod snapshots;

use std::path::PathBuf;
use std::time::Duration;

pub use self::build::About;
pub use self::postmaster::ADMIN;
use self::postmaster::{Postmaster, server_user};
pub use self::snapshots::{Snapshots, directory as snapshots_in};
use super::access::Hosting;
use super::files::{ForkFiles, on_disk};
use super::helper::Launcher;
use super::schema::{self, Catalogue};
use super::snapshot::younger_than;
use super::sql::ident;
use super::{Error, ForkAccess};
use crate::postgres::{self, Url};
use crate::types::review::Review;
use crate::util::random::random_hex;
use crate::util::text::some_of;
use crate::workspace::remove_tree;

pub struct LocalFork {
    files: ForkFiles,
    /// The tree that it is a copy of.
    origin: PathBuf,
    about: About,
    server: Postmaster,
    timeout: Duration,
    /// `None` for a fork that cannot be written.
    pub before: Option<Catalogue>,
}

impl LocalFork {
    /// Goes on with the inherited fork if that fits, and else starts from the snapshot.
    pub async fn start(
        snapshots: &Snapshots<'_>,
        files: &ForkFiles,
        launcher: &dyn Launcher,
    ) -> Result<Self, Error> {
        let inherited = files.inherited();
        if let Some(about) = files.inherited_about(&snapshots.key)? {
            match Self::start_from(inherited.clone(), about, files, launcher, snapshots.timeout)
                .await
            {
                // Anything else may pass, and the checkpoint waits for the next try.
                Err(error @ Error::ServerEnded(_)) => log::warn!(
                    "database: this is a fresh fork, since the earlier one is damaged: {error}"
                ),
                started => return started,
            }
        }
        remove_tree(&inherited)?;
        let held = snapshots
            .since(
                younger_than(snapshots.settings.parent.snapshot_max_age),
                launcher,
            )
            .await?;
        Self::start_from(held.tree, held.about, files, launcher, snapshots.timeout).await
    }

    async fn start_from(
        origin: PathBuf,
        about: About,
        files: &ForkFiles,
        launcher: &dyn Launcher,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let (from, to) = (origin.clone(), files.clone());
        on_disk(move || to.copy(&from, server_user())).await?;
        let started = Postmaster::start(&files.own(), &about.installation, launcher, timeout).await;
        let server = started.inspect_err(|_| drop(files.drop_own()))?;
        server.hide_socket()?;
        Ok(Self {
            files: files.clone(),
            origin,
            about,
            server,
            timeout,
            before: None,
        })
    }

    pub fn is_fresh(&self) -> bool {
        self.origin != self.files.inherited()
    }

    /// `parent` is the policy's URL.
    pub fn access(&self, parent: &Url) -> ForkAccess {
        let About {
            snapshot,
            role,
            omitted,
            ..
        } = &self.about;
        let mut notices = vec![match self.is_fresh() {
            true => snapshot.notice(),
            false => format!(
                "database: going on with the earlier attempt's fork of {}",
                snapshot.parent
            ),
        }];
        if self.is_fresh() && !omitted.is_empty() {
            notices.push(format!(
                "database: the fork lacks {} (`ams db status` has the reasons)",
                some_of(omitted.iter().map(|omitted| &omitted.what))
            ));
        }
        if self.about.role_only_reads {
            notices.push(format!("database: {role} can only read, as on the parent; `database.role` names another role for DATABASE_URL"));
        }
        ForkAccess {
            login: Url {
                for_clients: parent.for_clients.clone(),
                ..self.server.url(role, &snapshot.parent)
            },
            owner: role.clone(),
            admin: self.server.admin(),
            parent: snapshot.parent.clone(),
            inherited: Vec::new(),
            hosting: Hosting::Own {
                alias: (parent.user.clone(), self.about.reader.clone()),
                is_read_only: false,
            },
            notices,
        }
    }

    /// Ends every session, and looks as a role that reads all and can change nothing: a query on a table
    /// can run the attempt's functions. `restart` is for a server that ams killed with the commands.
    pub async fn review(&mut self, restart: Option<&dyn Launcher>) -> Result<Review, Error> {
        let Some(before) = self.before.take() else {
            return Ok(Review::default());
        };
        // One that was just killed may not have ended yet.
        if postgres::connect(&self.server.admin()).await.is_err() {
            let launcher = restart.ok_or_else(|| {
                Error::ServerEnded("the attempt killed it, or it ran out of memory or disk".into())
            })?;
            self.server.shut_down(self.timeout).await;
            self.server = Postmaster::start(
                &self.files.own(),
                &self.about.installation,
                launcher,
                self.timeout,
            )
            .await?;
            self.server.hide_socket()?;
        }
        let admin = postgres::connect(&self.server.admin()).await?;
        schema::end_sessions(&admin, "backend_type = 'client backend'").await?;
        let (role, database) = (
            format!("ams_{}", random_hex::<6>()?),
            &self.about.snapshot.parent,
        );
        let connect = format!("CONNECT ON DATABASE {}", ident(database));
        admin.batch_execute(&format!("CREATE ROLE {role} LOGIN BYPASSRLS IN ROLE pg_read_all_data; GRANT {connect} TO {role}")).await?;
        let reviewed = before.review(&self.server.url(&role, database)).await?;
        admin
            .batch_execute(&format!("REVOKE {connect} FROM {role}; DROP ROLE {role}"))
            .await?;
        Ok(reviewed)
    }

    /// Stops the server. Its files become the checkpoint if it `is_kept`.
    pub async fn stop(self, is_kept: bool) -> Result<(), Error> {
        let Self {
            files,
            origin,
            server,
            timeout,
            ..
        } = self;
        if is_kept {
            server.shut_down(timeout).await;
        }
        drop(server);
        on_disk(move || {
            if is_kept {
                files.seal(&origin)
            } else {
                files.drop_own()
            }
        })
        .await
    }
}
