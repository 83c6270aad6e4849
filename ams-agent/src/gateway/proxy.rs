//! The company proxy: which hosts go through it, and how to ask it for one.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::GatewayError;
use super::dns::Resolver;
use super::no_proxy::NoProxy;
use super::parse::http_head;
use super::race::race;
use crate::rules::{Host, HostName, Rules};
use crate::util::sync::lock;

/// How long the start of a run waits for the proxy's addresses.
const LOCATE_TIMEOUT: Duration = Duration::from_secs(3);
const CLOSED: &str = "this is the company proxy, which only the gateway may use";

#[derive(Default)]
pub struct Proxies {
    https: Option<Proxy>,
    http: Option<Proxy>,
    no_proxy: NoProxy,
    /// Lines for the caller, about variables that cannot be used.
    pub notices: Vec<String>,
}

pub struct Proxy {
    host: Host,
    port: u16,
    pub authorization: Option<HeaderValue>,
    addresses: Mutex<Vec<IpAddr>>,
    /// Every address that it has had.
    closed: Mutex<BTreeSet<IpAddr>>,
}

pub enum ProxyUse<'a> {
    Direct,
    Through(&'a Proxy),
    /// For ports that no proxy variable speaks of.
    DirectElseThrough(&'a Proxy),
}

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("the company proxy cannot be reached: {0}; check network.proxy or HTTPS_PROXY")]
    Unreachable(#[from] std::io::Error),
    #[error("the company proxy wants a user and password: check those in its URL")]
    Credentials,
    #[error("the company proxy refused it with status {0}: ask whoever runs the proxy")]
    Refused(u16),
    #[error("the company proxy's answer is not HTTP: check network.proxy or HTTPS_PROXY")]
    Garbled,
}

impl Proxies {
    pub fn new(
        configured: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, GatewayError> {
        let either_case = |name: &str| {
            let value = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
            value(&name.to_ascii_lowercase()).or_else(|| value(name))
        };
        let mut notices = Vec::new();
        let mut choose = |name| {
            if let Some(url) = configured {
                return Proxy::parse(url).map(Some).ok_or(GatewayError::Proxy);
            }
            let mut names = [name, "ALL_PROXY"].into_iter();
            let Some((name, url)) = names.find_map(|name| Some((name, either_case(name)?))) else {
                return Ok(None);
            };
            let proxy = Proxy::parse(&url);
            if proxy.is_none() {
                notices.push(format!(
                    "{name} is ignored: only an http:// proxy can be used"
                ));
            }
            Ok(proxy)
        };
        let (https, http) = (choose("HTTPS_PROXY")?, choose("HTTP_PROXY")?);
        notices.dedup();
        Ok(Self {
            https,
            http,
            no_proxy: NoProxy::parse(&either_case("NO_PROXY").unwrap_or_default()),
            notices,
        })
    }

    /// Finds the proxies' addresses, and returns what the caller should be told. A proxy that no
    /// longer resolves keeps those that it had.
    pub async fn locate(&self, resolver: &Resolver) -> Vec<String> {
        let mut notices = Vec::new();
        for proxy in self.https.iter().chain(&self.http) {
            let found = match &proxy.host {
                Host::Address(address) => vec![*address],
                Host::Name(name) => {
                    let found = timeout(LOCATE_TIMEOUT, resolver.addresses(name)).await;
                    found.unwrap_or_default()
                }
            };
            let mut addresses = lock(&proxy.addresses);
            if !found.is_empty() {
                lock(&proxy.closed).extend(&found);
                *addresses = found;
            } else if addresses.is_empty() {
                let host = &proxy.host;
                notices.push(format!(
                    "the proxy {host} does not resolve, so nothing can be reached through it"
                ));
            }
        }
        notices.dedup();
        notices
    }

    /// Whoever reaches the proxy reaches everything, so no rule may open it.
    pub fn close_in(&self, mut rules: Arc<Rules>) -> Arc<Rules> {
        for proxy in self.https.iter().chain(&self.http) {
            let addresses = lock(&proxy.closed).clone().into_iter().map(Host::Address);
            for host in addresses.chain([proxy.host.clone()]) {
                Arc::make_mut(&mut rules).protect(host, Some(proxy.port), CLOSED.to_owned());
            }
        }
        rules
    }

    pub fn may_carry(&self, name: &HostName) -> bool {
        let has_proxy = self.https.is_some() || self.http.is_some();
        has_proxy && !name.is_localhost() && !self.no_proxy.lists(name, None)
    }

    pub fn use_for(&self, name: &HostName, port: u16) -> ProxyUse<'_> {
        match (port, &self.https, &self.http) {
            _ if name.is_localhost() || self.no_proxy.lists(name, Some(port)) => ProxyUse::Direct,
            (443, Some(proxy), _) | (80, _, Some(proxy)) => ProxyUse::Through(proxy),
            (_, Some(proxy), _) | (_, _, Some(proxy)) => ProxyUse::DirectElseThrough(proxy),
            (_, None, None) => ProxyUse::Direct,
        }
    }
}

