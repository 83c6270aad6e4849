//! The lab's certificate authority.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::Lab;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A server's PEM files.
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The kind that most public sites have, so that handshakes cost what they do there.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Lab CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Self(CertifiedIssuer::self_signed(params, new_key()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }
}

impl Lab {
    /// A certificate for `names` from the CA that the lab's programs trust, as "Lab CA".
    pub fn certificate(&self, names: &[&str]) -> Identity {
        let key = new_key();
        let owned: Vec<String> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(owned).unwrap();
        params.distinguished_name.push(DnType::CommonName, names[0]);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.authority.0).unwrap();
        let identity = Identity {
            certificate: self.write(format!("srv/tls/{}.crt", names[0]), certificate.pem()),
            key: self.write(format!("srv/tls/{}.key", names[0]), key.serialize_pem()),
        };
        fs::set_permissions(&identity.key, fs::Permissions::from_mode(0o600)).unwrap();
        identity
    }
}
