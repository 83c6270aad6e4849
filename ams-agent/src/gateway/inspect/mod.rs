//! Reads the requests to hosts that a secret or a method rule names. All other TLS is untouched.
//!
//! Plain HTTP that cannot be passed on as it came is served here too: cleartext HTTP/2,
//! requests for a company proxy, and every request that `parse::http_head` does not find simple.

mod authority;
mod connection;
mod exchange;
mod pool;
mod request;
mod scrub;
mod secrets;
mod trust;
mod upstream;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustls::{RootCertStore, ServerConfig};
use tokio::sync::OnceCell;
use tokio::task::{JoinError, spawn_blocking};

use self::authority::Authority;
pub use self::authority::IssueError;
pub use self::connection::{Handover, serve};
use self::secrets::Brokered;
use super::GatewayError;
use super::own::OWN_DOMAIN;
use crate::rules::{Rules, Secrets};

pub struct Inspector {
    /// Made only if the rules inspect a host, or the gateway has names of its own.
    authority: Option<Authority>,
    /// For those names.
    pub own_server: Option<Arc<ServerConfig>>,
    secrets: Vec<Brokered>,
    roots: OnceCell<Arc<RootCertStore>>,
    /// Bundles that the caller trusts, besides those that variables name.
    bundles: Vec<PathBuf>,
    /// The processes that have shown that they accept the attempt's CA.
    trusting: Mutex<HashSet<u32>>,
}

impl Inspector {
    /// Also returns the attempt's variables.
    pub fn new(
        rules: &Rules,
        secrets: Secrets,
        directory: &Path,
        bundles: Vec<PathBuf>,
        has_own_names: bool,
    ) -> Result<(Self, Vec<(String, String)>), GatewayError> {
        let secrets = secrets.into_iter().map(Brokered::new);
        let secrets = secrets.collect::<Result<Vec<_>, _>>()?;
        let variables: Vec<_> = secrets.iter().filter_map(Brokered::variable).collect();
        let patterns: Vec<_> = rules.inspected_patterns().into_iter().cloned().collect();
        let own_domain = has_own_names.then_some(OWN_DOMAIN);
        let authority =
            (has_own_names || !patterns.is_empty()).then(|| Authority::new(patterns, own_domain));
        let authority = authority.transpose()?;
        let own_server = authority
            .as_ref()
            .zip(own_domain)
            .map(|(authority, domain)| authority.issue(format!("*.{domain}")));
        if let Some(authority) = &authority {
            let published = trust::publish(&authority.certificate_pem(), &bundles, directory);
            published.map_err(|e| GatewayError::Trust(directory.to_owned(), e))?;
        }
        let inspector = Self {
            own_server: own_server.transpose()?,
            authority,
            secrets,
            roots: OnceCell::new(),
            bundles,
            trusting: Mutex::default(),
        };
        Ok((inspector, variables))
    }

    pub fn published(&self) -> &'static [(&'static str, &'static str)] {
        self.authority.as_ref().map_or(&[], |_| &trust::FILES)
    }

    /// What servers are verified against. Most attempts never need them.
    async fn roots(&self) -> Result<Arc<RootCertStore>, JoinError> {
        let load = || {
            let bundles = self.bundles.clone();
            spawn_blocking(move || Arc::new(trust::callers_roots(&bundles)))
        };
        self.roots.get_or_try_init(load).await.cloned()
    }
}
