//! Waiting for a condition instead of sleeping.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// How long anything may take. It is generous, since tests also run on loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()).ok_or("not yet"));
}

/// Tries until it gets a value. The last error explains a failure.
#[track_caller]
pub fn wait_for<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    wait_within(PATIENCE, what, attempt)
}

#[track_caller]
pub(crate) fn wait_within<T, E: Display>(
    limit: Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> T {
    let is_emulated = std::env::var_os("AMS_GUEST").is_some();
    let limit = if is_emulated { limit * 3 } else { limit };
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > limit => panic!("gave up waiting for {what}: {error}"),
            Err(_) => {}
        }
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}
