//! As much of HTTP/1 as the relay needs to pass a simple request, and its reply, untouched.
//!
//! A request is simple if it can be read in one way only. Nothing here judges the others: they go
//! to hyper, which frames them anew, and to the rules in `inspect/request.rs`.

use httparse::{EMPTY_HEADER, Header, Status};

use super::{ParseError, Parsed};

pub const MAX_HEAD: usize = 64 * 1024;
pub const MAX_HEADERS: usize = 256;
/// How cleartext HTTP/2 begins.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

#[derive(Debug, Eq, PartialEq)]
pub struct SimpleRequest {
    /// Of the head and the body together.
    pub length: u64,
    /// Without its port.
    pub host: Option<String>,
    /// The reply to a HEAD has no body, whatever its headers say.
    pub is_head: bool,
}

/// The head of a reply, or some chunks of its body.
#[derive(Debug, Eq, PartialEq)]
pub struct Piece {
    /// It may reach beyond the bytes that have arrived.
    pub length: u64,
    pub next: Next,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Next {
    /// Another head, as after `100 Continue`.
    Head,
    Chunks,
    /// Whatever the server sends until it closes.
    Rest,
    Nothing,
}

pub fn request(bytes: &[u8]) -> Parsed<SimpleRequest> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let is_http = || bytes.starts_with(HTTP2_PREFACE) || bytes.windows(6).any(|w| w == b"HTTP/1");
    match head.parse(bytes) {
        Ok(Status::Complete(length)) => {
            let request = simple(&head, &bytes[..length]);
            request.map(Some).ok_or(ParseError::NotSimple)
        }
        Ok(Status::Partial) => incomplete(bytes),
        Err(_) if is_http() => Err(ParseError::NotSimple),
        Err(_) => Err(ParseError::Foreign),
    }
}

fn simple(head: &httparse::Request, text: &[u8]) -> Option<SimpleRequest> {
    let (method, target, headers) = (head.method?, head.path?, &*head.headers);
    let lacks = |name| values(headers, name).next().is_none();
    let mut lines = text.split_inclusive(|byte| *byte == b'\n');
    let is_simple = lines.all(|line| line.ends_with(b"\r\n"))
        && !method.eq_ignore_ascii_case("CONNECT")
        && (target.starts_with('/') || target == "*")
        && lacks("transfer-encoding")
        && lacks("upgrade");
    let mut hosts = values(headers, "host");
    let host = match (hosts.next(), hosts.next()) {
        (None, _) => None,
        (Some(only), None) => Some(host_of(str::from_utf8(only).ok()?)?.to_owned()),
        _ => return None,
    };
    let body = content_length(headers).ok()?.unwrap_or(0);
    is_simple.then_some(SimpleRequest {
        length: body.checked_add(text.len() as u64)?,
        host,
        is_head: method == "HEAD",
    })
}

/// A reply's status, and its head together with a body whose length it gives.
pub fn reply(bytes: &[u8], to_head: bool) -> Parsed<(u16, Piece)> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let Status::Complete(length) = head.parse(bytes).or(Err(ParseError::Foreign))? else {
        return incomplete(bytes);
    };
    let status = head.code.ok_or(ParseError::Foreign)?;
    let (body, next) = match (status, values(head.headers, "transfer-encoding").last()) {
        // No simple request asks for another protocol.
        (101, _) => (0, Next::Rest),
        (..200, _) => (0, Next::Head),
        _ if to_head || matches!(status, 204 | 304) => (0, Next::Nothing),
        (_, Some(coding)) if coding.to_ascii_lowercase().ends_with(b"chunked") => (0, Next::Chunks),
        (_, Some(_)) => (0, Next::Rest),
        (_, None) => content_length(head.headers)?.map_or((0, Next::Rest), |n| (n, Next::Nothing)),
    };
    let length = body.saturating_add(length as u64);
    Ok(Some((status, Piece { length, next })))
}

