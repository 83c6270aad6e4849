//! The shared store, on PostgreSQL.
//!
//! The connection lives on a thread of its own, so that callers can block on it from anywhere.

use std::cell::Cell;
use std::pin::pin;
use std::sync::{Arc, mpsc as reply};
use std::thread;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::sync::{mpsc, watch};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::store::{Answer, Driver, Notices, Row, Value};
use super::{LedgerError, Result};
use crate::postgres::{self, Url};
use crate::types::secret::Secret;

/// The longest wait for any one answer, a new connection included.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// The number of the advisory lock spells "ams". The time-out keeps a host that freezes inside a
/// transaction from holding up the others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '15s';
    SELECT pg_advisory_xact_lock(6385011)";

struct Job {
    sql: String,
    /// `None` for a script.
    values: Option<Vec<Value>>,
    /// On a new connection, the rest of a transaction would run outside it.
    may_reconnect: bool,
    answer: reply::Sender<Result<Answer>>,
}

/// A channel, and who takes what is sent on it.
type Listener = Option<(&'static str, mpsc::UnboundedSender<String>)>;

pub struct Server {
    listener: watch::Sender<Listener>,
    jobs: mpsc::UnboundedSender<Job>,
    in_transaction: Cell<bool>,
}

pub fn open(url: &Secret) -> Result<Server> {
    let url = Url::parse(url).map_err(failure)?;
    let runtime = crate::util::runtime::runtime().map_err(failure)?;
    let (listener, listening) = watch::channel(None);
    let (jobs, queue) = mpsc::unbounded_channel();
    let serve = move || runtime.block_on(serve(url, queue, listening));
    thread::Builder::new().spawn(serve).map_err(failure)?;
    Ok(Server {
        listener,
        jobs,
        in_transaction: Cell::new(false),
    })
}

fn failure(cause: impl ToString) -> LedgerError {
    LedgerError::Server(cause.to_string())
}

async fn serve(
    url: Url,
    mut queue: mpsc::UnboundedReceiver<Job>,
    listener: watch::Receiver<Listener>,
) {
    let mut client = None;
    while let Some(job) = queue.recv().await {
        let answer =
            tokio::time::timeout(ANSWER_TIMEOUT, perform(&url, &mut client, &job, &listener)).await;
        let answer = answer.unwrap_or_else(|_| {
            client = None;
            Err(failure(format!(
                "{} gave no answer in {ANSWER_TIMEOUT:?}",
                url.server()
            )))
        });
        let _ = job.answer.send(answer);
    }
}

async fn perform(
    url: &Url,
    slot: &mut Option<Client>,
    job: &Job,
    listener: &watch::Receiver<Listener>,
) -> Result<Answer> {
    let client = match slot.take().filter(|client| !client.is_closed()) {
        Some(client) => client,
        None if job.may_reconnect => connect(url, listener.clone()).await.map_err(failure)?,
        None => return Err(failure("the connection was lost")),
    };
    let answer = ask(slot.insert(client), job).await;
    answer.map_err(|error| failure(postgres::Error::from(error)))
}

/// A new connection goes on listening where the last one did.
async fn connect(
    url: &Url,
    listener: watch::Receiver<Listener>,
) -> std::result::Result<Client, postgres::Error> {
    let channel = listener.borrow().as_ref().map(|(channel, _)| *channel);
    let heard = move |on: &str, text: &str| match &*listener.borrow() {
        Some((channel, notices)) if *channel == on => drop(notices.send(text.to_owned())),
        _ => {}
    };
    let client = postgres::connect_listening(url, Arc::new(heard)).await?;
    if let Some(channel) = channel {
        client.batch_execute(&format!("LISTEN {channel}")).await?;
    }
    Ok(client)
}

async fn ask(client: &Client, job: &Job) -> std::result::Result<Answer, tokio_postgres::Error> {
    let mut rows = Vec::new();
    let Some(values) = &job.values else {
        return client
            .batch_execute(&job.sql)
            .await
            .map(|()| Answer { rows, changed: 0 });
    };
    let typed = values.iter().map(|value| match value {
        Value::Integer(number) => (number as &(dyn ToSql + Sync), Type::INT8),
        Value::Text(text) => (text as _, Type::TEXT),
    });
    // An unnamed statement takes one round trip, and passes through a transaction pooler.
    let mut stream = pin!(client.query_typed_raw(&job.sql, typed).await?);
    while let Some(row) = stream.try_next().await? {
        let cell = |column| {
            let number = row.try_get(column).map(Value::Integer);
            number.or_else(|_| row.try_get(column).map(Value::Text))
        };
        rows.push(Row((0..row.len())
            .map(cell)
            .collect::<std::result::Result<_, _>>()?));
    }
    Ok(Answer {
        rows,
        changed: stream.rows_affected().unwrap_or(0),
    })
}

impl Server {
    fn send(&self, sql: &str, values: Option<&[Value]>) -> Result<Answer> {
        let (answer, answered) = reply::channel();
        let job = Job {
            sql: sql.to_owned(),
            values: values.map(<[Value]>::to_vec),
            may_reconnect: !self.in_transaction.get(),
            answer,
        };
        self.jobs.send(job).map_err(failure)?;
        answered.recv().map_err(failure)?
    }

    fn number(&self, sql: &str) -> Result<i64> {
        self.run(sql, &[])?
            .rows
            .first()
            .map_or(Ok(0), |row| row.get(0))
    }
}

impl Driver for Server {
    fn run(&self, sql: &str, values: &[Value]) -> Result<Answer> {
        self.send(sql, Some(values))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.send(sql, None).map(drop)
    }

    fn begin(&self) -> Result<()> {
        let begun = self.script(BEGIN);
        self.in_transaction.set(true);
        begun
    }

    fn end(&self, commit: bool) -> Result<()> {
        let ended = self.script(if commit { "COMMIT" } else { "ROLLBACK" });
        self.in_transaction.set(false);
        ended
    }

    fn listen(&self, channel: &'static str) -> Result<Option<Notices>> {
        let (sender, notices) = mpsc::unbounded_channel();
        self.listener.send_replace(Some((channel, sender)));
        self.script(&format!("LISTEN {channel}"))?;
        Ok(Some(notices))
    }

    fn version(&self) -> Result<usize> {
        // Unlike `to_regclass`, a query sees a table made while this transaction waited.
        let exists = "SELECT COUNT(*) FROM pg_tables
                      WHERE tablename = 'ledger_version' AND schemaname = current_schema()";
        if self.number(exists)? == 0 {
            return Ok(0);
        }
        usize::try_from(self.number("SELECT version FROM ledger_version")?).map_err(failure)
    }

    fn set_version(&self, version: usize) -> Result<()> {
        self.script(&format!(
            "CREATE TABLE IF NOT EXISTS ledger_version (version BIGINT NOT NULL);
             DELETE FROM ledger_version; INSERT INTO ledger_version VALUES ({version})"
        ))
    }
}
