//! Hands the record to a program that started `ams run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{Access, AtFlags, Mode, OFlags, access, openat, renameat, unlinkat};
use serde_json::json;

use crate::store::ledger::LedgerError;
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::util::random::random_hex;

const DESCRIPTORS: [&str; 4] = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"];

/// `--result FILE`. It is settled before the attempt starts, which may be able to put a link there.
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
                let draft = format!(".ams-{}", random_hex::<8>()?);
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(&directory, &draft, flags, Mode::from(0o666))?);
                let placed = file
                    .write_all(&text)
                    .and_then(|()| Ok(renameat(&directory, &draft, &directory, name)?));
                placed.inspect_err(|_| _ = unlinkat(&directory, &draft, AtFlags::empty()))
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

/// If this fails, the reader sees the end of the file, and knows as much.
pub fn announce(path: Option<&Path>, begun: Result<&AttemptId, &anyhow::Error>) {
    let Some(path) = path else { return };
    let line = match begun {
        Ok(id) => json!({"attempt_id": id}),
        Err(error) => {
            let full = matches!(error.downcast_ref(), Some(LedgerError::AtCapacity { .. }));
            json!({"error": if full { "at_capacity" } else { "failed" }, "message": format!("{error:#}")})
        }
    };
    let _ = File::options()
        .append(true)
        .open(path)
        .and_then(|mut file| writeln!(file, "{line}"));
}
