//! The cached copy of the parent. It accepts no connections, so it can always be cloned.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Server;
use crate::database::deadline::Deadline;
use crate::database::snapshot::{SNAPSHOT_TIMEOUT, Snapshot, key, younger_than};
use crate::database::sql::{self, ident, literal};
use crate::database::{Error, privileges};
use crate::postgres;
use crate::types::settings::Masking;
use crate::util::failpoint;
use crate::util::random::random_hex;

/// How long sessions that are closing get to leave the parent.
const IDLE_WAIT: Duration = Duration::from_secs(1);
/// How long a snapshot with other masks is left to the policy that may still use it.
const OTHER_MASKS_STAY: Duration = Duration::from_hours(7 * 24);

/// Its JSON is the database's comment, which is written last and so marks it complete.
#[derive(Deserialize, Serialize)]
pub struct Template {
    #[serde(flatten)]
    pub snapshot: Snapshot,
    /// Tells a parent that was dropped and made again from the one that was copied.
    parent_id: String,
    /// The parent's, for a fork's role: see `defaults.sql`.
    #[serde(default)]
    pub(super) default_privileges: Vec<String>,
    #[serde(default)]
    masks: Option<String>,
}

fn key_of(masking: &Masking) -> Option<String> {
    (!masking.is_none()).then(|| key(serde_json::json!(masking)))
}

impl Server {
    /// The newest one for each set of masks.
    async fn templates(&self) -> Result<Vec<Template>, Error> {
        let query = "
            SELECT coalesce(shobj_description(oid, 'pg_database'), '') FROM pg_database
            WHERE starts_with(datname, $1) AND pg_get_userbyid(datdba) = current_user";
        let family = self.family();
        let family = [family.as_str()];
        let (comments, parent_id) =
            tokio::try_join!(sql::texts(&self.client, query, &family), self.parent_id())?;
        let mut all: Vec<Template> = comments
            .iter()
            .flat_map(|text| serde_json::from_str(text))
            .collect();
        all.sort_by_key(|template| Reverse(template.snapshot.taken_at));
        let mut seen = HashSet::new();
        all.retain(|template| {
            template.parent_id == parent_id && seen.insert(template.masks.clone())
        });
        Ok(all)
    }

    /// The snapshot that the next fork would use, if it is young enough.
    pub async fn snapshot(&self, masking: &Masking) -> Result<Option<Template>, Error> {
        Ok(self
            .templates()
            .await?
            .into_iter()
            .find(|template| template.masks == key_of(masking)))
    }

    /// The snapshot, taken now unless there is one from after `since`.
    pub async fn snapshot_since(
        &self,
        since: Timestamp,
        masking: &Masking,
    ) -> Result<Template, Error> {
        let fresh = async || {
            Ok::<_, Error>(
                self.snapshot(masking)
                    .await?
                    .filter(|found| found.snapshot.taken_at >= since),
            )
        };
        let looking = Deadline::new(self.timeout);
        if let Some(snapshot) = looking.bound("looking for a snapshot", fresh()).await? {
            return Ok(snapshot);
        }
        let take = async {
            self.lock(&self.family()).await?;
            let taken = match fresh().await? {
                Some(snapshot) => Ok(snapshot),
                None => self.take_snapshot(masking).await,
            };
            // This drops what was replaced, or what failed. `ams gc` tries again.
            let _ = self.prune(masking).await;
            self.unlock(&self.family()).await?;
            taken
        };
        let deadline = Deadline::new(SNAPSHOT_TIMEOUT.max(self.timeout));
        deadline.bound("taking a snapshot", take).await
    }

    /// Drops replaced and half-made snapshots, and returns their names.
    pub async fn prune_snapshots(&self, in_use: &Masking) -> Result<Vec<String>, Error> {
        let mut deadline = Deadline::new(IDLE_WAIT);
        while !self.try_lock(&self.family()).await? {
            if deadline.pause(Duration::ZERO, "").await.is_err() {
                // Whoever is taking a snapshot prunes when it is done.
                return Ok(Vec::new());
            }
        }
        let dropped = self.prune(in_use).await;
        self.unlock(&self.family()).await?;
        dropped
    }

    /// Drops them all, also one that is just being taken, and returns their names.
    pub async fn clear_snapshots(&self) -> Result<Vec<String>, Error> {
        self.lock(&self.family()).await?;
        let dropped = self.drop_snapshots_but(&[]).await;
        self.unlock(&self.family()).await?;
        dropped
    }

