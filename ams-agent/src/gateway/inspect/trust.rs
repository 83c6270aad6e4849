//! Whom the gateway trusts upstream, and how the attempt's clients come to trust the gateway.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::profiles::{BUNDLE, EXTRA, trust_variables};
use crate::util::fs::resolved;
use crate::util::outside::Outside;
use crate::util::small_files;
use crate::util::tls::system_bundle;

/// A bundle replaces its client's roots, so it holds the caller's as well. The extra file adds to
/// them, and is small, which keeps Node's start fast. The keystore is Java's bundle.
pub const FILES: [(&str, &str); 3] = [
    (BUNDLE, "ca-bundle.pem"),
    (EXTRA, "ca-extra.pem"),
    ("{keystore}", "ca-bundle.jks"),
];

/// Writes the caller's roots and `authority` into `directory`, as [`FILES`].
pub fn publish(authority: &str, bundles: &[PathBuf], directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let own = Vec::from_iter(CertificateDer::pem_slice_iter(authority.as_bytes()).flatten());
    let [all, extra] = [callers_files(bundles), named_by(EXTRA).collect()]
        .map(|files| [certificates_in(&files), own.clone()].concat());
    let pem = |certificates: &[_]| String::from_iter(certificates.iter().map(to_pem)).into_bytes();
    let mut files = FILES.iter().zip([
        pem(&all),
        pem(&extra),
        keystore(&[javas_roots(), all].concat()),
    ]);
    files.try_for_each(|((_, name), bytes)| fs::write(directory.join(name), bytes))
}

/// Those of the caller's Java, into which a company's CA is often imported by hand. Both formats of
/// that file hold them as plain DER.
fn javas_roots() -> Vec<CertificateDer<'static>> {
    let on_path = || {
        Some(
            resolved(&Outside::of_caller().find("java")?)
                .parent()?
                .parent()?
                .to_owned(),
        )
    };
    let home = env::var_os("JAVA_HOME").map(PathBuf::from).or_else(on_path);
    let files = home
        .iter()
        .flat_map(|home| ["lib", "jre/lib"].map(|lib| home.join(lib).join("security/cacerts")));
    let mut found = Vec::new();
    for bytes in files.filter_map(|path| small_files::read(&path).ok()?) {
        // A sequence whose length has two bytes, and that starts with another.
        let certificate = |at: usize| match bytes.get(at..at + 6)? {
            &[_, _, high, low, 0x30, 0x81 | 0x82] => {
                bytes.get(at..at + 4 + usize::from(u16::from_be_bytes([high, low])))
            }
            _ => None,
        };
        let all = memchr::memmem::find_iter(&bytes, &[0x30, 0x82]).filter_map(certificate);
        found.extend(
            all.map(|der| CertificateDer::from(der.to_vec()))
                .filter(is_root),
        );
    }
    found
}

fn is_root(certificate: &CertificateDer<'static>) -> bool {
    RootCertStore::empty().add(certificate.clone()).is_ok()
}

/// In the JKS format, which every Java reads. Without a password it checks no digest.
fn keystore(certificates: &[CertificateDer]) -> Vec<u8> {
    const TRUSTED: u32 = 2;
    let number = |number: usize| (number as u32).to_be_bytes();
    let text = |text: &str| [&number(text.len())[2..], text.as_bytes()].concat();
    let mut bytes = [number(0xfeed_feed), number(2), number(certificates.len())].concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        let (alias, date, size) = (text(&alias.to_string()), [0; 8], number(certificate.len()));
        bytes.extend(
            [
                &TRUSTED.to_be_bytes()[..],
                &alias,
                &date,
                &text("X.509"),
                &size,
                certificate,
            ]
            .concat(),
        );
    }
    bytes
}

/// All that the caller's own clients trust.
pub fn callers_roots(bundles: &[PathBuf]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates_in(&callers_files(bundles)));
    if env::var_os("SSL_CERT_DIR").is_some() || roots.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    roots
}

fn named_by(placeholder: &str) -> impl Iterator<Item = PathBuf> {
    trust_variables(placeholder)
        .filter_map(env::var_os)
        .map(PathBuf::from)
}

fn callers_files(bundles: &[PathBuf]) -> BTreeSet<PathBuf> {
    named_by(BUNDLE)
        .chain(named_by(EXTRA))
        .chain(bundles.iter().cloned())
        .chain(system_bundle())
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
    found.retain(is_root);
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