impl Proxy {
    fn parse(url: &str) -> Option<Self> {
        let matcher = Matcher::builder().all(url.trim()).build();
        let found = matcher.intercept(&Uri::from_static("http://any/"))?;
        let uri = Some(found.uri()).filter(|uri| uri.scheme_str() == Some("http"))?;
        Some(Self {
            host: uri.host()?.parse().ok()?,
            port: uri.port_u16().unwrap_or(80),
            authorization: found.basic_auth().cloned(),
            addresses: Mutex::default(),
            closed: Mutex::default(),
        })
    }

    pub async fn connect(&self) -> Result<TcpStream, ProxyError> {
        let addresses = lock(&self.addresses).clone().into_iter();
        let addresses = addresses.map(|address| SocketAddr::new(address, self.port));
        Ok(race(None, std::future::ready(addresses.collect())).await?.0)
    }

    /// A stream to `name`, which the proxy resolves.
    pub async fn tunnel(&self, name: &HostName, port: u16) -> Result<TcpStream, ProxyError> {
        let mut socket = self.connect().await?;
        let mut request = format!("CONNECT {name}:{port} HTTP/1.1\r\nHost: {name}:{port}\r\n");
        if let Some(Ok(value)) = self.authorization.as_ref().map(HeaderValue::to_str) {
            request.extend(["Proxy-Authorization: ", value, "\r\n"]);
        }
        socket.write_all((request + "\r\n").as_bytes()).await?;
        let mut answer = Vec::new();
        loop {
            // Byte by byte: what follows the head is the server's, if that speaks first.
            answer.push(socket.read_u8().await?);
            if answer.ends_with(b"\n") || answer.len() >= http_head::MAX_HEAD {
                let head = http_head::reply(&answer, true).map_err(|_| ProxyError::Garbled)?;
                match head.map(|(status, _)| status) {
                    None => {}
                    Some(200..300) => return Ok(socket),
                    Some(407) => return Err(ProxyError::Credentials),
                    Some(status) => return Err(ProxyError::Refused(status)),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(configured: Option<&str>, variables: &[(&str, &str)]) -> Proxies {
        let variable = |name: &str| Some(variables.iter().find(|v| v.0 == name)?.1.to_owned());
        Proxies::new(configured, variable).unwrap()
    }

    fn use_for(proxies: &Proxies, name: &str, port: u16) -> String {
        match proxies.use_for(&name.parse().unwrap(), port) {
            ProxyUse::Direct => "direct".to_owned(),
            ProxyUse::Through(proxy) => proxy.host.to_string(),
            ProxyUse::DirectElseThrough(proxy) => format!("direct, {}", proxy.host),
        }
    }

    #[test]
    fn the_policy_beats_the_variables_and_no_proxy_beats_both() {
        let variables = [
            ("HTTPS_PROXY", "a.test:3128"),
            ("no_proxy", "*.corp.test, b.test"),
        ];
        let inherited = proxies(None, &variables);
        assert_eq!(use_for(&inherited, "api.test", 443), "a.test");
        assert_eq!(use_for(&inherited, "api.test", 80), "direct, a.test");
        let configured = proxies(Some("http://u:p@p.test:3128"), &variables);
        assert_eq!(use_for(&configured, "api.test", 80), "p.test");
        for name in ["wiki.corp.test", "x.b.test", "localhost"] {
            assert_eq!(use_for(&configured, name, 443), "direct");
        }
    }

    #[test]
    fn an_unusable_proxy_is_an_error_in_the_policy_and_a_notice_in_a_variable() {
        assert!(Proxies::new(Some("socks5://a.test"), |_| None).is_err());
        let inherited = proxies(None, &[("ALL_PROXY", "socks5://u:hidden@a.test")]);
        assert_eq!(use_for(&inherited, "api.test", 443), "direct");
        assert!(inherited.notices[0].starts_with("ALL_PROXY is ignored"));
    }
}
