//! A packet on the enforcer's socket, read as each kind of message.
#![no_main]

use std::fmt::Debug;

use ams::enforcer::protocol::{Call, Events, Reply, Token, decode};
use serde::Serialize;
use serde::de::DeserializeOwned;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    round_trip::<Reply>(bytes);
    round_trip::<Events>(bytes);
    match round_trip(bytes) {
        Some(Call::Open(open)) => is_one_file_name(open.token),
        Some(Call::Reclaim(token)) => is_one_file_name(token),
        _ => {}
    }
});

fn round_trip<T: Debug + DeserializeOwned + Serialize>(bytes: &[u8]) -> Option<T> {
    let message: T = decode(bytes).ok()?;
    let encoded = postcard::to_stdvec(&message).expect("what was read can be written");
    let again: T = decode(&encoded).expect("what was written can be read");
    assert_eq!(format!("{again:?}"), format!("{message:?}"));
    // Neither a cut packet nor two in one pass for a message.
    assert!(decode::<T>(&bytes[..bytes.len() - 1]).is_err());
    assert!(decode::<T>(&[bytes, bytes].concat()).is_err());
    Some(message)
}

/// Root makes and removes the cgroup that a token names.
fn is_one_file_name(token: Token) {
    let name = token.to_string();
    assert!(!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit()));
    assert_eq!(name.parse().map(|t: Token| t.to_string()), Ok(name));
}
