//! An HTTP/1 message: whether a request is simple, its path, and where a reply ends.
#![no_main]

use ams::gateway::parse::http_head::{Next, SimpleRequest, chunks, reply, request};
use ams::gateway::parse::path::normalise;
use ams_fuzz::{cuts, same_however_cut};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(request) = same_however_cut(bytes, request) {
        let text = String::from_utf8_lossy(bytes);
        let (head, _) = text.trim_start().split_once("\r\n\r\n").expect("no end");
        has_one_reading(&request, head);
        has_one_spelling(head.split(' ').nth(1).unwrap_or_default());
    }
    if let Some((_, head)) = same_however_cut(bytes, |bytes| reply(bytes, false))
        && head.next == Next::Chunks
    {
        ends_at_one_byte(&bytes[head.length as usize..]);
    }
});

/// A lax server, which takes any line that looks like a header, finds the same host and no framing
/// but a length.
fn has_one_reading(request: &SimpleRequest, head: &str) {
    let head = head.to_ascii_lowercase();
    let lines = head.split(['\r', '\n']).skip(1);
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
        assert!(!matches!(name.trim(), "transfer-encoding" | "upgrade"));
        if name.trim() == "host" {
            let host = request.host.as_ref().expect("the Host header was missed");
            let rest = value.trim().strip_prefix(&host.to_ascii_lowercase());
            assert!(rest.is_some_and(|port| port.is_empty() || port.starts_with(':')));
        }
    }
}

fn ends_at_one_byte(bytes: &[u8]) {
    let end = |arrivals: &[usize]| {
        let mut used = 0_usize;
        for arrived in arrivals.iter().chain([&bytes.len()]) {
            if let Some(piece) = chunks(bytes.get(used..*arrived).unwrap_or_default()).ok()? {
                used = used.saturating_add(piece.length as usize);
                if piece.next == Next::Nothing {
                    return Some(used);
                }
            }
        }
        None
    };
    if let Some(in_parts) = end(&cuts(bytes)) {
        assert_eq!(end(&[]), Some(in_parts));
    }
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
