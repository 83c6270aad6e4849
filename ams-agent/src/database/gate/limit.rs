//! Keeps a fork's clients from using up the connections of the server that it shares with the parent.

use tokio_postgres::Client;

use crate::database::{Error, sql};
use crate::postgres::Url;

/// Asks as the operator's role, since the attempt can change what its own role sees.
pub struct ConnectionLimit {
    admin: Url,
    client: Option<Client>,
}

impl ConnectionLimit {
    pub fn new(admin: Url) -> Self {
        Self {
            admin,
            client: None,
        }
    }

    /// Whether a fifth of the server's connections stays free after one more.
    pub async fn has_room(&mut self) -> Result<bool, Error> {
        let client = match self.client.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => sql::connect_for_maintenance(&self.admin).await?,
        };
        let query = "SELECT count(*) < (current_setting('max_connections')::int
                                        - current_setting('superuser_reserved_connections')::int) * 4 / 5
                     FROM pg_stat_activity WHERE usesysid IS NOT NULL AND datid IS NOT NULL";
        Ok(self
            .client
            .insert(client)
            .query_typed_one(query, &[])
            .await?
            .try_get(0)?)
    }
}
