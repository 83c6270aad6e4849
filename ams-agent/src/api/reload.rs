//! SIGHUP: new tenants, tokens and certificate, or else the old ones and a line that says why.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::credentials::Credentials;
use super::service::{Current, Service};
use super::tenant::Tenants;
use crate::policy::Policy;
use crate::util::sync::lock;

/// The error is in words, since this may come from another process.
pub type Reading = Result<Credentials, String>;

pub fn read(policy: Option<&Path>) -> Reading {
    let read = || {
        let policy = Policy::load(policy)?;
        policy.validate()?;
        Credentials::read(&policy)
    };
    read().map_err(|error| format!("{error:#}"))
}

/// It blocks.
pub fn apply(service: &Service, reading: Reading) {
    let next = |credentials: Credentials| {
        let (before, tls) = (service.current(), credentials.acceptor()?);
        ensure!(
            tls.is_some() == before.tls.is_some(),
            "turning TLS on or off needs a restart"
        );
        Ok(Current {
            tenants: Tenants::of(&credentials, &before.tenants)?,
            tls,
        })
    };
    match reading.map_err(|why| anyhow!(why)).and_then(next) {
        Ok(current) => {
            *lock(&service.current) = Arc::new(current);
            service.check_policy();
            tracing::info!("reloaded");
        }
        Err(error) => {
            lock(&service.last_valid).reload_failed_since = true;
            tracing::error!(
                cause = format!("{error:#}"),
                "not reloaded: the old tenants, tokens and certificate stay"
            );
        }
    }
}
