//! A consistent copy of a database that its app may have open.

use std::path::Path;
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::masks;
use super::placement::with_side_files;
use crate::database::Error;
use crate::types::settings::Masking;

pub fn copy(real: &Path, to: &Path, masking: &Masking, timeout: Duration) -> Result<(), Error> {
    let unreadable = |why: String| Error::Unreadable(real.to_owned(), why);
    real.metadata()
        .map_err(|error| unreadable(error.to_string()))?;
    // With no name it is a file that is unlinked at once, so real values never lie in the state directory.
    let mut copy = Connection::open(if masking.is_none() { to } else { "".as_ref() })?;
    let mut read = || {
        // A reader leaves the side files that it makes, and a writer changes those that it finds.
        let has_side_files = with_side_files(real)[1..].iter().any(|file| file.exists());
        let source = Connection::open_with_flags(
            real,
            if has_side_files {
                OpenFlags::SQLITE_OPEN_READ_ONLY
            } else {
                OpenFlags::SQLITE_OPEN_READ_WRITE
            },
        )?;
        source.busy_timeout(timeout.min(Duration::from_hours(1)))?;
        copy.pragma_update(None, "synchronous", "off")?;
        let step = Backup::new(&source, &mut copy)?.step(-1)?;
        let mode: String = source.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        Ok((step == StepResult::Done).then_some(mode))
    };
    let mode = read().map_err(|error: rusqlite::Error| unreadable(error.to_string()))?;
    let mode = mode.ok_or_else(|| unreadable("another program keeps it locked".into()))?;
    if !masking.is_none() {
        masks::apply(&copy, masking)?;
        // This leaves the free pages behind, which still hold real values.
        copy.execute(
            "VACUUM INTO CAST(? AS TEXT)",
            [to.as_os_str().as_encoded_bytes()],
        )?;
        Connection::open(to)?.pragma_update(None, "journal_mode", mode)?;
    }
    Ok(())
}