/// The chunks of a reply whose sizes have arrived, with the trailers after the last one.
pub fn chunks(bytes: &[u8]) -> Parsed<Piece> {
    let (mut length, mut next) = (0_u64, Next::Chunks);
    while next == Next::Chunks && length < bytes.len() as u64 {
        let rest = &bytes[length as usize..];
        let parsed = httparse::parse_chunk_size(rest).or(Err(ParseError::Foreign))?;
        let Status::Complete((line, size)) = parsed else {
            break;
        };
        let mut after_line = size.saturating_add(2);
        if size == 0 {
            let mut trailers = [EMPTY_HEADER; MAX_HEADERS];
            let parsed = httparse::parse_headers(&rest[line..], &mut trailers);
            let Status::Complete((end, _)) = parsed.or(Err(ParseError::Foreign))? else {
                break;
            };
            (after_line, next) = (end as u64, Next::Nothing);
        }
        length = after_line.saturating_add(length + line as u64);
    }
    match length {
        0 => incomplete(bytes),
        _ => Ok(Some(Piece { length, next })),
    }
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
        return Err(ParseError::NotSimple);
    }
    Ok(None)
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers.iter().filter(|h| h.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii())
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
        Some(_) => Err(ParseError::NotSimple),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(text: &str) -> Vec<u8> {
        format!("{}\r\n\r\n", text.replace('|', "\r\n")).into()
    }

    #[test]
    fn a_simple_request_is_known_once_its_head_is_whole() {
        for (text, host, body) in [
            ("GET / HTTP/1.1|hOsT:  a.test:80 ", Some("a.test"), 0),
            ("OPTIONS * HTTP/1.1|Host: [::1]", Some("[::1]"), 0),
            ("PUT / HTTP/1.0|Content-Length: 7", None, 7),
        ] {
            let bytes = head(text);
            let found = request(&bytes).unwrap().unwrap();
            assert_eq!(found.host.as_deref(), host);
            assert_eq!(found.length, bytes.len() as u64 + body);
            assert!((0..bytes.len()).all(|cut| request(&bytes[..cut]) == Ok(None)));
        }
    }

    #[test]
    fn what_a_server_could_read_differently_is_not_simple() {
        for text in [
            "GET / HTTP/1.1|Host: a.test|Host: b.test",
            "GET / HTTP/1.1|Host: a.test|Host : b.test",
            "GET / HTTP/1.1|Host: a.test| b.test",
            "GET / HTTP/1.1|Host: a.test:80@b.test",
            "GET / HTTP/1.1|Host: a.test, b.test",
            "GET / HTTP/1.1|X: y\nHost: a.test",
            "GET / HTTP/1.1|Upgrade: h2c",
            "GET  / HTTP/1.1|Host: a.test",
            "GET http://b.test/ HTTP/1.1|Host: a.test",
            "GET @b.test/ HTTP/1.1|Host: a.test",
            "CONNECT / HTTP/1.1|Host: a.test",
            "PUT / HTTP/1.1|Content-Length: 1|Content-Length: 2",
            "PUT / HTTP/1.1|Content-Length: +1",
            "PUT / HTTP/1.1|Content-Length: 18446744073709551615",
            "PUT / HTTP/1.1|Transfer-Encoding: chunked",
            "PRI * HTTP/2.0",
            &format!("GET / HTTP/1.1|X: {}", "x".repeat(MAX_HEAD)),
        ] {
            assert_eq!(request(&head(text)), Err(ParseError::NotSimple), "{text}");
        }
        assert_eq!(request(b"SSH-2.0-OpenSSH_9\r\n"), Err(ParseError::Foreign));
    }

    #[test]
    fn replies_are_framed() {
        for (text, to_head, body, next) in [
            ("200 OK|Content-Length: 5", false, 5, Next::Nothing),
            ("200 OK|Content-Length: 5", true, 0, Next::Nothing),
            ("304 OK|Content-Length: 5", false, 0, Next::Nothing),
            ("200 OK|Transfer-Encoding: chunked", false, 0, Next::Chunks),
            ("200 OK", false, 0, Next::Rest),
        ] {
            let bytes = head(&format!("HTTP/1.1 {text}"));
            let length = bytes.len() as u64 + body;
            let (_, piece) = reply(&bytes, to_head).unwrap().unwrap();
            assert_eq!(piece, Piece { length, next }, "{text}");
        }
    }

    #[test]
    fn a_chunked_reply_ends_at_the_same_byte_however_it_arrives() {
        let bytes = b"5;a=\"b\"\r\nhe\r\no\r\nA\r\n0\r\n\r\n56789\r\n0\r\nSum: 1\r\n\r\nHTTP";
        for step in 1..=bytes.len() {
            let (mut used, mut next) = (0, Next::Chunks);
            for arrived in (step..bytes.len()).step_by(step).chain([bytes.len()]) {
                if next == Next::Chunks
                    && let Some(piece) = chunks(&bytes[used..arrived.max(used)]).unwrap()
                {
                    (used, next) = (used + piece.length as usize, piece.next);
                }
            }
            assert_eq!((&bytes[used..], next), (&b"HTTP"[..], Next::Nothing));
        }
    }
}
