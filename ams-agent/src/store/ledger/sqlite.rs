//! The embedded store.
//!
//! A commit is a write to the log without a sync: it survives the death of any process, and a
//! power cut can lose the last commits but not damage the file. A record of work is synced apart.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Once;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, ToSql};

use super::store::{Answer, Driver, Row, Value};
use super::{LedgerError, Result};
use crate::util::fs::sync;

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// A checkpoint syncs, and the first opener reads the whole log, so the log is folded into the
/// file only when it has grown to this size: about once in thirty runs.
const LOG_BYTES: u64 = 384 << 10;
const MAGIC: &[u8] = b"SQLite format 3\0";

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
}

pub fn open(path: PathBuf) -> Result<Sqlite> {
    if !starts_like_a_database(&path) {
        return Err(LedgerError::Corrupt(path, "it is not a database".into()));
    }
    let connection = Connection::open(&path).map_err(|error| explain(path.clone(), error))?;
    let store = Sqlite { connection, path };
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match store.configure() {
            // Turning a new file to WAL fails at once if another process is doing the same.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                sleep(Duration::from_millis(2));
            }
            other => return store.explained(other).map(|()| store),
        }
    }
}

/// The log can hide a file that was overwritten, and a checkpoint would then write into it.
fn starts_like_a_database(path: &std::path::Path) -> bool {
    // Closing any descriptor drops this process's locks on the file, so look only before the
    // first connection.
    static FIRST: Once = Once::new();
    let mut start = Vec::new();
    FIRST.call_once(|| {
        let _ = File::open(path).and_then(|f| f.take(MAGIC.len() as u64).read_to_end(&mut start));
    });
    start.is_empty() || start == MAGIC
}

fn explain(path: PathBuf, error: rusqlite::Error) -> LedgerError {
    use ErrorCode::{CannotOpen, DatabaseCorrupt, DiskFull, NotADatabase, SystemIoFailure};
    let text = error.to_string();
    match error.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) => LedgerError::Corrupt(path, text),
        Some(DiskFull | SystemIoFailure | CannotOpen) => LedgerError::Unwritable(path, text),
        _ => LedgerError::File(path, text),
    }
}

impl Sqlite {
    fn configure(&self) -> rusqlite::Result<()> {
        self.connection.busy_timeout(LOCK_TIMEOUT)?;
        self.connection
            .set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Small pages keep the log short: a run touches a dozen, and fills none.
        self.connection.execute_batch(
            "PRAGMA page_size = 1024; PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;",
        )
    }

    fn log(&self) -> PathBuf {
        self.path.with_extension("sqlite-wal")
    }

    fn explained<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| explain(self.path.clone(), error))
    }

    fn answer(&self, sql: &str, values: &[Value]) -> rusqlite::Result<Answer> {
        // To SQLite `$2` is a name, numbered by where it first stands; `?2` is a position.
        let mut statement = self.connection.prepare(&sql.replace('$', "?"))?;
        let columns = statement.column_count();
        let values = values.iter().map(|value| match value {
            Value::Integer(number) => number as &dyn ToSql,
            Value::Text(text) => text,
        });
        let rows = statement.query_map(rusqlite::params_from_iter(values), |row| {
            let cells = (0..columns).map(|column| match row.get_ref(column)? {
                ValueRef::Integer(number) => Ok(number.into()),
                _ => row.get(column).map(Value::Text),
            });
            cells.collect::<rusqlite::Result<_>>().map(Row)
        })?;
        Ok(Answer {
            rows: rows.collect::<rusqlite::Result<_>>()?,
            changed: self.connection.changes(),
        })
    }
}

impl Driver for Sqlite {
    fn run(&self, sql: &str, values: &[Value]) -> Result<Answer> {
        self.explained(self.answer(sql, values))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.explained(self.connection.execute_batch(sql))
    }

    fn begin(&self) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }

    fn end(&self, commit: bool) -> Result<()> {
        self.script(if commit { "COMMIT" } else { "ROLLBACK" })
    }

    fn sync(&self) -> Result<()> {
        // SQLite holds no lock on the log, so closing it here drops none.
        let log = self.log();
        let synced = sync(&Vec::from_iter(log.ancestors().take(2)));
        synced.map_err(|error| LedgerError::Unwritable(log, error.to_string()))
    }

    fn version(&self) -> Result<usize> {
        let read = |row: &rusqlite::Row| row.get::<_, u32>(0);
        let version = self.connection.query_row("PRAGMA user_version", [], read);
        Ok(self.explained(version)? as usize)
    }

    fn set_version(&self, version: usize) -> Result<()> {
        self.script(&format!("PRAGMA user_version = {version}"))
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if std::fs::metadata(self.log()).is_ok_and(|log| log.len() > LOG_BYTES) {
            let _ = self
                .connection
                .set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
        }
    }
}
