//! Who owns, and who may do what, inside a fork. Every client here is connected to a copy.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::Error;
use super::sql::{self, ident};
use crate::types::secret::Secret;

/// Gives every object to `role`, and returns those that the client's role may not give.
///
/// `REASSIGN OWNED` would be shorter, and would also give away the parent database.
pub async fn hand_over(client: &Client, role: &str) -> Result<Vec<String>, Error> {
    let rows = client.query_typed(include_str!("owned.sql"), &[]).await?;
    let (mut statements, mut kept) = (Vec::new(), Vec::new());
    for row in rows {
        let object: String = row.try_get("object")?;
        if row.try_get("ours")? {
            statements.push(format!("ALTER {object} OWNER TO {}", ident(role)));
        } else {
            kept.push(object);
        }
    }
    sql::run_all(client, &statements).await?;
    Ok(kept)
}

/// Closes the ways by which the server itself would connect elsewhere on the attempt's behalf.
/// Returns one that stays open, if any does.
pub async fn cut_links(client: &Client) -> Result<Option<String>, Error> {
    for row in client.query_typed(include_str!("links.sql"), &[]).await? {
        // What stays open is found below: a REVOKE without the right to it only warns.
        let _ = client.batch_execute(row.try_get("remedy")?).await;
    }
    let open = sql::texts(client, include_str!("links.sql"), &[]).await?;
    Ok(open.into_iter().next())
}

/// Makes a role that can read everything in the client's database and write nothing.
pub async fn create_reader(client: &Client, role: &str) -> Result<Secret, Error> {
    let password = sql::set_password(client, &format!("CREATE ROLE {}", ident(role)), role).await?;
    let grants = sql::texts(client, include_str!("reader.sql"), &[role]).await?;
    sql::run_all(client, &grants).await?;
    let writable = "
        SELECT oid::regclass::text FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'f')
          AND (has_any_column_privilege($1, oid, 'INSERT, UPDATE')
               OR has_table_privilege($1, oid, 'DELETE, TRUNCATE'))
        UNION ALL
        SELECT 'schema ' || nspname FROM pg_namespace
        WHERE nspname !~ '^pg_' AND has_schema_privilege($1, oid, 'CREATE')";
    let writable = client.query_typed(writable, &[(&role, Type::NAME)]).await?;
    match writable.first() {
        Some(row) => Err(Error::Writable(row.try_get(0)?)),
        None => Ok(password),
    }
}
