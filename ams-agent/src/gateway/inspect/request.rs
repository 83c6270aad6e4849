//! Makes a parsed request unambiguous, or says why it cannot be.

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::{Method, Uri, Version};

use crate::gateway::parse::ParseError;
use crate::gateway::parse::http_head::{MAX_HEAD, host_of};

const UNCLEAR_HOST: ParseError =
    ParseError::Malformed("its URL and Host header must name one valid host");
const AMBIGUOUS_LENGTH: ParseError = ParseError::Malformed(
    "its length is ambiguous: send either Content-Length or Transfer-Encoding: chunked",
);
const OVERSIZED: ParseError = ParseError::Oversized {
    what: "HTTP head",
    limit: MAX_HEAD,
};

/// These make a server act on another method, path or host than the one that was checked.
const OVERRIDES: [&str; 7] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
    "x-host",
];
const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "proxy-authenticate",
    "upgrade",
];

/// The one host that a request names, in its URL, its Host header or both.
pub fn host(request: &Parts) -> Result<Option<String>, ParseError> {
    let from_url = request.uri.authority().map(|url| host_of(url.as_str()));
    let mut headers = request.headers.get_all(header::HOST).iter();
    let from_header = headers.next().map(|value| host_of(value.to_str().ok()?));
    match (from_url, from_header) {
        _ if headers.next().is_some() => Err(UNCLEAR_HOST),
        (None, None) => Ok(None),
        (Some(Some(host)), None) | (None, Some(Some(host))) => Ok(Some(host.to_owned())),
        // Servers differ on whether the URL or the header wins.
        (Some(Some(host)), Some(Some(same))) if host.eq_ignore_ascii_case(same) => {
            Ok(Some(host.to_owned()))
        }
        _ => Err(UNCLEAR_HOST),
    }
}

pub fn check(request: &Parts) -> Result<(), ParseError> {
    let headers = &request.headers;
    let lines = headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 4);
    let target = request.uri.path_and_query();
    if target.map_or(0, |path| path.as_str().len()) + lines.sum::<usize>() > MAX_HEAD {
        return Err(OVERSIZED);
    }
    // TRACE returns the request, with the credentials that the gateway added.
    let method = request.method.as_str().to_ascii_uppercase();
    if [Method::CONNECT.as_str(), Method::TRACE.as_str(), "TRACK"].contains(&&*method) {
        return Err(ParseError::Malformed(
            "CONNECT and TRACE are never passed on",
        ));
    }
    let mut codings = headers.get_all(header::TRANSFER_ENCODING).iter();
    match (codings.next(), codings.next()) {
        (None, _) => Ok(()),
        (Some(only), None)
            if only.as_bytes().eq_ignore_ascii_case(b"chunked")
                && !headers.contains_key(header::CONTENT_LENGTH) =>
        {
            Ok(())
        }
        _ => Err(AMBIGUOUS_LENGTH),
    }
}

pub fn check_overrides(headers: &HeaderMap) -> Result<(), ParseError> {
    let overrides =
        |name: &header::HeaderName| OVERRIDES.contains(&&*name.as_str().replace('_', "-"));
    match headers.keys().any(overrides) {
        true => Err(ParseError::Malformed(
            "a header overrides its method, path or host",
        )),
        false => Ok(()),
    }
}

/// Drops what concerns only one hop, except an upgrade that may go through.
pub fn strip_hop_by_hop(headers: &mut HeaderMap, may_upgrade: bool) {
    let upgrade = headers.get(header::UPGRADE).cloned();
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    if let Some(upgrade) = upgrade.filter(|offer| may_upgrade && !offers_h2c(offer.as_bytes())) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, upgrade);
    }
}

/// After an upgrade to cleartext HTTP/2, later requests could name any host unseen.
fn offers_h2c(value: &[u8]) -> bool {
    let value = value.to_ascii_lowercase();
    let mut offers = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    offers.any(|offer| offer.starts_with(b"h2") || offer.starts_with(b"http/"))
}

/// How the target of a request is spelled for the next hop.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Http1,
    Http1ToProxy,
    Http2,
}

/// Addresses a request to `base_url`, such as `https://example.com`.
pub fn address(request: &mut Parts, base_url: &str, form: Form) -> Result<(), http::Error> {
    let path = request.uri.path_and_query();
    let path = path.map_or("/", |path| path.as_str());
    let whole: Uri = format!("{base_url}{path}").parse()?;
    if form == Form::Http2 {
        request.headers.remove(header::HOST);
        (request.uri, request.version) = (whole, Version::HTTP_2);
        return Ok(());
    }
    let host = whole.authority().map_or("", |authority| authority.as_str());
    request.headers.insert(header::HOST, host.parse()?);
    // HTTP/2 may split cookies over several fields.
    let cookies = request.headers.get_all(header::COOKIE).iter();
    let cookies: Vec<_> = cookies.map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))?;
        request.headers.insert(header::COOKIE, joined);
    }
    request.uri = match form {
        Form::Http1 => path.parse()?,
        _ => whole,
    };
    request.version = Version::HTTP_11;
    Ok(())
}
