//! The heads of HTTP/1 messages: which host a request is for, and where each message ends.
//!
//! The relay passes bytes on as they came, so whatever a server could read differently is refused.

use std::ops::Range;

use httparse::{EMPTY_HEADER, Header, Status};

use super::body::Body;
use super::{ParseError, Parsed};

pub const MAX_HEAD: usize = 64 * 1024;
pub const MAX_HEADERS: usize = 256;

pub const UNCLEAR_HOST: ParseError =
    ParseError::Malformed("its URL and Host header must name one valid host");
pub const AMBIGUOUS_LENGTH: ParseError = ParseError::Malformed(
    "its length is ambiguous: send either Content-Length or Transfer-Encoding: chunked",
);
pub const OVERSIZED: ParseError = ParseError::Oversized {
    what: "HTTP head",
    limit: MAX_HEAD,
};

#[derive(Debug, Eq, PartialEq)]
pub struct RequestHead {
    pub length: usize,
    /// Without its port.
    pub host: Option<String>,
    pub body: Body,
    /// The reply to a HEAD has no body, whatever its headers say.
    pub is_head: bool,
    pub wants_upgrade: bool,
    /// Lines that offer cleartext HTTP/2, in which later requests could name any host unseen.
    pub h2c_offers: Vec<Range<usize>>,
}

#[derive(Debug, Eq, PartialEq)]
pub struct ResponseHead {
    pub length: usize,
    pub status: u16,
    pub body: Body,
}

pub fn request(bytes: &[u8]) -> Parsed<RequestHead> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let length = match head.parse(bytes) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return incomplete(bytes),
        Err(httparse::Error::TooManyHeaders) => {
            return Err(ParseError::Malformed("it has over 256 HTTP headers"));
        }
        Err(_) if bytes.windows(6).any(|text| text == b"HTTP/1") => {
            return Err(ParseError::Malformed("its HTTP head is malformed"));
        }
        Err(_) => return Err(ParseError::Foreign),
    };
    let (method, target) = (head.method.unwrap_or(""), head.path.unwrap_or(""));
    if method.eq_ignore_ascii_case("CONNECT") {
        return Err(ParseError::Malformed(
            "CONNECT would make the server a proxy: connect to the host itself",
        ));
    }
    let mut lines = bytes[..length].split_inclusive(|byte| *byte == b'\n');
    if !lines.all(|line| line.ends_with(b"\r\n")) {
        return Err(ParseError::Malformed(
            "a line of its HTTP head lacks its CR",
        ));
    }
    Ok(Some(RequestHead {
        length,
        host: host(target, head.headers)?,
        body: request_body(head.headers, head.version == Some(1))?,
        is_head: method == "HEAD",
        wants_upgrade: values(head.headers, "upgrade").any(|offer| !offers_h2c(offer)),
        h2c_offers: h2c_offers(&bytes[..length]),
    }))
}

pub fn response(bytes: &[u8], to_head: bool) -> Parsed<ResponseHead> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let length = match head.parse(bytes) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return incomplete(bytes),
        Err(_) => return Err(ParseError::Foreign),
    };
    let status = head.code.unwrap_or_default();
    let body = if to_head || matches!(status, ..200 | 204 | 304) {
        Body::Length(0)
    } else if let Some(coding) = values(head.headers, "transfer-encoding").last() {
        if coding.to_ascii_lowercase().ends_with(b"chunked") {
            Body::chunked()
        } else {
            Body::UntilClose
        }
    } else {
        content_length(head.headers)?.map_or(Body::UntilClose, Body::Length)
    };
    Ok(Some(ResponseHead {
        length,
        status,
        body,
    }))
}

/// The host of `host[:port]`, if that is all that the text holds.
pub fn host_of(authority: &str) -> Option<&str> {
    let (host, port) = match authority.rsplit_once(':') {
        Some(parts) if !authority.ends_with(']') => parts,
        _ => (authority, ""),
    };
    let plain = match host.strip_prefix('[').and_then(|v6| v6.strip_suffix(']')) {
        Some(v6) => v6.parse::<std::net::Ipv6Addr>().is_ok(),
        None => (host.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)),
    };
    (plain && !host.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit())).then_some(host)
}

