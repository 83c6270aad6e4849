//! Hands the record to a program that started `ams run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

use crate::types::record::Record;
use crate::util::fs::replace;

const DESCRIPTORS: [&str; 4] = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"];

/// `--result FILE`. It is opened before the attempt starts, which may be able to put a link there.
pub enum ResultFile {
    /// Such as a pipe, or `/dev/stdout`.
    Stream(File),
    /// Appears whole or not at all.
    Entry { directory: File, name: OsString },
}

impl ResultFile {
    pub fn prepare(path: &Path) -> Result<Self> {
        let prepare = || {
            if DESCRIPTORS.iter().any(|prefix| path.starts_with(prefix))
                || path.metadata().is_ok_and(|found| !found.is_file())
            {
                return Ok(Self::Stream(File::options().append(true).open(path)?));
            }
            let path = std::path::absolute(path)?;
            let (directory, name) = path
                .parent()
                .zip(path.file_name())
                .context("it is no file name")?;
            access(directory, Access::WRITE_OK)?;
            anyhow::Ok(Self::Entry {
                directory: File::open(directory)?,
                name: name.to_owned(),
            })
        };
        prepare().with_context(|| format!("--result {}: cannot write there", path.display()))
    }

    pub fn write(self, record: &Record) -> Result<()> {
        let mut text = serde_json::to_vec_pretty(record)?;
        text.push(b'\n');
        let write = || match self {
            Self::Stream(mut file) => file.write_all(&text),
            Self::Entry { directory, name } => {
                let path = Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string());
                replace(&path.join(name), 0o666, |file| file.write_all(&text))
            }
        };
        write().with_context(|| {
            format!(
                "cannot write --result; `ams show --json {}` prints the same",
                record.attempt_id
            )
        })
    }
}
