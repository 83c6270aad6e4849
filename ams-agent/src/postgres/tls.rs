//! How much of a server's certificate each `sslmode` checks.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::{Error, SslMode, Url};

/// Reads the URL's certificates and roots on another thread, since this one may serve a gateway.
pub async fn load(url: &Url) -> Result<ClientConfig, Error> {
    let url = url.clone();
    let loaded = tokio::task::spawn_blocking(move || config(&url)).await;
    loaded.map_err(std::io::Error::from)?
}

#[expect(
    deprecated,
    reason = "the provider is ring, which has no post-quantum key exchange"
)]
fn config(url: &Url) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder();
    let roots = roots(url)?;
    let verifier = Verifier {
        check_signature: roots.is_some() || url.require_channel_binding,
        check_name: url.ssl_mode == SslMode::VerifyFull || roots_are_the_systems(url),
        roots,
        algorithms: builder.crypto_provider().signature_verification_algorithms,
    };
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(certificate) = &url.ssl_cert else {
        return Ok(builder.with_no_client_auth());
    };
    let key_file = url.ssl_key.as_ref().unwrap_or(certificate);
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(unusable(key_file))?;
    let config = builder.with_client_auth_cert(read_certificates(certificate)?, key);
    config.map_err(unusable(key_file))
}

impl Url {
    /// The file of roots that libpq would use, if there is one.
    pub fn root_file(&self) -> Option<PathBuf> {
        match &self.ssl_root_cert {
            Some(path) => Some(path.clone()).filter(|path| path != Path::new("system")),
            None => Some(env::home_dir()?.join(".postgresql/root.crt")).filter(|p| p.exists()),
        }
    }
}

/// Anyone can get a certificate from a public root, so with those the name is always checked.
fn roots_are_the_systems(url: &Url) -> bool {
    let verifies = matches!(url.ssl_mode, SslMode::VerifyCa | SslMode::VerifyFull);
    url.root_file().is_none() && (verifies || url.ssl_root_cert.is_some())
}

/// As in libpq, a file of roots is used whenever there is one, whatever the mode.
fn roots(url: &Url) -> Result<Option<Arc<Roots>>, Error> {
    static SYSTEM: OnceLock<Arc<Roots>> = OnceLock::new();
    if roots_are_the_systems(url) {
        let load = || Roots::new(rustls_native_certs::load_native_certs().certs);
        return Ok(Some(SYSTEM.get_or_init(load).clone()));
    }
    let certificates = url.root_file().map(|path| read_certificates(&path));
    Ok(certificates.transpose()?.map(Roots::new))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all.map_err(unusable(path))? {
        none if none.is_empty() => Err(unusable(path)("it holds no certificate")),
        all => Ok(all),
    }
}

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::TlsFile(path.to_owned(), error.to_string())
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Self {
            store,
            certificates,
        })
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Arc<Roots>>,
    check_name: bool,
    /// Off when nothing rests on the certificate. PostgreSQL's manual makes X.509 v1 certificates,
    /// which rustls cannot read and `sslmode=require` must accept.
    check_signature: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(leaf)?;
            // A self-signed server is its own root, which libpq accepts and webpki does not.
            if !roots.certificates.contains(leaf) {
                let (store, algorithms) = (&roots.store, self.algorithms.all);
                verify_server_cert_signed_by_trust_anchor(&parsed, store, chain, now, algorithms)?;
            }
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.check_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if !self.check_signature {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
