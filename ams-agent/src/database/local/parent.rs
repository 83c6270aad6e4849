//! What a server needs of the parent besides a dump. All of it is read, by any role.

use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Client, Row};

use crate::database::Error;
use crate::database::error::OLDEST_SERVER;
use crate::database::snapshot::Omitted;
use crate::database::sql::{self, Statement};
use crate::postgres::{self, Url};

/// Server settings that change what an app sees. Others are about the parent's machine.
const SERVER_SETTINGS: &str = "
    SELECT name, CASE name WHEN 'max_connections' THEN least(setting::int, 300)::text ELSE setting END
    FROM pg_catalog.pg_settings
    WHERE source IN ('configuration file', 'command line', 'environment variable')
      AND (context = 'user' OR name IN ('max_connections', 'max_locks_per_transaction', 'max_prepared_transactions'))
      AND name !~ '^(log|debug|trace|tcp|vacuum)_|tablespace|_concurrency$|_flush_after$|^synchronous_commit$|^default_transaction_read_only$'";
const ROLE_SETTINGS: &str = "
    SELECT setdatabase <> 0, CASE WHEN setrole <> 0 THEN setrole::regrole::text END, setconfig
    FROM pg_db_role_setting
    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
      AND pg_get_userbyid(setrole) !~ '^ams_[0-9a-f]{12}'";

/// Of a role, of the database, or of a role in the database.
pub struct RoleSettings {
    pub in_database: bool,
    pub role: Option<String>,
    /// Each `NAME=VALUE`.
    pub values: Vec<String>,
}

/// Something that the role cannot copy.
pub struct Limit {
    pub omitted: Omitted,
    /// Has `pg_dump` pass over it.
    pub argument: Option<String>,
    /// The sequence's name, if it is the value of one.
    pub sequence: Option<String>,
}

pub struct Parent {
    pub version: i32,
    /// Behind a pooler, these two may not be the URL's.
    pub database: String,
    pub reader: String,
    /// The options of `CREATE DATABASE`.
    pub like: String,
    pub collation: String,
    pub roles: Vec<Statement>,
    pub owners: Vec<Statement>,
    /// Each with a table that needs it, if any does.
    pub extensions: Vec<(String, Option<String>)>,
    pub server_settings: Vec<(String, String)>,
    pub role_settings: Vec<RoleSettings>,
    pub limits: Vec<Limit>,
}

impl Parent {
    pub async fn read(url: &Url) -> Result<Self, Error> {
        let client = postgres::connect(url).await?;
        // In a transaction, since a pooler may drop options at the start, or share the session.
        client
            .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            .await?;
        let server_settings = pairs(&client, SERVER_SETTINGS).await?;
        client
            .batch_execute("SET LOCAL search_path = pg_catalog")
            .await?;
        let facts = format!(
            "SELECT current_setting('server_version_num')::int / 10000, datname::text, session_user::text, {}, datcollate::text
             FROM pg_database d WHERE datname = current_database()",
            sql::LIKE_DATABASE
        );
        let facts = client.query_typed_one(&facts, &[]).await?;
        let version = facts.try_get(0)?;
        if version < OLDEST_SERVER {
            return Err(Error::OldServer(url.server(), version));
        }
        let settings = |row: &Row| {
            Ok(RoleSettings {
                in_database: row.try_get(0)?,
                role: row.try_get(1)?,
                values: row.try_get(2)?,
            })
        };
        let limit = |row: &Row| {
            Ok(Limit {
                omitted: Omitted {
                    what: row.try_get(0)?,
                    why: row.try_get(1)?,
                },
                argument: row.try_get(2)?,
                sequence: row.try_get(3)?,
            })
        };
        Ok(Self {
            version,
            database: facts.try_get(1)?,
            reader: facts.try_get(2)?,
            like: facts.try_get(3)?,
            collation: facts.try_get(4)?,
            server_settings,
            roles: pairs(&client, include_str!("roles.sql")).await?,
            owners: pairs(&client, include_str!("owners.sql")).await?,
            extensions: pairs(&client, include_str!("extensions.sql")).await?,
            role_settings: rows(&client, ROLE_SETTINGS, settings).await?,
            limits: rows(&client, include_str!("limits.sql"), limit).await?,
        })
    }
}

async fn rows<T>(
    client: &Client,
    query: &str,
    read: impl Fn(&Row) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    client
        .query_typed(query, &[])
        .await?
        .iter()
        .map(read)
        .collect()
}

async fn pairs<T: FromSqlOwned>(client: &Client, query: &str) -> Result<Vec<(String, T)>, Error> {
    rows(client, query, |row| Ok((row.try_get(0)?, row.try_get(1)?))).await
}
