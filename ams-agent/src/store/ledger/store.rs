//! The SQL that both stores share: `$1` placeholders, and only `TEXT` and `BIGINT` columns.

use super::{LedgerError, Result};

/// In order; the ledger's version is how many have been applied. Never edit one that has shipped.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/0001_attempts.sql"),
    include_str!("migrations/0002_requests.sql"),
];

/// A null keeps its type, which PostgreSQL needs to know.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Some(text).into()
    }
}

impl From<Option<&str>> for Value {
    fn from(text: Option<&str>) -> Self {
        Self::Text(text.map(str::to_owned))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

impl FromValue for i64 {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(number) => *number,
            Value::Text(_) => None,
        }
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Text(text) => text.clone(),
            Value::Integer(_) => None,
        }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

pub struct Row(pub Vec<Value>);

impl Row {
    pub fn get<T: FromValue>(&self, column: usize) -> Result<T> {
        let value = self.0.get(column).and_then(T::from_value);
        value.ok_or_else(|| LedgerError::Entry(format!("column {column} has the wrong type")))
    }
}

pub struct Answer {
    pub rows: Vec<Row>,
    pub changed: u64,
}

pub type Notices = tokio::sync::mpsc::UnboundedReceiver<String>;

/// What differs between the stores.
pub trait Driver: Send {
    fn run(&self, sql: &str, values: &[Value]) -> Result<Answer>;
    fn script(&self, sql: &str) -> Result<()>;
    /// Starts a transaction, once every other one has ended.
    fn begin(&self) -> Result<()>;
    fn end(&self, commit: bool) -> Result<()>;
    fn version(&self) -> Result<usize>;
    fn set_version(&self, version: usize) -> Result<()>;
    /// Puts what was committed on disk. A server does that with each commit.
    fn sync(&self) -> Result<()> {
        Ok(())
    }
    fn listen(&self, _channel: &'static str) -> Result<Option<Notices>> {
        Ok(None)
    }
}

pub struct Store(Box<dyn Driver>);

impl Store {
    pub fn new(driver: impl Driver + 'static) -> Self {
        Self(Box::new(driver))
    }

    pub fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        Ok(self.0.run(sql, values)?.rows)
    }

    /// Returns how many rows changed.
    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        Ok(self.0.run(sql, values)?.changed)
    }

    /// The one number that a query yields; 0 for a null.
    pub fn number(&self, sql: &str, values: &[Value]) -> Result<i64> {
        let rows = self.query(sql, values)?;
        let number = rows.first().map(|row| row.get::<Option<i64>>(0));
        Ok(number.transpose()?.flatten().unwrap_or(0))
    }

    /// Transactions run one at a time, across processes and hosts. An error rolls back.
    pub fn transaction<T, E: From<LedgerError>>(
        &self,
        work: impl FnOnce(&Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let result = self.0.begin().map_err(E::from).and_then(|()| {
            let value = work(self)?;
            self.0.end(true)?;
            Ok(value)
        });
        if result.is_err() {
            // It fails if the store has already rolled back; the first error is the one to tell.
            let _ = self.0.end(false);
        }
        result
    }

    pub fn migrate(&self) -> Result<()> {
        if self.pending()?.is_empty() {
            return Ok(());
        }
        self.transaction(|store| {
            // Another process may have been first.
            for migration in store.pending()? {
                store.0.script(migration)?;
            }
            store.set_version(MIGRATIONS.len())
        })
    }

    pub fn set_version(&self, version: usize) -> Result<()> {
        self.0.set_version(version)
    }

    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    pub fn listen(&self, channel: &'static str) -> Result<Option<Notices>> {
        self.0.listen(channel)
    }

    fn pending(&self) -> Result<&'static [&'static str]> {
        let (found, known) = (self.0.version()?, MIGRATIONS.len());
        MIGRATIONS
            .get(found..)
            .ok_or(LedgerError::Newer { found, known })
    }
}
