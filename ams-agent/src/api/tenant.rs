//! Tenants, known by their tokens.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::bail;
use axum::extract::{FromRequestParts, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::credentials::{Credentials, TokenDigest, digest_of};
use super::error::{ApiError, Code};
use crate::types::secret::SecretSource;
use crate::types::settings;
use crate::util::sync::lock;

/// How many attempts one server runs at once for a tenant that has no quota of its own.
const DEFAULT_QUOTA: u32 = 32;
const MINUTE: Duration = Duration::from_mins(1);

pub struct Tenant {
    pub name: String,
    pub settings: settings::Tenant,
    /// One for each `ams run` that the tenant has on this server. The ledger holds the quota
    /// itself; this keeps a flood from starting processes only to have them refused.
    pub slots: Arc<Semaphore>,
    /// When all its requests so far are paid for, at its rate.
    paid_at: Arc<Mutex<Instant>>,
    digest: TokenDigest,
}

impl Tenant {
    /// A minute's requests may come at once. Beyond that, it says how long to wait.
    pub fn admit(&self, now: Instant) -> Result<(), Duration> {
        let Some(rate) = self.settings.requests_per_minute else {
            return Ok(());
        };
        let mut paid_at = lock(&self.paid_at);
        let next = now.max(*paid_at) + MINUTE / rate.get();
        match next.duration_since(now + MINUTE) {
            Duration::ZERO => *paid_at = next,
            wait => return Err(wait),
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Tenants(Vec<Arc<Tenant>>);

impl Tenants {
    /// A tenant that was there `before` keeps what it has used up.
    pub fn of(credentials: &Credentials, before: &Self) -> anyhow::Result<Self> {
        let mut tenants: Vec<Arc<Tenant>> = Vec::new();
        for (name, (settings, digest)) in &credentials.tenants {
            let digest = digest.map_or_else(|| digest_of(name, &settings.token), Ok)?;
            if let Some(twin) = tenants.iter().find(|other| other.digest == digest) {
                let twin = &twin.name;
                bail!("the tenants {twin} and {name} have the same token: give each its own");
            }
            // Twice the quota, since a process lingers a moment after its record is final.
            let quota = settings.concurrent_attempts;
            let slots = quota.map_or(DEFAULT_QUOTA, |quota| quota.get().saturating_mul(2));
            let old = before.0.iter().find(|old| old.name == *name);
            tenants.push(Arc::new(Tenant {
                name: name.clone(),
                settings: settings.clone(),
                slots: old
                    .filter(|old| old.settings.concurrent_attempts == quota)
                    .map_or_else(
                        || Arc::new(Semaphore::new(slots as usize)),
                        |old| old.slots.clone(),
                    ),
                paid_at: old
                    .filter(|old| old.settings.requests_per_minute == settings.requests_per_minute)
                    .map_or_else(
                        || Arc::new(Instant::now().into()),
                        |old| old.paid_at.clone(),
                    ),
                digest,
            }));
        }
        Ok(Self(tenants))
    }

    pub fn token_variables(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|tenant| match &tenant.settings.token {
                SecretSource::Env(name) => Some(&**name),
                SecretSource::File(_) => None,
            })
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

pub async fn limit_rate(request: Request, next: Next) -> Response {
    match request
        .extensions()
        .get::<Arc<Tenant>>()
        .map(|tenant| tenant.admit(Instant::now()))
    {
        Some(Err(wait)) => {
            let seconds = wait.as_secs() + 1;
            let refusal = Code::RateLimited.because(format_args!(
                "this tenant has sent its requests for a minute: wait {seconds} s"
            ));
            ([(header::RETRY_AFTER, seconds)], refusal).into_response()
        }
        _ => next.run(request).await,
    }
}
