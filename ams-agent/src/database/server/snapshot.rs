//! The cached copy of the parent. It accepts no connections, so it can always be cloned.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Server, dump};
use crate::database::deadline::Deadline;
use crate::database::sql::{self, ident, literal};
use crate::database::{Error, privileges};
use crate::postgres;
use crate::util::failpoint;
use crate::util::random::random_hex;

/// The longest that taking a snapshot, or waiting for another process to take one, may last.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// How long sessions that are closing get to leave the parent.
const IDLE_WAIT: Duration = Duration::from_secs(1);

/// Its JSON is the database's comment, which is written last and so marks it complete.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Snapshot {
    pub name: String,
    pub parent: String,
    /// Tells a parent that was dropped and made again from the one that was copied.
    parent_id: String,
    pub taken_at: Timestamp,
    pub bytes: u64,
    /// The parent's, for a fork's role: see `defaults.sql`.
    #[serde(default)]
    pub(super) default_privileges: Vec<String>,
}

impl Snapshot {
    /// In whole seconds, or whole minutes after an hour.
    pub fn age(&self) -> Duration {
        let age = Timestamp::now().duration_since(self.taken_at).as_secs();
        let age = u64::try_from(age).unwrap_or_default();
        Duration::from_secs(if age < 3600 { age } else { age - age % 60 })
    }
}

impl Server {
    /// The snapshot that the next fork would use, if it is young enough.
    pub async fn snapshot(&self) -> Result<Option<Snapshot>, Error> {
        let query = "
            SELECT coalesce(shobj_description(oid, 'pg_database'), '') FROM pg_database
            WHERE starts_with(datname, $1) AND pg_get_userbyid(datdba) = current_user";
        let family = self.family();
        let family = [family.as_str()];
        let (comments, parent_id) =
            tokio::try_join!(sql::texts(&self.client, query, &family), self.parent_id())?;
        let all = comments.iter().map(|text| serde_json::from_str(text));
        let current = all
            .flatten()
            .filter(|s: &Snapshot| s.parent_id == parent_id);
        Ok(current.max_by_key(|snapshot| snapshot.taken_at))
    }

    /// The snapshot, taken now unless there is one from after `since`.
    pub async fn snapshot_since(&self, since: Timestamp) -> Result<Snapshot, Error> {
        let fresh = async || Ok::<_, Error>(self.snapshot().await?.filter(|s| s.taken_at >= since));
        let looking = Deadline::new(self.timeout);
        if let Some(snapshot) = looking.bound("looking for a snapshot", fresh()).await? {
            return Ok(snapshot);
        }
        let take = async {
            self.lock("pg_advisory_lock", &self.family()).await?;
            let taken = match fresh().await? {
                Some(snapshot) => Ok(snapshot),
                None => self.take_snapshot().await,
            };
            // This drops what was replaced, or what failed. `ams gc` tries again.
            let _ = self.prune(self.snapshot().await?).await;
            self.lock("pg_advisory_unlock", &self.family()).await?;
            taken
        };
        let deadline = Deadline::new(SNAPSHOT_TIMEOUT.max(self.timeout));
        deadline.bound("taking a snapshot", take).await
    }

    /// Drops replaced and half-made snapshots, and with `all` the current one. Returns their names.
    pub async fn drop_snapshots(&self, all: bool) -> Result<Vec<String>, Error> {
        let mut deadline = Deadline::new(IDLE_WAIT);
        while !self.lock("pg_try_advisory_lock", &self.family()).await? {
            if deadline.pause(Duration::ZERO, "").await.is_err() {
                // Whoever is taking a snapshot prunes when it is done.
                return Ok(Vec::new());
            }
        }
        let keep = if all { None } else { self.snapshot().await? };
        let dropped = self.prune(keep).await;
        self.lock("pg_advisory_unlock", &self.family()).await?;
        dropped
    }

    async fn prune(&self, keep: Option<Snapshot>) -> Result<Vec<String>, Error> {
        let query = "
            SELECT datname::text FROM pg_database
            WHERE datname ~ ('^' || $1 || '[0-9a-f]{8}$') AND datname <> $2
              AND pg_get_userbyid(datdba) = current_user";
        let keep = keep.map(|snapshot| snapshot.name).unwrap_or_default();
        let names = sql::texts(&self.client, query, &[&self.family(), &keep]).await?;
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

    async fn about_parent(&self, expression: &str) -> Result<String, Error> {
        let query = format!("SELECT {expression} FROM pg_database d WHERE datname = $1");
        let mut found = sql::texts(&self.client, &query, &[&self.parent.database]).await?;
        (found.pop()).ok_or_else(|| Error::NoParent(self.parent.to_string()))
    }

    async fn take_snapshot(&self) -> Result<Snapshot, Error> {
        let name = self.family() + &random_hex::<4>()?;
        let (taken_at, parent_id) = (Timestamp::now(), self.parent_id().await?);
        if let Err(dump) = self.restore_into(&name).await {
            self.drop_database(&name).await?;
            if let Some(clone) = self.obstacle_to_cloning().await? {
                let dump = Box::new(dump);
                return Err(Error::Uncopyable { dump, clone });
            }
            let template = format!("TEMPLATE {}", ident(&self.parent.database));
            sql::create_database(&self.client, &name, &template).await?;
        }
        failpoint::reached("database-copied");

        let inside = postgres::connect(&self.url(&name)).await?;
        privileges::cut_links(&inside).await?;
        // A restored database has no statistics, and every fork would plan badly without them.
        inside.batch_execute("ANALYZE").await?;
        let size = "SELECT pg_database_size(current_database())";
        let bytes: i64 = inside.query_typed_one(size, &[]).await?.try_get(0)?;
        let parent = postgres::connect(&self.url(&self.parent.database)).await?;
        let snapshot = Snapshot {
            default_privileges: sql::texts(&parent, include_str!("defaults.sql"), &[]).await?,
            name,
            parent: self.parent.database.clone(),
            parent_id,
            taken_at,
            bytes: bytes.unsigned_abs(),
        };
        let comment = serde_json::to_string(&snapshot).map_err(std::io::Error::from)?;
        let (name, comment) = (ident(&snapshot.name), literal(&comment));
        self.run(&format!(
            "ALTER DATABASE {name} ALLOW_CONNECTIONS false; COMMENT ON DATABASE {name} IS {comment}"
        ))
        .await?;
        Ok(snapshot)
    }

    /// The first choice, since it does not hold up the parent's users as cloning does.
    async fn restore_into(&self, name: &str) -> Result<(), Error> {
        // The columns for locale providers came with PostgreSQL 15, and one was renamed in 17.
        let like_parent = "
            format('TEMPLATE template0 ENCODING %L LC_COLLATE %L LC_CTYPE %L',
                   pg_encoding_to_char(encoding), datcollate, datctype)
            || CASE to_jsonb(d) ->> 'datlocprovider'
               WHEN 'c' THEN ' LOCALE_PROVIDER libc'
               WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', to_jsonb(d) ->> 'datlocale')
               WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L',
                                    coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale'))
               ELSE '' END";
        sql::create_database(&self.client, name, &self.about_parent(like_parent).await?).await?;
        dump::copy(&self.parent, name, self.version, self.timeout).await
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
