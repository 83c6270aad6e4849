//! The server's side of TLS.

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[expect(deprecated, reason = "ring has no post-quantum key exchange")]
pub fn server_config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<ServerConfig, rustls::Error> {
    let builder = ServerConfig::builder().with_no_client_auth();
    builder.with_single_cert(chain, key)
}
