//! A copy of the parent in a new database of the same server.

use std::time::Duration;

use super::Server;
use crate::database::dump::{Failure, Transfer, program};
use crate::database::sql::{self, ident};
use crate::database::{Error, Omitted};
use crate::postgres::{self, Url};
use crate::types::settings::Masking;

/// Statements that only some roles may run, and that a fork is complete without.
const DISPENSABLE: &[&str] = &[
    "ALTER DEFAULT PRIVILEGES ",
    "ALTER EVENT TRIGGER ",
    "COMMENT ON ",
    "CREATE EVENT TRIGGER ",
    "GRANT ",
    "REVOKE ",
    "SET SESSION AUTHORIZATION ",
    "SET transaction_timeout ",
];

impl Server {
    /// Unlike a clone, it does not hold up the parent's users.
    pub(super) async fn copy_into(&self, name: &str, masking: &Masking) -> Result<(), Error> {
        sql::create_database(
            &self.client,
            name,
            &self.about_parent(sql::LIKE_DATABASE).await?,
        )
        .await?;
        let into = self.parent.with_database(name);
        let transfer = Transfer {
            parent: &self.parent,
            into: (&into, &postgres::connect(&self.url(name)).await?),
            masking,
            programs: program::clients(self.version)?,
            arguments: [vec!["--no-publications".into()], vec!["--no-owner".into()]],
            takes_visible_rows: false,
            is_dispensable: &|failure: &Failure| {
                DISPENSABLE
                    .iter()
                    .any(|start| failure.statement.starts_with(start))
            },
            timeout: self.timeout,
        };
        transfer.run().await.map(drop)
    }

    /// Puts a masked copy in the place of the database at `url`. Masked in place, it would keep real
    /// values in its statistics and its dead rows.
    pub async fn replace_by_masked(
        url: &Url,
        masking: &Masking,
        timeout: Duration,
    ) -> Result<Vec<Omitted>, Error> {
        const COPY: &str = "ams_masked";
        let server = Self::direct(url, timeout)
            .await?
            .ok_or_else(|| Error::Pooled(url.server()))?;
        server.copy_into(COPY, masking).await?;
        let omitted = server.copy_settings(COPY).await?;
        postgres::connect(&server.url(COPY))
            .await?
            .batch_execute("ANALYZE")
            .await?;
        server.drop_database(&url.database).await?;
        let name = ident(&url.database);
        server.run(&format!("ALTER DATABASE {COPY} RENAME TO {name}; GRANT CONNECT, TEMPORARY ON DATABASE {name} TO PUBLIC")).await?;
        Ok(omitted)
    }
}
