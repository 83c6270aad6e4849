//! Named points of an attempt's life, at which a test can kill the process.

/// In a debug build, dies by SIGKILL if `AMS_TEST_DIE_AT` names this point, and appends the name to
/// the file that `AMS_TEST_STEPS` names, so that a test can learn every point. A release build does
/// neither.
pub fn reached(point: &str) {
    use std::io::Write;

    use rustix::process::{Signal, getpid, kill_process};

    if !cfg!(debug_assertions) {
        return;
    }
    if let Some(path) = std::env::var_os("AMS_TEST_STEPS") {
        let file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(path);
        let _ = file.and_then(|mut file| file.write_all(format!("{point}\n").as_bytes()));
    }
    if std::env::var_os("AMS_TEST_DIE_AT").is_some_and(|name| name == point) {
        let _ = kill_process(getpid(), Signal::KILL);
    }
}
