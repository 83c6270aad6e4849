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

/// For other machines. `proxy` is the policy's, which wins over the variables as it does in the gateway.
pub fn outside(proxy: Option<&str>) -> reqwest::Result<reqwest::ClientBuilder> {
    let client = client().user_agent(concat!("ams/", env!("CARGO_PKG_VERSION")));
    Ok(match proxy {
        Some(url) => client.proxy(reqwest::Proxy::all(url)?.no_proxy(reqwest::NoProxy::from_env())),
        None => client,
    })
}
