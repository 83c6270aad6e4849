//! The attempt's own certificate authority. Its keys exist only in this process's memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::rules::{HostName, Target};
use crate::util::sync::lock;
use crate::util::tls::server_config;

const MAX_CACHED: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    #[error("its rule came after the attempt's CA was made: start a new attempt")]
    NotCovered,
    #[error("its certificate cannot be made: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("its certificate cannot be used: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Of every certificate, so that a new host costs a signature, like any handshake.
    server_key: KeyPair,
    patterns: Vec<Target>,
    issued: Mutex<HashMap<HostName, Arc<ServerConfig>>>,
}

impl Authority {
    /// Clients accept it for `patterns`, `own_domain` and what lies beneath them, and for no address.
    pub fn new(patterns: Vec<Target>, own_domain: Option<&str>) -> Result<Self, rcgen::Error> {
        let domain = |pattern: &Target| match pattern {
            Target::Name(name) | Target::Subdomains(name) | Target::Domain(name) => {
                Some(GeneralSubtree::DnsName(name.to_string()))
            }
            Target::Range(_) => None,
        };
        let every_address = [
            CidrSubnet::from_v4_prefix([0; 4], 0),
            CidrSubnet::from_v6_prefix([0; 16], 0),
        ];
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "ams attempt CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: patterns
                .iter()
                .filter_map(domain)
                .chain(own_domain.map(|name| GeneralSubtree::DnsName(name.into())))
                .collect(),
            excluded_subtrees: every_address.map(GeneralSubtree::IpAddress).into(),
        });
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(params, new_key()?)?,
            server_key: new_key()?,
            patterns,
            issued: Mutex::default(),
        })
    }

    pub fn certificate_pem(&self) -> String {
        self.issuer.pem()
    }

    /// What to answer a client with that asks for `name`.
    pub fn server_for(&self, name: &HostName) -> Result<Arc<ServerConfig>, IssueError> {
        if !self.patterns.iter().any(|pattern| pattern.names(name)) {
            return Err(IssueError::NotCovered);
        }
        let mut issued = lock(&self.issued);
        if let Some(config) = issued.get(name) {
            return Ok(config.clone());
        }
        let config = self.issue(name.to_string())?;
        if issued.len() == MAX_CACHED {
            issued.clear();
        }
        Ok(issued.entry(name.clone()).or_insert(config).clone())
    }

    pub fn issue(&self, name: String) -> Result<Arc<ServerConfig>, IssueError> {
        let mut params = CertificateParams::new([name])?;
        params
            .distinguished_name
            .push(DnType::CommonName, "ams gateway");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python verifies strictly from 3.13, and then wants this.
        params.use_authority_key_identifier_extension = true;
        let key = &self.server_key;
        let chain = vec![params.signed_by(key, &self.issuer)?.der().clone()];
        let mut config = server_config(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = ["h2", "http/1.1", "http/1.0"].map(Vec::from).into();
        Ok(config.into())
    }
}

/// Several times faster to make and to sign with than rcgen's default, P-384.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
