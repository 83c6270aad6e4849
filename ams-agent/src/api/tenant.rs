//! Tenants, known by their tokens.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::extract::FromRequestParts;
use http::request::Parts;
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::error::{ApiError, Code};
use crate::types::settings;

/// How many attempts one server runs at once for a tenant that has no quota of its own.
const DEFAULT_QUOTA: u32 = 32;

pub struct Tenant {
    pub name: String,
    pub repos: BTreeMap<String, PathBuf>,
    /// One for each `ams run` that the tenant has on this server. The ledger holds the quota
    /// itself; this keeps a flood from starting processes only to have them refused.
    pub slots: Arc<Semaphore>,
    /// Digests have one length, so comparing them tells nothing of a token's.
    digest: [u8; 32],
}

pub struct Tenants(Vec<Arc<Tenant>>);

impl Tenants {
    pub fn read(settings: &BTreeMap<String, settings::Tenant>) -> anyhow::Result<Self> {
        let mut tenants: Vec<Arc<Tenant>> = Vec::new();
        for (name, tenant) in settings {
            let token = tenant.token.read();
            let token = token.with_context(|| format!("the token of the tenant {name}"))?;
            ensure!(
                token.expose().bytes().all(|byte| byte.is_ascii_graphic()),
                "the token of the tenant {name} cannot be sent in a header: use one line of ASCII without spaces"
            );
            let digest = Sha256::digest(token.expose()).into();
            if let Some(twin) = tenants.iter().find(|other| other.digest == digest) {
                let twin = &twin.name;
                bail!("the tenants {twin} and {name} have the same token: give each its own");
            }
            // Twice the quota, since a process lingers a moment after its record is final.
            let quota = tenant.concurrent_attempts;
            let slots = quota.map_or(DEFAULT_QUOTA, |quota| quota.get().saturating_mul(2));
            tenants.push(Arc::new(Tenant {
                name: name.clone(),
                repos: tenant.repos.clone(),
                slots: Arc::new(Semaphore::new(slots as usize)),
                digest,
            }));
        }
        Ok(Self(tenants))
    }

    /// Compares with every tenant, whichever matches.
    pub fn identify(&self, headers: &HeaderMap) -> Option<Arc<Tenant>> {
        let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
        let (scheme, token) = authorization.split_once(' ')?;
        let digest = Sha256::digest(token.trim());
        let matches = |tenant: &&Arc<Tenant>| tenant.digest[..].ct_eq(&digest[..]).into();
        let found = self.0.iter().filter(matches).fold(None, |_, one| Some(one));
        found
            .filter(|_| scheme.eq_ignore_ascii_case("bearer"))
            .cloned()
    }
}

/// The tenant behind a request.
pub struct Caller(pub Arc<Tenant>);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let tenant = parts.extensions.get().cloned().map(Self);
        tenant.ok_or_else(|| {
            Code::Unauthorized.because("send `Authorization: Bearer TOKEN` with a tenant's token")
        })
    }
}