fn incomplete<T>(bytes: &[u8]) -> Parsed<T> {
    if bytes.len() >= MAX_HEAD {
        return Err(OVERSIZED);
    }
    Ok(None)
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(|h| h.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii())
}

fn host(target: &str, headers: &[Header]) -> Result<Option<String>, ParseError> {
    let mut named = values(headers, "host").map(|value| str::from_utf8(value).ok());
    let from_header = named
        .next()
        .map(|text| text.and_then(host_of).ok_or(UNCLEAR_HOST));
    let from_header = from_header.transpose()?;
    if named.next().is_some() {
        return Err(UNCLEAR_HOST);
    }
    if target.starts_with('/') || target == "*" {
        return Ok(from_header.map(str::to_owned));
    }
    // Servers differ on whether the URL or the header wins.
    let authority = target.split_once("://").and_then(|(scheme, rest)| {
        let web = ["http", "ws"]
            .iter()
            .any(|s| s.eq_ignore_ascii_case(scheme));
        rest.split(['/', '?']).next().filter(|_| web)
    });
    let from_url = authority.and_then(host_of);
    let agreed = from_url.filter(|url| from_header.is_none_or(|h| h.eq_ignore_ascii_case(url)));
    agreed.map(|host| Some(host.to_owned())).ok_or(UNCLEAR_HOST)
}

fn request_body(headers: &[Header], is_http11: bool) -> Result<Body, ParseError> {
    let length = content_length(headers)?;
    let mut codings = values(headers, "transfer-encoding");
    match (codings.next(), codings.next(), length) {
        (None, _, length) => Ok(Body::Length(length.unwrap_or(0))),
        (Some(coding), None, None) if is_http11 && coding.eq_ignore_ascii_case(b"chunked") => {
            Ok(Body::chunked())
        }
        _ => Err(AMBIGUOUS_LENGTH),
    }
}

fn content_length(headers: &[Header]) -> Result<Option<u64>, ParseError> {
    let number = |value: &[u8]| {
        let digits = value.iter().all(u8::is_ascii_digit).then_some(value)?;
        str::from_utf8(digits).ok()?.parse().ok()
    };
    let mut lengths = values(headers, "content-length").map(number);
    match lengths.next() {
        None => Ok(None),
        Some(Some(first)) if lengths.all(|other| other == Some(first)) => Ok(Some(first)),
        Some(_) => Err(ParseError::Malformed(
            "its Content-Length is not one number",
        )),
    }
}

/// Whether the value of an `Upgrade` header offers HTTP/2.
pub fn offers_h2c(value: &[u8]) -> bool {
    let value = value.to_ascii_lowercase();
    let mut offers = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    offers.any(|offer| offer.starts_with(b"h2") || offer.starts_with(b"http/"))
}

