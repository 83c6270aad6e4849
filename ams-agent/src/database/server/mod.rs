//! The provider `postgres`: forks as databases beside the parent, on any ordinary server.

mod copy;
mod fork;
mod snapshot;

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::deadline::Deadline;
use super::error::OLDEST_SERVER;
use super::{Error, sql};
use crate::postgres::pooler_counterpart;
use crate::postgres::{self, Url};
use crate::types::settings::Postgres;

/// A pooler refuses these options or drops them, so `ams.direct` tells whether one is in between.
const SESSION: &str = "-c ams.direct=on -c search_path=pg_catalog -c synchronous_commit=off \
                       -c statement_timeout=0 -c lock_timeout=0 -c default_transaction_read_only=off";

/// A session of the operator's role, straight to the server.
pub struct Server {
    /// The parent's direct URL.
    pub parent: Url,
    client: Client,
    version: i32,
    timeout: Duration,
}

impl Server {
    pub async fn open(settings: &Postgres, timeout: Duration) -> Result<Self, Error> {
        let url = Url::parse(&settings.own_url().read()?)?;
        let open = async {
            match Self::direct(&url, timeout).await? {
                Some(server) => Ok(server),
                None => Self::behind_pooler(&url, timeout).await,
            }
        };
        let doing = format!("connecting to {}", url.server());
        Deadline::new(timeout).bound(&doing, open).await
    }

    /// `None` if `parent` leads to a pooler, where session locks and new roles do not work.
    async fn direct(parent: &Url, timeout: Duration) -> Result<Option<Self>, Error> {
        let client = match sql::connect_for_maintenance(&parent.with_options(SESSION)).await {
            Err(error) if error.code() == Some(&SqlState::PROTOCOL_VIOLATION) => return Ok(None),
            connected => connected?,
        };
        let facts = "
            SELECT current_setting('ams.direct', true) IS NOT NULL,
                   current_setting('server_version_num')::int,
                   rolsuper OR (rolcreatedb AND rolcreaterole)
            FROM pg_catalog.pg_roles WHERE rolname = current_user";
        let row = client.query_typed_one(facts, &[]).await?;
        let version = row.try_get::<_, i32>(1)? / 10_000;
        if !row.try_get::<_, bool>(0)? {
            Ok(None)
        } else if version < OLDEST_SERVER {
            Err(Error::OldServer(parent.server(), version))
        } else if !row.try_get::<_, bool>(2)? {
            Err(Error::Unprivileged(sql::ident(&parent.user)))
        } else {
            Ok(Some(Self {
                parent: parent.clone(),
                client,
                version,
                timeout,
            }))
        }
    }

    /// Looks where convention puts the server, and checks that it is the pooler's own.
    async fn behind_pooler(pooled: &Url, timeout: Duration) -> Result<Self, Error> {
        let identify = "SELECT extract(epoch FROM pg_postmaster_start_time())::text,
                               current_setting('port'), current_database()::text";
        let pooler = postgres::connect(pooled).await?;
        let row = pooler.query_typed_one(identify, &[]).await?;
        let (started, port): (String, String) = (row.try_get(0)?, row.try_get(1)?);
        let mut url = pooled.with_database(row.try_get(2)?);

        let direct =
            pooler_counterpart(&pooled.host).filter(|direct| direct.len() < pooled.host.len());
        url.host = direct.unwrap_or(url.host);
        let mut ports = vec![port.parse().unwrap_or(pooled.port), pooled.port];
        ports.dedup();
        for port in ports {
            url.port = port;
            if let Ok(Some(server)) = Self::direct(&url, timeout).await
                && sql::texts(&server.client, identify, &[]).await?.first() == Some(&started)
            {
                return Ok(server);
            }
        }
        Err(Error::Pooled(pooled.server()))
    }

    /// The operator's role in another database of the server.
    fn url(&self, database: &str) -> Url {
        self.parent.with_database(database).with_options(SESSION)
    }

    async fn run(&self, statements: &str) -> Result<(), Error> {
        Ok(self.client.batch_execute(statements).await?)
    }

    /// A server finishes a statement even after its client is killed. It frees these locks only
    /// then, so whoever holds one next sees all that the last holder made.
    async fn lock(&self, name: &str) -> Result<(), Error> {
        self.run(&format!("SELECT pg_advisory_lock({})", lock_key(name)))
            .await
    }

    async fn try_lock(&self, name: &str) -> Result<bool, Error> {
        let query = format!("SELECT pg_try_advisory_lock({})", lock_key(name));
        Ok(self.client.query_typed_one(&query, &[]).await?.try_get(0)?)
    }

    async fn unlock(&self, name: &str) -> Result<(), Error> {
        self.run(&format!("SELECT pg_advisory_unlock({})", lock_key(name)))
            .await
    }

    /// Drops a database that ams made, whatever an attempt did to it.
    async fn drop_database(&self, name: &str) -> Result<(), Error> {
        let drop = format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", sql::ident(name));
        if self.run(&drop).await.is_ok() {
            return Ok(());
        }
        let plain = format!("ALTER DATABASE {} IS_TEMPLATE false", sql::ident(name));
        self.run(&plain).await?;
        self.run(&drop).await
    }
}

fn lock_key(name: &str) -> i64 {
    i64::from_be_bytes(
        Sha256::digest(name)
            .first_chunk()
            .copied()
            .unwrap_or_default(),
    )
}
