//! Reading a file that another process is still writing.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use super::fs::if_present;

pub struct Follower {
    path: PathBuf,
    /// It may not exist yet.
    file: Option<BufReader<File>>,
    line: Vec<u8>,
    is_complete: bool,
}

pub enum Growth {
    /// With its ending, which only the last line can lack.
    Line(Vec<u8>),
    NothingYet,
    End,
}

impl Follower {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: None,
            line: Vec::new(),
            is_complete: false,
        }
    }

    /// What has come of a line that has no end yet.
    pub fn take_half_line(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.line)).filter(|half| !half.is_empty())
    }

    pub fn read(&mut self, is_growing: impl Fn() -> io::Result<bool>) -> io::Result<Growth> {
        loop {
            if self.file.is_none() {
                self.file = if_present(File::open(&self.path))?.map(BufReader::new);
            }
            if let Some(file) = &mut self.file {
                file.read_until(b'\n', &mut self.line)?;
            }
            if self.line.ends_with(b"\n") || self.is_complete && !self.line.is_empty() {
                return Ok(Growth::Line(std::mem::take(&mut self.line)));
            } else if self.is_complete {
                return Ok(Growth::End);
            } else if is_growing()? {
                return Ok(Growth::NothingYet);
            }
            // One more read follows, for what was written just before the end.
            self.is_complete = true;
        }
    }
}
