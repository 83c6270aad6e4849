//! What the API reads at its start and at each reload: tenants, their tokens, and its certificate.
//!
//! Those files may be closed to the user whom the API and its attempts run as. So root reads them, and
//! at a reload hands them over in this form.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_rustls::TlsAcceptor;

use crate::policy::Policy;
use crate::types::secret::SecretSource;
use crate::types::settings::{self, Tls};
use crate::util::tls::server_config;

/// Digests have one length, so comparing them tells nothing of a token's.
pub type TokenDigest = [u8; 32];

#[derive(Deserialize, Serialize)]
pub struct Credentials {
    /// Without a digest if the token is in a variable, which only the API's own process has.
    pub tenants: BTreeMap<String, (settings::Tenant, Option<TokenDigest>)>,
    /// The chain and the key, in PEM.
    tls: Option<[Vec<u8>; 2]>,
}

impl Credentials {
    pub fn read(policy: &Policy) -> Result<Self> {
        let mut tenants = BTreeMap::new();
        for (name, tenant) in &policy.server.tenants {
            let digest = matches!(tenant.token, SecretSource::File(_))
                .then(|| digest_of(name, &tenant.token));
            tenants.insert(name.clone(), (tenant.clone(), digest.transpose()?));
        }
        let read = |Tls { cert, key }: &Tls| {
            let chain =
                fs::read(cert).with_context(|| format!("server.tls_cert: {}", cert.display()))?;
            anyhow::Ok([
                chain,
                fs::read(key).with_context(|| format!("server.tls_key: {}", key.display()))?,
            ])
        };
        let credentials = Self {
            tenants,
            tls: policy.server.tls.as_ref().map(read).transpose()?,
        };
        // So that root hands over no other file than a key.
        credentials.acceptor()?;
        Ok(credentials)
    }

    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let accept = |[chain, key]: &[Vec<u8>; 2]| {
            let chain = CertificateDer::pem_slice_iter(chain)
                .collect::<Result<_, _>>()
                .context("server.tls_cert")?;
            let key = PrivateKeyDer::from_pem_slice(key).context("server.tls_key")?;
            let config = server_config(chain, key).context(
                "server.tls_cert and server.tls_key must be a certificate and its key, in PEM",
            )?;
            Ok(Arc::new(config).into())
        };
        self.tls.as_ref().map(accept).transpose()
    }
}

pub fn digest_of(tenant: &str, source: &SecretSource) -> Result<TokenDigest> {
    let token = source
        .read()
        .with_context(|| format!("the token of the tenant {tenant}"))?;
    ensure!(
        token.expose().bytes().all(|byte| byte.is_ascii_graphic()),
        "the token of the tenant {tenant} cannot be sent in a header: use one line of ASCII without spaces"
    );
    Ok(Sha256::digest(token.expose()).into())
}
