//! The first packet of a PostgreSQL client, and the packet that the gate would send on.
#![no_main]

use ams::database::gate::startup::{MAX_PACKET, Packet, Startup, body_length, parse};
use bytes::BytesMut;
use postgres_protocol::message::frontend::startup_message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(Ok(length)) = bytes.first_chunk().copied().map(body_length) {
        assert!((4..MAX_PACKET).contains(&length));
    }
    if let Ok(Packet::Startup(startup)) = parse(bytes) {
        for (key, _) in &startup.parameters {
            let chooses = ["", "user", "database", "options", "replication", "endpoint"];
            assert!(!chooses.contains(&&*key.to_ascii_lowercase()), "{key}");
        }
        for word in startup.options.split_whitespace() {
            let routes = ["endpoint=", "project=", "reference="];
            assert!(!routes.iter().any(|key| word.starts_with(key)), "{word}");
        }
        let passed_on = Startup {
            declined: None,
            ..startup
        };
        assert_eq!(
            parse(&encode(&passed_on)[4..]),
            Ok(Packet::Startup(passed_on))
        );
    }
});

fn encode(startup: &Startup) -> BytesMut {
    let database = startup.database.as_deref().unwrap_or_default();
    let own = [
        ("user", startup.user.as_deref().unwrap_or_default()),
        ("database", database),
        ("options", &startup.options),
    ];
    let others = startup.parameters.iter().map(|(k, v)| (&**k, &**v));
    let mut packet = BytesMut::new();
    startup_message(own.into_iter().chain(others), &mut packet).expect("a field holds a NUL");
    packet
}
