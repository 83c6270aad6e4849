//! Where an HTTP/1 body ends. The bytes themselves are passed on untouched.

use super::ParseError;

/// One chunk-size line or trailer line.
const MAX_LINE: usize = 8 * 1024;
const MALFORMED: ParseError = ParseError::Malformed("its chunked body is malformed");

/// What is left of a body.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Body {
    Length(u64),
    Chunked(Chunk),
    UntilClose,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Chunk {
    Size,
    Data(u64),
    DataEnd,
    Trailer,
}

impl Body {
    pub fn chunked() -> Self {
        Self::Chunked(Chunk::Size)
    }

    pub fn is_done(&self) -> bool {
        *self == Self::Length(0)
    }

    /// How many of the next bytes need no reading.
    pub fn opaque(&self) -> u64 {
        match *self {
            Self::Length(left) | Self::Chunked(Chunk::Data(left)) => left,
            Self::Chunked(_) => 0,
            Self::UntilClose => u64::MAX,
        }
    }

    /// Notes that `count` opaque bytes have passed.
    pub fn skip(&mut self, count: u64) {
        if let Self::Length(left) | Self::Chunked(Chunk::Data(left)) = self {
            *left = left.saturating_sub(count);
        }
        if *self == Self::Chunked(Chunk::Data(0)) {
            *self = Self::Chunked(Chunk::DataEnd);
        }
    }

    /// How many of `bytes` belong to the body and are known to be well-formed.
    pub fn advance(&mut self, bytes: &[u8]) -> Result<usize, ParseError> {
        let mut rest = bytes;
        while !rest.is_empty() && !self.is_done() {
            let used = match *self {
                Self::Chunked(part) if self.opaque() == 0 => {
                    let Some(line) = line(rest)? else { break };
                    *self = after(part, line).ok_or(MALFORMED)?;
                    line.len() + 2
                }
                _ => {
                    let count = self.opaque().min(rest.len() as u64);
                    self.skip(count);
                    count as usize
                }
            };
            rest = &rest[used..];
        }
        Ok(bytes.len() - rest.len())
    }
}

/// The text before the next CRLF, once that has arrived.
fn line(bytes: &[u8]) -> Result<Option<&[u8]>, ParseError> {
    let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
    let end = bytes.iter().position(is_control).unwrap_or(bytes.len());
    match bytes[end..] {
        _ if end > MAX_LINE => Err(MALFORMED),
        [] | [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some(&bytes[..end])),
        _ => Err(MALFORMED),
    }
}

fn after(part: Chunk, line: &[u8]) -> Option<Body> {
    Some(match (part, line) {
        (Chunk::Size, _) => match chunk_size(line)? {
            0 => Body::Chunked(Chunk::Trailer),
            size => Body::Chunked(Chunk::Data(size)),
        },
        (Chunk::DataEnd, []) => Body::chunked(),
        (Chunk::Trailer, []) => Body::Length(0),
        (Chunk::Trailer, _) if is_field(line) => Body::Chunked(Chunk::Trailer),
        _ => return None,
    })
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|byte| *byte == b';').next()?.trim_ascii_end();
    // An open quote would let a server read the line's end as part of an extension.
    let quotes = line.iter().filter(|byte| **byte == b'"').count();
    let plain = quotes % 2 == 0 && !line.contains(&b'\\');
    let digits = (plain && digits.iter().all(u8::is_ascii_hexdigit)).then_some(digits)?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// A server that ignores trailers must not find a request line among them.
fn is_field(line: &[u8]) -> bool {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let end = line.iter().position(|byte| !in_name(byte));
    end.is_some_and(|end| end > 0 && line[end] == b':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunked_body_ends_at_the_same_byte_however_it_arrives() {
        let bytes = b"5;a=\"b\"\r\nhe\r\no\r\nA\r\n0\r\n\r\n56789\r\n0\r\nSum: 1\r\n\r\nGET /";
        for step in 1..=bytes.len() {
            let (mut body, mut used, mut arrived) = (Body::chunked(), 0, 0);
            while !body.is_done() {
                assert!(arrived < bytes.len());
                arrived = bytes.len().min(arrived + step);
                used += body.advance(&bytes[used..arrived]).unwrap();
            }
            assert_eq!(&bytes[used..], b"GET /");
        }
    }

    #[test]
    fn loose_chunk_framing_is_malformed() {
        for text in [
            "5\nhello\r\n",
            "+5\r\n",
            "0x5\r\n",
            "\r\n",
            "10000000000000000\r\n",
            "1;a=\"\r\n",
            "1\r\nabc\r\n",
            "0\r\nGET http://b.test/ HTTP/1.1\r\n",
            &"0".repeat(MAX_LINE + 1),
        ] {
            let result = Body::chunked().advance(text.as_bytes());
            assert_eq!(result, Err(MALFORMED), "{text}");
        }
    }
}
