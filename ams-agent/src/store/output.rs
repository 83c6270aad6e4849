//! The stored copy of the command's output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::Evidence;
use crate::util::fs::if_present;

const HEAD_BYTES: usize = 15 << 20;
const TAIL_BYTES: usize = 1 << 20;

/// That of the command's terminal, from this byte of the output on.
#[derive(Deserialize, Serialize)]
pub struct Size {
    pub offset: u64,
    pub columns: u16,
    pub rows: u16,
}

/// A line that is still being written, or was cut short, is passed over.
pub fn sizes(path: &Path) -> io::Result<Vec<Size>> {
    let text = if_present(std::fs::read_to_string(path))?.unwrap_or_default();
    Ok(text
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect())
}

/// The last `bytes` of the output so far.
pub fn tail(evidence: &Evidence, bytes: u64) -> io::Result<Vec<u8>> {
    let mut tail = Vec::new();
    if let Some(mut file) = if_present(File::open(evidence.output()))? {
        let start = file.metadata()?.len().saturating_sub(bytes);
        file.seek(SeekFrom::Start(start))?;
        file.take(bytes).read_to_end(&mut tail)?;
    }
    Ok(tail)
}

/// Keeps the start as it comes, and adds the end when it is dropped.
///
/// Writing never fails: a full disk must not stop the command or its output to the caller.
pub struct OutputLog {
    file: File,
    sizes: PathBuf,
    room: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl OutputLog {
    pub fn create(evidence: &Evidence) -> io::Result<Self> {
        Ok(Self {
            file: File::create(evidence.output())?,
            sizes: evidence.terminal(),
            room: HEAD_BYTES,
            tail: VecDeque::new(),
            dropped: 0,
        })
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        let offset = (HEAD_BYTES - self.room) as u64;
        let size = Size {
            offset,
            columns,
            rows,
        };
        let line = format!("{}\n", serde_json::json!(size));
        let file = File::options().append(true).create(true).open(&self.sizes);
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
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
