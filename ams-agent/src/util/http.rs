//! ams's own HTTP requests.

/// reqwest is built without a provider of cryptography, and wants one even for plain HTTP.
pub fn client() -> reqwest::ClientBuilder {
    #[expect(
        deprecated,
        reason = "the provider is ring, which has no post-quantum key exchange"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}
