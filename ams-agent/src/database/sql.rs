//! Small pieces of SQL that several providers use.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
pub use postgres_protocol::escape::{escape_identifier as ident, escape_literal as literal};
use sha2::{Digest, Sha256};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::{Error, Omitted};
use crate::postgres::{self, Url};
use crate::types::secret::Secret;
use crate::util::random::random_hex;

/// A transaction locks each table that it alters, and the server's lock table is small.
const STATEMENTS_PER_TRANSACTION: usize = 200;

/// The options of `CREATE DATABASE` for one like the row `d` of `pg_database`. The columns for locale
/// providers came with PostgreSQL 15, and one was renamed in 17.
pub const LIKE_DATABASE: &str = "
    format('TEMPLATE template0 ENCODING %L LC_COLLATE %L LC_CTYPE %L',
           pg_encoding_to_char(encoding), datcollate, datctype)
    || CASE to_jsonb(d) ->> 'datlocprovider'
       WHEN 'c' THEN ' LOCALE_PROVIDER libc'
       WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', to_jsonb(d) ->> 'datlocale')
       WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L',
                            coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale'))
       ELSE '' END";

/// What it stands for, and its text.
pub type Statement = (String, String);

/// The first column of a query whose parameters are all text.
pub async fn texts(client: &Client, query: &str, values: &[&str]) -> Result<Vec<String>, Error> {
    let values: Vec<_> = (values.iter().map(|value| (value as _, Type::TEXT))).collect();
    let rows = client.query_typed(query, &values).await?;
    let texts = rows.iter().map(|row| row.try_get(0));
    Ok(texts.collect::<Result<_, _>>()?)
}

pub async fn run_all(client: &Client, statements: &[String]) -> Result<(), Error> {
    for batch in statements.chunks(STATEMENTS_PER_TRANSACTION) {
        client.batch_execute(&batch.join(";")).await?;
    }
    Ok(())
}

/// Those that the server refuses are left out.
pub async fn run_each(client: &Client, statements: &[Statement]) -> Result<Vec<Omitted>, Error> {
    let mut omitted = Vec::new();
    for (what, statement) in statements {
        if let Err(error) = client.batch_execute(statement).await {
            let why = error
                .as_db_error()
                .map(|refusal| refusal.message().to_owned())
                .ok_or(error)?;
            omitted.push(Omitted {
                what: what.clone(),
                why,
            });
        }
    }
    Ok(omitted)
}

/// Connects for work on the server as a whole. That is done from `postgres` where it is open,
/// since a database with a session cannot be cloned or dropped.
pub async fn connect_for_maintenance(url: &Url) -> Result<Client, postgres::Error> {
    match postgres::connect(&url.with_database("postgres")).await {
        Err(error) if (error.code()).is_some_and(|code| *code != SqlState::INVALID_PASSWORD) => {
            postgres::connect(url).await
        }
        connected => connected,
    }
}

/// Lets `role` log in with a new random password, after `before` and in one transaction with it.
pub async fn set_password(client: &Client, before: &str, role: &str) -> Result<Secret, Error> {
    let password = random_hex::<24>()?;
    let set = |value: &str| {
        let (role, value) = (ident(role), literal(value));
        format!("{before}; ALTER ROLE {role} LOGIN PASSWORD {value}")
    };
    // The hash keeps the password out of the server's log, but some hosted servers refuse hashes.
    let hashed = set(&scram_verifier(&password)?);
    if client.batch_execute(&hashed).await.is_err() {
        client.batch_execute(&set(&password)).await?;
    }
    Ok(Secret::new(password))
}

/// Has one round where 4096 are usual. Stretching adds nothing to 192 random bits, and every
/// connection through the gate would pay for it.
fn scram_verifier(password: &str) -> Result<String, Error> {
    let mac = |key: &[u8], message: &[u8]| {
        let mac = Hmac::<Sha256>::new_from_slice(key).map_err(std::io::Error::other)?;
        Ok::<_, Error>(mac.chain_update(message).finalize().into_bytes())
    };
    let salt = random_hex::<8>()?;
    let first_block = [salt.as_bytes(), &1_u32.to_be_bytes()].concat();
    let salted = mac(password.as_bytes(), &first_block)?;
    let stored = Sha256::digest(mac(&salted, b"Client Key")?);
    let server = mac(&salted, b"Server Key")?;
    let [salt, stored, server] =
        [salt.as_bytes(), &stored, &server].map(|bytes| BASE64_STANDARD.encode(bytes));
    Ok(format!("SCRAM-SHA-256$1:{salt}${stored}:{server}"))
}

/// Creates a database that only its owner may enter. By default every role of the server could.
pub async fn create_database(client: &Client, name: &str, options: &str) -> Result<(), Error> {
    let name = ident(name);
    (client.batch_execute(&format!("CREATE DATABASE {name} {options}"))).await?;
    let close = format!("REVOKE ALL ON DATABASE {name} FROM PUBLIC");
    Ok(client.batch_execute(&close).await?)
}
