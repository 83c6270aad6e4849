//! Whom the gateway trusts upstream, and how the attempt's clients come to trust the gateway.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Each of these replaces its client's roots, so its file must hold the caller's as well.
const REPLACING: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "CONDA_SSL_VERIFY",
];
/// These add to the client's roots. A small file keeps Node's start fast.
const ADDING: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Writes the caller's roots and `authority` into `directory`, and returns the trust variables.
pub fn publish(authority: &str, directory: &Path) -> io::Result<Vec<(String, String)>> {
    fs::create_dir_all(directory)?;
    let mut variables = Vec::new();
    for (file, names, sources) in [
        ("ca-bundle.pem", &REPLACING[..], callers_files()),
        ("ca-extra.pem", &ADDING[..], named_by(&ADDING).collect()),
    ] {
        let path = directory.join(file);
        let bundle: String = certificates_in(&sources).iter().map(to_pem).collect();
        fs::write(&path, bundle + authority)?;
        let variable = |name: &&str| (name.to_string(), path.display().to_string());
        variables.extend(names.iter().map(variable));
    }
    Ok(variables)
}

/// All that the caller's own clients trust.
pub fn callers_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates_in(&callers_files()));
    if env::var_os("SSL_CERT_DIR").is_some() || roots.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    roots
}

fn named_by(variables: &[&str]) -> impl Iterator<Item = PathBuf> {
    variables.iter().filter_map(env::var_os).map(PathBuf::from)
}

fn callers_files() -> BTreeSet<PathBuf> {
    let system = SYSTEM_BUNDLES
        .iter()
        .map(PathBuf::from)
        .find(|path| path.is_file());
    named_by(&REPLACING)
        .chain(named_by(&ADDING))
        .chain(system)
        .collect()
}

/// Certificates only: a caller's file may hold a private key too. As clients do, this passes over
/// a file that cannot be read and a block that is damaged.
fn certificates_in(files: &BTreeSet<PathBuf>) -> Vec<CertificateDer<'static>> {
    let mut found = Vec::new();
    for bytes in files.iter().filter_map(|path| fs::read(path).ok()) {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        found.extend(CertificateDer::pem_slice_iter(text).flatten());
    }
    // The reader joins a key that lacks its last line to the certificate after it.
    found.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    found
}

fn to_pem(certificate: &CertificateDer) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate.to_vec()), config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_beside_a_certificate_is_not_copied() {
        let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let key = made.signing_key.serialize_pem();
        let (certificate, cut_key) = (made.cert.pem(), &key[..key.find("\n").unwrap() + 66]);
        let text = ["\u{feff}", &certificate, &key, cut_key, &certificate].concat();
        fs::write(&file, text).unwrap();
        let files = [file.path().to_owned(), "/missing".into()].into();
        let found: Vec<_> = certificates_in(&files).iter().map(to_pem).collect();
        assert_eq!(found, [certificate]);
    }
}
