//! The stored copy of the command's output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

const HEAD_BYTES: usize = 15 << 20;
const TAIL_BYTES: usize = 1 << 20;

/// Keeps the start as it comes, and adds the end when it is dropped.
///
/// Writing never fails: a full disk must not stop the command or its output to the caller.
pub struct OutputLog {
    file: File,
    room: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl OutputLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::create(path)?,
            room: HEAD_BYTES,
            tail: VecDeque::new(),
            dropped: 0,
        })
    }

    pub fn record(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.room));
        self.room -= head.len();
        let _ = self.file.write_all(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}

impl Drop for OutputLog {
    fn drop(&mut self) {
        if self.dropped > 0 {
            let (dropped, cap) = (self.dropped, (HEAD_BYTES + TAIL_BYTES) >> 20);
            let note = format!("\n[ams: {dropped} bytes left out here; the cap is {cap} MiB]\n");
            let _ = self.file.write_all(note.as_bytes());
        }
        let _ = self.file.write_all(self.tail.make_contiguous());
    }
}
