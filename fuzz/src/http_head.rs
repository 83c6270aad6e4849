//! An HTTP/1 message: its head, its path, and where its body ends.
#![no_main]

use ams::gateway::parse::body::Body;
use ams::gateway::parse::http_head::{RequestHead, request, response};
use ams::gateway::parse::path::normalise;
use ams_fuzz::{cuts, same_however_cut};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(head) = same_however_cut(bytes, request) {
        let (text, rest) = bytes.split_at(head.length);
        names_one_host(&head, text);
        loses_its_h2c_offers(&head, text);
        ends_at_one_byte(head.body, rest);
        let text = String::from_utf8_lossy(text);
        has_one_spelling(text.split(' ').nth(1).unwrap_or_default());
    }
    if let Some(head) = same_however_cut(bytes, |bytes| response(bytes, false)) {
        ends_at_one_byte(head.body, &bytes[head.length..]);
    }
});

/// A lax server, which takes any line that looks like a Host header, finds the same host.
fn names_one_host(head: &RequestHead, text: &[u8]) {
    assert!(text.ends_with(b"\r\n\r\n"));
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    let lines = text.trim_start().split(['\r', '\n']).skip(1);
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
        if name.trim() == "host" {
            let host = head.host.as_ref().expect("the Host header was missed");
            let rest = value.trim().strip_prefix(&host.to_ascii_lowercase());
            assert!(rest.is_some_and(|port| port.is_empty() || port.starts_with(':')));
        }
    }
}

fn loses_its_h2c_offers(head: &RequestHead, text: &[u8]) {
    let mut text = text.to_vec();
    for offer in head.h2c_offers.iter().rev() {
        text.drain(offer.clone());
    }
    let again = request(&text).ok().flatten().expect("the head is broken");
    assert_eq!((&again.host, again.body), (&head.host, head.body));
    assert_eq!((again.length, again.h2c_offers), (text.len(), vec![]));
}

fn ends_at_one_byte(body: Body, bytes: &[u8]) {
    let read = |arrivals: &[usize]| {
        let (mut body, mut used) = (body, 0);
        for arrived in arrivals.iter().chain([&bytes.len()]) {
            used += body.advance(&bytes[used..*arrived]).ok()?;
        }
        Some((body, used))
    };
    assert_eq!(read(&cuts(bytes)), read(&[]));
}

fn has_one_spelling(path: &str) {
    for paths_matter in [true, false] {
        if let Ok(once) = normalise(path, paths_matter) {
            assert!(once.bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(!once.split('/').any(|part| matches!(part, "." | "..")));
            assert_eq!(normalise(&once, paths_matter), Ok(once));
        }
    }
}
