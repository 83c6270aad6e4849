//! What `ams db` does with the snapshot that forks are made from.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::helper::Launcher;
use super::local::{About, Snapshots};
use super::server::Server;
use super::{Omitted, Snapshot};
use crate::types::settings::{Database, Masking, Provider};

pub struct Cache<'a>(Place<'a>);

enum Place<'a> {
    Server(Box<Server>, &'a Masking),
    Disk(Snapshots<'a>),
}

pub struct Cached {
    pub snapshot: Snapshot,
    pub omitted: Vec<Omitted>,
}

impl<'a> Cache<'a> {
    pub async fn open(database: &'a Database, state: &Path, tenant: Option<&str>) -> Result<Self> {
        Ok(Self(match &database.provider {
            Provider::Postgres(settings) => Place::Server(
                Server::open(settings, database.ready_timeout).await?.into(),
                &database.masking,
            ),
            Provider::Local(settings) => {
                Place::Disk(Snapshots::new(database, settings, state, tenant)?)
            }
            Provider::Neon(_) | Provider::Sqlite(_) => {
                bail!(
                    "only the providers local and postgres keep a snapshot: a Neon branch or a SQLite copy is always current"
                )
            }
        }))
    }

    pub async fn latest(&self) -> Result<Option<Cached>> {
        Ok(match &self.0 {
            Place::Server(server, masking) => server
                .snapshot(masking)
                .await?
                .map(|found| found.snapshot.into()),
            Place::Disk(snapshots) => snapshots.latest()?.map(|held| held.about.into()),
        })
    }

    pub async fn refresh(&self, launcher: &dyn Launcher) -> Result<Cached> {
        Ok(match &self.0 {
            Place::Server(server, masking) => server
                .snapshot_since(Timestamp::now(), masking)
                .await?
                .snapshot
                .into(),
            Place::Disk(snapshots) => snapshots
                .since(Timestamp::now(), launcher)
                .await?
                .about
                .into(),
        })
    }

    /// Returns the names of what it dropped.
    pub async fn clear(&self) -> Result<Vec<String>> {
        Ok(match &self.0 {
            Place::Server(server, _) => server.clear_snapshots().await?,
            Place::Disk(snapshots) => snapshots.clear().await?,
        })
    }
}

impl From<Snapshot> for Cached {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            omitted: Vec::new(),
        }
    }
}

impl From<About> for Cached {
    fn from(
        About {
            snapshot, omitted, ..
        }: About,
    ) -> Self {
        Self { snapshot, omitted }
    }
}
