//! The first packet of a PostgreSQL client. Pure functions over bytes that the attempt sent.

use crate::postgres::CANCEL_REQUEST;

/// PostgreSQL's own limit, length field included.
pub const MAX_PACKET: usize = 10_000;

const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;

#[derive(Debug, Eq, PartialEq)]
pub enum Packet {
    Tls,
    Gss,
    Cancel(Vec<u8>),
    Startup(Startup),
}

/// What a client asks for, with nothing in `options` and `parameters` that could choose a user, a
/// database or an endpoint upstream.
#[derive(Debug, Default, Eq, PartialEq)]
pub struct Startup {
    pub user: Option<String>,
    pub database: Option<String>,
    pub options: String,
    pub parameters: Vec<(String, String)>,
    /// Set if it wants more than protocol 3.0, with the extensions that it named.
    pub declined: Option<Vec<String>>,
}

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("the start-up packet is malformed")]
    Layout,
    #[error("only version 3 of the protocol is served")]
    Version,
    #[error("replication connections are not served")]
    Replication,
}

/// How many bytes follow the length field.
pub fn body_length(field: [u8; 4]) -> Result<usize, Malformed> {
    match u32::from_be_bytes(field) as usize {
        length @ 8..=MAX_PACKET => Ok(length - 4),
        _ => Err(Malformed::Layout),
    }
}

/// Parses what follows the length field.
pub fn parse(body: &[u8]) -> Result<Packet, Malformed> {
    let (code, rest) = body.split_first_chunk().ok_or(Malformed::Layout)?;
    match u32::from_be_bytes(*code) {
        SSL_REQUEST => Ok(Packet::Tls),
        GSS_REQUEST => Ok(Packet::Gss),
        CANCEL_REQUEST => Ok(Packet::Cancel(rest.to_vec())),
        version if version >> 16 == 3 => startup(rest, version & 0xffff > 0).map(Packet::Startup),
        _ => Err(Malformed::Version),
    }
}

fn startup(pairs: &[u8], newer: bool) -> Result<Startup, Malformed> {
    let pairs = pairs.strip_suffix(b"\0").ok_or(Malformed::Layout)?;
    let pairs = str::from_utf8(pairs).map_err(|_| Malformed::Layout)?;
    let mut fields = pairs.split_terminator('\0');
    let mut startup = Startup {
        declined: newer.then(Vec::new),
        ..Startup::default()
    };
    while let Some(key) = fields.next() {
        let value = fields.next().ok_or(Malformed::Layout)?;
        match key.to_ascii_lowercase().as_str() {
            "" => return Err(Malformed::Layout),
            "user" => startup.user = Some(value.to_owned()).filter(|v| !v.is_empty()),
            "database" => startup.database = Some(value.to_owned()).filter(|v| !v.is_empty()),
            "options" => startup.options = without_routing(value),
            "replication" if matches!(value, "false" | "off" | "no" | "0") => {}
            "replication" => return Err(Malformed::Replication),
            _ if key.starts_with("_pq_.") => {
                startup
                    .declined
                    .get_or_insert_default()
                    .push(key.to_owned());
            }
            _ if routes(&format!("{key}=")) => {}
            _ => startup.parameters.push((key.to_owned(), value.to_owned())),
        }
    }
    Ok(startup)
}

/// Drops the options by which Neon's proxy and Supabase's pooler pick a server.
pub(super) fn without_routing(options: &str) -> String {
    let mut kept = Vec::new();
    for word in options.split(char::is_whitespace) {
        if !routes(word) {
            kept.push(word);
        } else if kept.last() == Some(&"-c") {
            kept.pop();
        }
    }
    kept.join(" ")
}

fn routes(word: &str) -> bool {
    let word = word.replace('\\', "").to_ascii_lowercase();
    let word = word
        .strip_prefix("-c")
        .unwrap_or(&word)
        .trim_start_matches('-');
    let keys = ["endpoint=", "project=", "reference=", "neon_"];
    keys.iter().any(|key| word.starts_with(key))
}

/// A fatal `ErrorResponse`.
pub fn error_response(code: &str, message: &str) -> Vec<u8> {
    let message = message.replace('\0', "");
    frame(
        b'E',
        format!("SFATAL\0VFATAL\0C{code}\0M{message}\0\0").as_bytes(),
    )
}

/// `NegotiateProtocolVersion`, down to 3.0 without extensions.
pub fn decline(extensions: &[String]) -> Vec<u8> {
    let mut body = [3 << 16, extensions.len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    body.extend(extensions.iter().flat_map(|name| name.bytes().chain([0])));
    frame(b'v', &body)
}

fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn start(pairs: &str) -> Result<Startup, Malformed> {
        match parse(&[b"\0\x03\0\0", pairs.as_bytes(), b"\0"].concat())? {
            Packet::Startup(startup) => Ok(startup),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn nothing_that_routes_is_passed_on() {
        let startup = start(
            "user\0root\0database\0a\0DATABASE\0b\0endpoint\0ep-1\0TimeZone\0UTC\0\
             options\0endpoint=ep-1 -c a.project=b\\ c\tpro\\ject=x -c endpoint=y neon_lsn:0/1\0",
        )
        .unwrap();
        assert_eq!(startup.database.as_deref(), Some("b"));
        assert_eq!(startup.options, "-c a.project=b\\ c");
        assert_eq!(startup.parameters, [("TimeZone".into(), "UTC".into())]);
    }

    #[test]
    fn broken_packets_and_replication_are_refused() {
        assert_eq!(start("user\0"), Err(Malformed::Layout));
        assert_eq!(start("\0x\0user\0y\0"), Err(Malformed::Layout));
        assert_eq!(
            start("replication\0database\0"),
            Err(Malformed::Replication)
        );
        assert_eq!(parse(b"\0\x02\0\0\0"), Err(Malformed::Version));
        assert_eq!(body_length([0, 0, 0, 7]), Err(Malformed::Layout));
        assert_eq!(body_length(*b"GET "), Err(Malformed::Layout));
    }

    #[test]
    fn a_newer_client_is_talked_down() {
        let Ok(Packet::Startup(startup)) = parse(b"\0\x03\0\x02_pq_.x\0y\0\0") else {
            panic!("refused");
        };
        let answer = decline(&startup.declined.unwrap());
        assert_eq!(answer, b"v\0\0\0\x13\0\x03\0\0\0\0\0\x01_pq_.x\0");
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn no_input_smuggles_a_key(pairs in "((user|database|options|endpoint=|a| |\\\\)\0?){0,12}") {
            if let Ok(startup) = start(&pairs) {
                for (key, value) in startup.parameters {
                    prop_assert!(!["", "user", "database", "options"].contains(&key.as_str()));
                    prop_assert!(!key.contains('\0') && !value.contains('\0'));
                }
                prop_assert!(!startup.options.split(' ').any(|word| word.starts_with("endpoint=")));
            }
        }
    }
}