    async fn prune(&self, in_use: &Masking) -> Result<Vec<String>, Error> {
        let mut kept = self.templates().await?;
        kept.retain(|one| {
            one.masks == key_of(in_use) || one.snapshot.taken_at >= younger_than(OTHER_MASKS_STAY)
        });
        self.drop_snapshots_but(&kept).await
    }

    async fn drop_snapshots_but(&self, kept: &[Template]) -> Result<Vec<String>, Error> {
        let query = "
            SELECT datname::text FROM pg_database
            WHERE datname ~ ('^' || $1 || '[0-9a-f]{8}$') AND pg_get_userbyid(datdba) = current_user";
        let mut names = sql::texts(&self.client, query, &[&self.family()]).await?;
        names.retain(|name| kept.iter().all(|one| one.snapshot.name != *name));
        for name in &names {
            self.drop_database(name).await?;
        }
        Ok(names)
    }

    /// What the names of this role's snapshots of this parent start with.
    fn family(&self) -> String {
        let digest = Sha256::digest([&*self.parent.user, &self.parent.database].join("\0"));
        format!("ams_snapshot_{}_", hex::encode(&digest[..6]))
    }

    async fn parent_id(&self) -> Result<String, Error> {
        self.about_parent("oid::text").await
    }

    pub(super) async fn about_parent(&self, expression: &str) -> Result<String, Error> {
        let query = format!("SELECT {expression} FROM pg_database d WHERE datname = $1");
        let mut found = sql::texts(&self.client, &query, &[&self.parent.database]).await?;
        (found.pop()).ok_or_else(|| Error::NoParent(self.parent.to_string()))
    }

    async fn take_snapshot(&self, masking: &Masking) -> Result<Template, Error> {
        let name = self.family() + &random_hex::<4>()?;
        let (taken_at, parent_id) = (Timestamp::now(), self.parent_id().await?);
        if let Err(dump) = self.copy_into(&name, masking).await {
            self.drop_database(&name).await?;
            // A clone would have the real rows.
            if !masking.is_none() {
                return Err(dump);
            }
            if let Some(clone) = self.obstacle_to_cloning().await? {
                let dump = Box::new(dump);
                return Err(Error::Uncopyable { dump, clone });
            }
            let template = format!("TEMPLATE {}", ident(&self.parent.database));
            sql::create_database(&self.client, &name, &template).await?;
        }
        failpoint::reached("database-copied");

        let inside = postgres::connect(&self.url(&name)).await?;
        if let Some(link) = privileges::cut_links(&inside).await? {
            return Err(Error::Link(link));
        }
        // A restored database has no statistics, and every fork would plan badly without them.
        inside.batch_execute("ANALYZE").await?;
        let size = "SELECT pg_database_size(current_database())";
        let bytes: i64 = inside.query_typed_one(size, &[]).await?.try_get(0)?;
        let parent = postgres::connect(&self.url(&self.parent.database)).await?;
        let template = Template {
            default_privileges: sql::texts(&parent, include_str!("defaults.sql"), &[]).await?,
            snapshot: Snapshot {
                name,
                parent: self.parent.database.clone(),
                taken_at,
                bytes: bytes.unsigned_abs(),
            },
            parent_id,
            masks: key_of(masking),
        };
        let comment = serde_json::to_string(&template).map_err(std::io::Error::from)?;
        let (name, comment) = (ident(&template.snapshot.name), literal(&comment));
        self.run(&format!(
            "ALTER DATABASE {name} ALLOW_CONNECTIONS false; COMMENT ON DATABASE {name} IS {comment}"
        ))
        .await?;
        Ok(template)
    }

    /// Asked first, since a clone of a busy parent keeps new sessions waiting and then fails.
    async fn obstacle_to_cloning(&self) -> Result<Option<String>, Error> {
        let obstacle = "
            CASE WHEN NOT (pg_has_role(datdba, 'USAGE') OR datistemplate) THEN 'this role does not own it'
                 WHEN EXISTS (SELECT FROM pg_stat_activity
                              WHERE datid = d.oid AND usesysid IS NOT NULL AND pid <> pg_backend_pid())
                 THEN 'it is in use' ELSE '' END";
        let mut deadline = Deadline::new(IDLE_WAIT);
        loop {
            let found = self.about_parent(obstacle).await?;
            if found.is_empty() || deadline.pause(Duration::ZERO, "").await.is_err() {
                return Ok(Some(found).filter(|found| !found.is_empty()));
            }
        }
    }
}