fn h2c_offers(head: &[u8]) -> Vec<Range<usize>> {
    let mut end = 0;
    let lines = head.split_inclusive(|byte| *byte == b'\n');
    let offers = lines.filter_map(|line| {
        end += line.len();
        let (name, value) = line.split_at_checked("upgrade:".len())?;
        (name.eq_ignore_ascii_case(b"upgrade:") && offers_h2c(value)).then(|| end - line.len()..end)
    });
    offers.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Parsed<RequestHead> {
        request(format!("{}\r\n\r\n", text.replace('|', "\r\n")).as_bytes())
    }

    #[test]
    fn the_host_comes_from_the_header_or_the_url() {
        for (text, host) in [
            ("GET / HTTP/1.1|hOsT:  a.test:80 ", Some("a.test")),
            ("GET http://a.test?x HTTP/1.1|Host: A.test", Some("a.test")),
            ("GET http://a.test/ HTTP/1.0", Some("a.test")),
            ("OPTIONS * HTTP/1.1|Host: [::1]", Some("[::1]")),
            ("GET / HTTP/1.0", None),
        ] {
            assert_eq!(parse(text).unwrap().unwrap().host.as_deref(), host);
        }
    }

    #[test]
    fn what_a_server_could_read_differently_is_malformed() {
        for text in [
            "GET / HTTP/1.1|Host: a.test|Host: b.test",
            "GET / HTTP/1.1|Host: a.test|Host : b.test",
            "GET / HTTP/1.1|Host: a.test| b.test",
            "GET / HTTP/1.1|Host: a.test:80@b.test",
            "GET / HTTP/1.1|Host: a.test, b.test",
            "GET / HTTP/1.1|X: y\nHost: a.test",
            "GET  / HTTP/1.1|Host: a.test",
            "GET http://b.test/ HTTP/1.1|Host: a.test",
            "GET http://a.test@b.test/ HTTP/1.1|Host: a.test",
            "GET @b.test/ HTTP/1.1|Host: a.test",
            "CONNECT a.test:443 HTTP/1.1|Host: a.test",
            "PUT / HTTP/1.1|Content-Length: 1|Content-Length: 2",
            "PUT / HTTP/1.1|Content-Length: +1",
            "PUT / HTTP/1.1|Content-Length: 1|Transfer-Encoding: chunked",
            "PUT / HTTP/1.1|Transfer-Encoding: gzip, chunked",
            "PUT / HTTP/1.0|Transfer-Encoding: chunked",
        ] {
            assert!(
                matches!(parse(text), Err(ParseError::Malformed(_))),
                "{text}"
            );
        }
    }

    #[test]
    fn other_protocols_are_foreign_and_heads_are_bounded() {
        assert_eq!(request(b"SSH-2.0-OpenSSH_9\r\n"), Err(ParseError::Foreign));
        assert_eq!(request(b"GET / HTTP/1.1\r\nHost: a"), Ok(None));
        let long = format!("GET / HTTP/1.1|X: {}", "x".repeat(MAX_HEAD));
        assert_eq!(parse(&long), Err(OVERSIZED));
    }

    #[test]
    fn an_h2c_offer_is_no_upgrade() {
        let head = parse("GET / HTTP/1.1|Upgrade: h2c").unwrap().unwrap();
        assert_eq!(
            (head.wants_upgrade, &head.h2c_offers[0]),
            (false, &(16..30))
        );
        let head = parse("GET / HTTP/1.1|Upgrade: websocket").unwrap().unwrap();
        assert!(head.wants_upgrade && head.h2c_offers.is_empty());
    }

    #[test]
    fn replies_are_framed() {
        for (text, to_head, body) in [
            ("200 OK\r\nContent-Length: 5", false, Body::Length(5)),
            ("200 OK\r\nContent-Length: 5", true, Body::Length(0)),
            ("304 OK\r\nContent-Length: 5", false, Body::Length(0)),
            (
                "200 OK\r\nTransfer-Encoding: chunked",
                false,
                Body::chunked(),
            ),
            ("200 OK", false, Body::UntilClose),
        ] {
            let bytes = format!("HTTP/1.1 {text}\r\n\r\n");
            let head = response(bytes.as_bytes(), to_head).unwrap().unwrap();
            assert_eq!(head.body, body, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::gateway::parse::seeded())]

        #[test]
        fn a_cut_head_asks_for_more_or_gives_the_whole_answer(
            text in "(GET|PUT) (/|http://a/) HTTP/1\\.[01]\r\n\
                ((Host: [ab]|Content-Length: [12]|Upgrade: h2c|X: y)\r\n){0,3}\r\n[a\r\n]{0,4}"
        ) {
            let (whole, end) = (request(text.as_bytes()), text.find("\r\n\r\n").unwrap() + 4);
            for cut in 0..text.len() {
                let part = request(&text.as_bytes()[..cut]);
                prop_assert_eq!(&part, if cut < end { &Ok(None) } else { &whole });
            }
        }
    }
}
