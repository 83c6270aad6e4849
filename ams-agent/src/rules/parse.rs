//! Rules and destinations from text, as people type and paste them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::error::{MAX_RULE, RuleError};
use super::{Host, Ports, Requests, Rule, Target, foreign, request};
use crate::types::event::Protocol;

/// The pieces of `[METHODS] [SCHEME://][USER@]HOST[:PORT][/PATH] [PATH...]`.
struct Parts<'a> {
    methods: Vec<&'a str>,
    scheme: Option<String>,
    target: Target,
    ports: Ports,
    url_path: Option<&'a str>,
    paths: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Result<Self, RuleError> {
        if text.len() > MAX_RULE {
            return Err(RuleError::TooLong);
        }
        let invisible = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
        // Word processors curl quotes, which YAML then takes for part of the text.
        let words = foreign::unwrapped(text.trim().trim_matches(['“', '”', '‘', '’']))
            .split(invisible)
            .filter(|word| !word.is_empty());
        let (paths, words): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('/'));
        let (methods, place) = match words[..] {
            [] if paths.is_empty() => return Err(RuleError::Empty),
            [] => return Err(RuleError::Name(text.to_owned())),
            [place] => (Vec::new(), place),
            [methods, place] if !methods.contains(['.', ':']) => {
                (methods.split(',').collect(), place)
            }
            _ => return Err(RuleError::Several(text.to_owned())),
        };
        let (mut scheme, rest) = match place.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, place),
        };
        let (authority, mut url_path) = split_authority(rest);
        let (user, mut authority) = match authority.rsplit_once('@') {
            Some((_, host)) => (true, host),
            None => (false, authority),
        };
        // git's `user@host:path`.
        if let (None, true, Some((host, first))) = (&scheme, user, authority.rsplit_once(':'))
            && (url_path.is_some() || first.parse::<u16>().is_err())
        {
            (scheme, authority, url_path) = (Some("ssh".to_owned()), host, None);
        }
        let (host, port) = split_port(authority);
        let ports = match port {
            None => Ports::Unstated,
            Some("*") => Ports::Any,
            Some(port) => match port.parse() {
                Ok(number @ 1..) => Ports::One(number),
                _ => return Err(RuleError::Port(port.to_owned())),
            },
        };
        Ok(Self {
            methods,
            scheme,
            target: target(host)?,
            ports,
            url_path,
            paths,
        })
    }

    fn protocol(&self) -> Option<Protocol> {
        match self.scheme.as_deref()? {
            "tcp" => Some(Protocol::Tcp),
            "udp" => Some(Protocol::Udp),
            _ => None,
        }
    }

    /// The stated port, else the scheme's own. The web's schemes leave it unstated.
    fn ports(&self) -> Result<Ports, RuleError> {
        let (Ports::Unstated, Some(scheme)) = (self.ports, &self.scheme) else {
            return Ok(self.ports);
        };
        Ok(Ports::One(
            match scheme.rsplit('+').next().unwrap_or_default() {
                "https" | "http" | "wss" | "ws" | "tcp" | "udp" => return Ok(Ports::Unstated),
                "ssh" | "sftp" => 22,
                "git" => 9418,
                "postgres" | "postgresql" => 5432,
                "mysql" => 3306,
                "redis" | "rediss" => 6379,
                "mongodb" => 27017,
                _ => return Err(RuleError::NeedsPort(format!("{scheme}://{}", self.target))),
            },
        ))
    }
}

/// A slash after an address starts a prefix length; any other starts a path.
fn split_authority(text: &str) -> (&str, Option<&str>) {
    let Some(end) = text.find(['/', '?', '#']) else {
        return (text, None);
    };
    let (before, after) = text.split_at(end);
    let after_address = before.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let digit_follows = after.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    if after_address && after.starts_with('/') && digit_follows {
        return (text, None);
    }
    let path = after.split(['?', '#']).next();
    (before, path.filter(|path| path.len() > 1))
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        // The colons of a bare IPv6 address or range are its own.
        Some((host, port)) if !host.contains(':') || host.contains([']', '/']) || port == "*" => {
            (host, Some(port))
        }
        _ => (authority, None),
    }
}

