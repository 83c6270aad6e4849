//! What a command did. Each assertion shows all of it on failure, and returns it for the next.

use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

/// How much of the end of each stream a failure shows.
const SHOWN_BYTES: usize = 6000;

pub struct Output {
    /// The exit code, or minus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
    pub(crate) line: String,
    pub(crate) result: Option<PathBuf>,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}: {self}");
        self
    }

    /// The command itself failed: it was not killed, and ams did not give up (124 to 127).
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(
            matches!(self.code, 1..124 | 128 | 255),
            "expected a failure: {self}"
        );
        self
    }

    /// Its stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "expected {text:?} on stdout: {self}"
        );
        self
    }

    /// Its stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "expected {text:?} on stderr: {self}"
        );
        self
    }

    /// Neither stream holds `text`.
    #[track_caller]
    pub fn never(self, text: &str) -> Self {
        let shown = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!shown, "did not expect {text:?}: {self}");
        self
    }

    /// The lines of stderr, without the progress that only a slow machine prints.
    pub fn messages(&self) -> Vec<&str> {
        let lines = self.stderr.lines();
        lines.filter(|line| !line.ends_with("s so far)")).collect()
    }

    /// Its stdout, trimmed.
    pub fn text(&self) -> String {
        self.stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self}"),
        }
    }

    /// The record of a run that [`Lab::attempt`](crate::Lab::attempt) started.
    #[track_caller]
    pub fn record(&self) -> Value {
        let file = self.result.as_ref().expect("not started by `Lab::attempt`");
        let Ok(bytes) = std::fs::read(file) else {
            panic!("no record was written: {self}");
        };
        serde_json::from_slice(&bytes).unwrap()
    }

    /// The record's `attempt_id`.
    #[track_caller]
    pub fn id(&self) -> String {
        self.record()["attempt_id"].as_str().unwrap().to_owned()
    }

    /// The record's `denied` names `host`.
    #[track_caller]
    pub fn denied(self, host: &str) -> Self {
        let denied = &self.record()["denied"];
        let found = denied
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["host"] == host);
        assert!(found, "expected {host} in {denied}: {self}");
        self
    }

    /// The record's `denied` is empty.
    #[track_caller]
    pub fn nothing_denied(self) -> Self {
        let denied = &self.record()["denied"];
        assert!(
            denied.as_array().unwrap().is_empty(),
            "denied {denied}: {self}"
        );
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "exit code {} from ", self.code)?;
        describe(out, &self.line, &self.stdout, &self.stderr)
    }
}

pub fn describe(
    out: &mut fmt::Formatter<'_>,
    line: &str,
    stdout: &str,
    stderr: &str,
) -> fmt::Result {
    let end = |text: &str| text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
    let (stdout, stderr) = (&stdout[end(stdout)..], &stderr[end(stderr)..]);
    let line = &line[..line.floor_char_boundary(SHOWN_BYTES)];
    write!(out, "`{line}`\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
}
