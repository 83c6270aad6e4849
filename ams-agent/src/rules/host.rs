//! Host names and addresses, each in one spelling.

use std::borrow::{Borrow, Cow};
use std::net::IpAddr;
use std::str::FromStr;

use ams_ebpf_common::Address;
use derive_more::Display;

use super::RuleError;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// Lower-case ASCII without a trailing dot. An international name is held as punycode.
#[derive(Clone, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct HostName(String);

impl HostName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `localhost` and the names beneath it, which always mean loopback (RFC 6761).
    pub fn is_localhost(&self) -> bool {
        self.0 == "localhost" || self.0.ends_with(".localhost")
    }

    /// For `a.b.c`: `b.c`, then `c`.
    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('.').map(|(dot, _)| &self.0[dot + 1..])
    }
}

impl FromStr for HostName {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let invalid = || RuleError::Name(text.to_owned());
        let ascii = if text.is_ascii() {
            Cow::Borrowed(text)
        } else {
            Cow::Owned(idna::domain_to_ascii(text).map_err(|_| invalid())?)
        };
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        let letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        let label =
            |label: &str| (1..=MAX_LABEL).contains(&label.len()) && label.bytes().all(letter);
        if name.len() > MAX_NAME || name.starts_with('-') || !name.split('.').all(label) {
            return Err(invalid());
        }
        let name = name.to_ascii_lowercase();
        // Resolvers read `127.1` and `0x7f000001` as addresses, so those are never names.
        let last = name.rsplit('.').next().unwrap_or_default();
        let numeric = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if numeric {
            return Err(RuleError::Address(text.to_owned()));
        }
        Ok(Self(name))
    }
}

impl Borrow<str> for HostName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Host {
    Name(HostName),
    Address(IpAddr),
}

impl FromStr for Host {
    type Err = RuleError;

    /// An IPv6 address may come with or without brackets.
    fn from_str(text: &str) -> Result<Self, RuleError> {
        let bare = text.strip_prefix('[').and_then(|t| t.strip_suffix(']'));
        match bare.unwrap_or(text).parse::<IpAddr>() {
            Ok(address) => Ok(Self::Address(address.to_canonical())),
            Err(_) if bare.is_some() || text.contains(':') => {
                Err(RuleError::Address(text.to_owned()))
            }
            Err(_) => text.parse().map(Self::Name),
        }
    }
}

/// Where the kernel sends packets for `address`: IPv4-mapped is IPv4, unspecified is loopback.
pub(super) fn routed(address: IpAddr) -> IpAddr {
    Address::from(address).routed().into()
}