fn target(host: &str) -> Result<Target, RuleError> {
    if host.contains(',') {
        return Err(RuleError::Several(host.to_owned()));
    }
    match host.split_once('.').filter(|(_, rest)| !rest.contains('*')) {
        Some(("*", parent)) => return parent.parse().map(Target::Subdomains),
        Some(("" | "**", domain)) => return domain.parse().map(Target::Domain),
        _ if host.contains('*') => return Err(foreign::misplaced_wildcard(host)),
        _ => {}
    }
    if !host.contains('/') {
        return host.parse::<Host>().map(Target::from);
    }
    // `IpNet` alone would read the ambiguous `010.0.0.0/8`.
    let range = host
        .replace(['[', ']'], "")
        .split_once('/')
        .and_then(|(address, length)| IpNet::new(address.parse().ok()?, length.parse().ok()?).ok());
    let range = range
        .ok_or_else(|| RuleError::Address(host.to_owned()))?
        .trunc();
    if range.prefix_len() == range.max_prefix_len() {
        return Ok(Host::Address(range.addr()).into());
    }
    let mapped =
        |v6: Ipv6Addr| IpNet::new(v6.to_ipv4_mapped()?.into(), range.prefix_len() - 96).ok();
    Ok(Target::Range(match range {
        IpNet::V6(v6) => mapped(v6.addr()).unwrap_or(range),
        IpNet::V4(_) => range,
    }))
}

impl Rule {
    /// Reads a deny rule, which may be as broad as it likes.
    pub fn denial(text: &str) -> Result<Self, RuleError> {
        let parts = Parts::split(text).map_err(|error| foreign::explain(text).unwrap_or(error))?;
        // A pasted URL means its host. After a method, its path is meant too.
        let url_path = parts.url_path.filter(|_| !parts.methods.is_empty());
        let requests = Requests::new(&parts.methods, parts.paths.iter().chain(&url_path))?;
        let (ports, protocol) = (parts.ports()?, parts.protocol());
        let mut rule = Self::new(parts.target, ports);
        rule.protocol = protocol;
        rule.narrowed(requests)
    }

    /// The path of a pasted URL, which its rule leaves out.
    pub fn unread_path(text: &str) -> Option<&str> {
        let parts = text.contains('/').then(|| Parts::split(text).ok())??;
        let is_web = matches!(parts.scheme.as_deref(), None | Some("http" | "https"));
        parts
            .url_path
            .filter(|_| is_web && parts.methods.is_empty() && parts.paths.is_empty())
    }

    /// The allow rule for a URL's host and port.
    pub fn for_origin(url: &url::Url) -> Result<Self, RuleError> {
        url.origin().ascii_serialization().parse()
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    /// Reads an allow rule.
    fn from_str(text: &str) -> Result<Self, RuleError> {
        let mut rule = Self::denial(text)?;
        rule.protocol.take_if(|protocol| *protocol == Protocol::Tcp);
        if rule.is_udp() && rule.ports == Ports::Unstated {
            return Err(RuleError::NeedsPort(rule.to_string()));
        }
        match &rule.target {
            Target::Subdomains(parent) | Target::Domain(parent) if parent.is_public_suffix() => {
                Err(RuleError::PublicSuffix(parent.to_string()))
            }
            _ => Ok(rule),
        }
    }
}

/// One place to connect to, and perhaps one request to make there.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
    pub protocol: Protocol,
    pub method: Option<&'static str>,
    pub path: Option<String>,
}

impl FromStr for Destination {
    type Err = RuleError;

    /// Without a port or a scheme it means TCP 443.
    fn from_str(text: &str) -> Result<Self, RuleError> {
        let parts = Parts::split(text)?;
        let pattern = || RuleError::NotOneDestination(text.to_owned());
        let port = match (parts.ports()?, parts.scheme.as_deref()) {
            (Ports::One(port), _) => port,
            (Ports::Unstated, Some(s)) if s.ends_with("http") || s == "ws" => 80,
            (Ports::Unstated, _) => 443,
            (Ports::Any, _) => return Err(pattern()),
        };
        if parts.methods.len() > 1 || parts.paths.len() > 1 {
            return Err(pattern());
        }
        let method = parts.methods.first().map(|text| request::method(text));
        let path = parts.paths.first().copied().or(parts.url_path);
        Ok(Self {
            port,
            protocol: parts.protocol().unwrap_or(Protocol::Tcp),
            method: method.transpose()?,
            path: path.map(str::to_owned),
            host: parts.target.host().ok_or_else(pattern)?,
        })
    }
}

/// Another name of a server.
#[derive(Debug, PartialEq)]
pub struct Alias {
    pub host: Host,
    /// `None` unless the text states one, or its scheme has one of its own.
    pub port: Option<u16>,
}

impl FromStr for Alias {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let Destination { host, port, .. } = text.parse()?;
        let is_stated = Parts::split(text)?.ports()? != Ports::Unstated;
        let port = is_stated.then_some(port);
        Ok(Self { host, port })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = self.method {
            write!(f, "{method} ")?;
        }
        let place = Rule::for_port(self.host.clone(), self.port, self.protocol);
        write!(f, "{place}{}", self.path.as_deref().unwrap_or_default())
    }
}
