//! The first bytes of a TLS connection, compared with what a real server makes of them.
#![no_main]

use ams::gateway::parse::client_hello::{MAX_CLIENT_HELLO, parse};
use rustls::server::Acceptor;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.len() >= MAX_CLIENT_HELLO {
        assert_ne!(parse(bytes), Ok(None), "it waits beyond its limit");
    }
    let Some(hello) = ams_fuzz::same_however_cut(bytes, parse) else {
        return;
    };
    if let Some(served) = name_that_rustls_serves(bytes) {
        let checked = hello.server_name.as_deref().unwrap_or_default();
        assert_eq!(plain(checked), plain(&served));
    }
    if bytes.len() < MAX_CLIENT_HELLO / 8 {
        for size in [1, 7, 16_384] {
            let again = parse(&in_records_of(size, bytes));
            assert_eq!(again.as_ref().map(Option::as_ref), Ok(Some(&hello)));
        }
    }
});

fn plain(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

fn name_that_rustls_serves(mut bytes: &[u8]) -> Option<String> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut bytes).ok()? > 0 {
        if let Some(accepted) = acceptor.accept().ok()? {
            return accepted.client_hello().server_name().map(str::to_owned);
        }
    }
    None
}

fn in_records_of(size: usize, mut bytes: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    while let Some(([.., high, low], rest)) = bytes.split_first_chunk::<5>() {
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        let (payload, rest) = rest.split_at(length.min(rest.len()));
        message.extend(payload);
        bytes = rest;
    }
    let record = |part: &[u8]| [&[22, 3, 1][..], &(part.len() as u16).to_be_bytes(), part].concat();
    message.chunks(size).flat_map(record).collect()
}
