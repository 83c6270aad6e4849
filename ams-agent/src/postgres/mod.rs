//! Connections to PostgreSQL, with the URLs and the TLS modes of libpq.

mod connect;
mod error;
mod raw;
mod tls;
mod url;

pub use connect::{connect, connect_listening};
pub use error::Error;
pub use raw::{CANCEL_REQUEST, RawConnection, cancel};
pub use url::{SslMode, Url, pooler_counterpart};
