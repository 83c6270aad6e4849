//! What can go wrong with a server. No variant holds a password.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;

use tokio_postgres::error::SqlState;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the database URL {0}: write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
         with special characters percent-encoded"
    )]
    Url(&'static str),
    #[error("the database server {0} cannot be reached: {1}; check the URL and that it is running")]
    Unreachable(String, String),
    #[error("the connection to the database server failed: {0}")]
    Connection(String),
    #[error("{0} cannot be used for TLS: {1}; check sslrootcert, sslcert and sslkey in the URL")]
    TlsFile(PathBuf, String),
    #[error("the database server says: {message}")]
    Server { code: SqlState, message: String },
}

impl Error {
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Server { code, .. } => Some(code),
            _ => None,
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => Self::Server {
                code: refusal.code().clone(),
                message: refusal.message().to_owned(),
            },
            (None, Some(cause)) => Self::Connection(format!("{error}: {cause}")),
            (None, None) => Self::Connection(error.to_string()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Connection(error.to_string())
    }
}
