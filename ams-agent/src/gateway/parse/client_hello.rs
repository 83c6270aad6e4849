//! The server name in a TLS ClientHello, however the message is cut into records.

use super::{ParseError, Parsed};

/// Bytes on the wire, record headers included.
pub const MAX_CLIENT_HELLO: usize = 32 * 1024;
/// The first byte of every TLS connection.
pub const HANDSHAKE_RECORD: u8 = 22;

const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: usize = 0;
const MALFORMED: ParseError = ParseError::Malformed("its TLS ClientHello is malformed");
const OVERSIZED: ParseError = ParseError::Oversized {
    what: "TLS ClientHello",
    limit: MAX_CLIENT_HELLO,
};

#[derive(Debug, Eq, PartialEq)]
pub struct ClientHello {
    pub server_name: Option<String>,
}

pub fn parse(bytes: &[u8]) -> Parsed<ClientHello> {
    let mut records = Reader(&bytes[..bytes.len().min(MAX_CLIENT_HELLO)]);
    let mut message = Vec::new();
    while let Some(&[kind, major, _, high, low]) = records.take(5) {
        let length = usize::from(u16::from_be_bytes([high, low]));
        if kind != HANDSHAKE_RECORD || major != 3 || length == 0 {
            return Err(MALFORMED);
        }
        let arrived = length.min(records.0.len());
        message.extend(records.take(arrived).unwrap_or_default());
        let mut handshake = Reader(&message);
        let (Some(kind), Some(size)) = (handshake.take(1), handshake.number(3)) else {
            continue;
        };
        if kind != [CLIENT_HELLO] {
            return Err(MALFORMED);
        }
        if size > MAX_CLIENT_HELLO {
            return Err(OVERSIZED);
        }
        if let Some(body) = handshake.take(size) {
            return hello(Reader(body)).map(Some).ok_or(MALFORMED);
        }
    }
    if bytes.len() >= MAX_CLIENT_HELLO {
        return Err(OVERSIZED);
    }
    Ok(None)
}

fn hello(mut body: Reader) -> Option<ClientHello> {
    // Version and random, session id, cipher suites, compression methods.
    body.take(2 + 32)?;
    for width in [1, 2, 1] {
        body.vector(width)?;
    }
    let mut server_name = None;
    if body.0.is_empty() {
        return Some(ClientHello { server_name });
    }
    let mut extensions = body.vector(2)?;
    while !extensions.0.is_empty() {
        let (kind, data) = (extensions.number(2)?, extensions.vector(2)?);
        // With two names, the server might not pick the one that was checked.
        if kind == SERVER_NAME && server_name.replace(only_name(data)?).is_some() {
            return None;
        }
    }
    body.0.is_empty().then_some(ClientHello { server_name })
}

fn only_name(mut extension: Reader) -> Option<String> {
    let mut list = extension.vector(2)?;
    let (kind, name) = (list.number(1)?, list.vector(2)?);
    let alone = kind == 0 && list.0.is_empty() && extension.0.is_empty();
    let printable = name.0.iter().all(u8::is_ascii_graphic);
    (alone && printable).then(|| String::from_utf8_lossy(name.0).into_owned())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        let digits = self.take(width)?.iter();
        Some(digits.fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    /// Bytes behind a length that is `width` bytes wide.
    fn vector(&mut self, width: usize) -> Option<Self> {
        let length = self.number(width)?;
        self.take(length).map(Reader)
    }
}

#[cfg(test)]
pub(in crate::gateway) mod tests {
    use proptest::prelude::*;

    use super::*;

    fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
        [
            &bytes.len().to_be_bytes()[size_of::<usize>() - width..],
            bytes,
        ]
        .concat()
    }

    fn name_extension(names: &[&str]) -> Vec<u8> {
        let entry = |name: &&str| [vec![0], vector(2, name.as_bytes())].concat();
        let list: Vec<u8> = names.iter().flat_map(entry).collect();
        [vec![0, 0], vector(2, &vector(2, &list))].concat()
    }

    fn records(extensions: &[u8], record_size: usize) -> Vec<u8> {
        let fixed = [&[3; 34][..], &[0, 0, 2, 0x13, 1, 1, 0]].concat();
        let body = [fixed, vector(2, extensions)].concat();
        let message = [vec![CLIENT_HELLO], vector(3, &body)].concat();
        let record = |part| [vec![HANDSHAKE_RECORD, 3, 1], vector(2, part)].concat();
        message.chunks(record_size).flat_map(record).collect()
    }

    pub fn hello_for(name: &str) -> Vec<u8> {
        records(&name_extension(&[name]), 512)
    }

    #[test]
    fn the_name_is_found_however_records_and_packets_are_cut() {
        for record_size in [1, 3, 50, 16384] {
            let bytes = records(&name_extension(&["api.test"]), record_size);
            for cut in 0..bytes.len() {
                assert_eq!(parse(&bytes[..cut]), Ok(None), "{record_size} {cut}");
            }
            let hello = parse(&bytes).unwrap().unwrap();
            assert_eq!(hello.server_name.as_deref(), Some("api.test"));
        }
    }

    #[test]
    fn a_hello_may_lack_a_name() {
        let hello = parse(&records(&[], 512)).unwrap().unwrap();
        assert_eq!(hello.server_name, None);
    }

    #[test]
    fn ambiguous_names_are_malformed() {
        for extensions in [
            name_extension(&["a.test", "b.test"]),
            [name_extension(&["a.test"]), name_extension(&["b.test"])].concat(),
            name_extension(&["b.test\0.a.test"]),
        ] {
            assert_eq!(parse(&records(&extensions, 512)), Err(MALFORMED));
        }
    }

    #[test]
    fn the_limit_counts_the_message_and_its_records() {
        let padding = |size| [vec![0, 21], vector(2, &vec![0; size])].concat();
        assert_eq!(parse(&records(&padding(40_000), 512)[..9]), Err(OVERSIZED));
        assert_eq!(parse(&records(&padding(8_000), 1)), Err(OVERSIZED));
        assert!(parse(&records(&padding(30_000), 16384)).is_ok());
    }

    proptest! {
        #![proptest_config(crate::gateway::parse::seeded())]

        #[test]
        fn a_damaged_hello_yields_only_a_name_that_it_holds(at: prop::sample::Index, byte: u8) {
            let mut bytes = hello_for("api.test");
            *at.get_mut(&mut bytes) = byte;
            if let Ok(Some(ClientHello { server_name: Some(name) })) = parse(&bytes) {
                prop_assert!(String::from_utf8_lossy(&bytes).contains(&name));
            }
        }
    }
}
