//! One statement and its answer, in the JSON of Neon's driver. Values are text both ways.

use std::fmt::Display;
use std::io;

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Field, Message};
use postgres_protocol::message::frontend;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::database::gate::hints::Hints;
use crate::database::gate::sessions::{Refusal, Session};

/// Of a request, and of its answer, as on Neon.
pub const MAX_BYTES: usize = 64 << 20;

/// The driver's names for the fields of an error.
const ERROR_FIELDS: [(u8, &str); 17] = [
    (b'S', "severity"),
    (b'C', "code"),
    (b'M', "message"),
    (b'D', "detail"),
    (b'H', "hint"),
    (b'P', "position"),
    (b'p', "internalPosition"),
    (b'q', "internalQuery"),
    (b'W', "where"),
    (b's', "schema"),
    (b't', "table"),
    (b'c', "column"),
    (b'd', "dataType"),
    (b'n', "constraint"),
    (b'F', "file"),
    (b'L', "line"),
    (b'R', "routine"),
];

#[derive(Deserialize)]
pub struct Query {
    pub query: String,
    #[serde(default)]
    pub params: Vec<Option<String>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    command: String,
    row_count: Option<u64>,
    fields: Vec<Value>,
    rows: Vec<Vec<Option<String>>>,
}

/// The body of a 400.
pub struct Failure(pub Value);

pub struct Connection<'a> {
    session: Session<'a>,
    hints: &'a Hints,
    input: BytesMut,
    received: usize,
}

impl Query {
    pub fn plain(query: String) -> Self {
        Self {
            query,
            params: Vec::new(),
        }
    }

    fn encode(&self) -> io::Result<BytesMut> {
        let mut out = BytesMut::new();
        let write = |value: &Option<String>, out: &mut BytesMut| {
            out.extend_from_slice(value.as_deref().unwrap_or_default().as_bytes());
            Ok(if value.is_some() {
                IsNull::No
            } else {
                IsNull::Yes
            })
        };
        frontend::parse("", &self.query, [], &mut out)?;
        frontend::bind("", "", [], &self.params, write, [], &mut out)
            .map_err(|_| io::Error::other("there are too many parameters"))?;
        frontend::describe(b'P', "", &mut out)?;
        frontend::execute("", 0, &mut out)?;
        frontend::sync(&mut out);
        Ok(out)
    }
}

impl<'a> Connection<'a> {
    pub fn new(session: Session<'a>, hints: &'a Hints) -> Self {
        Self {
            session,
            hints,
            input: BytesMut::new(),
            received: 0,
        }
    }

    pub async fn run(&mut self, query: &Query) -> Result<Answer, Failure> {
        self.send(&query.encode()?).await?;
        let mut answer = Answer::default();
        loop {
            match self.receive().await? {
                Message::RowDescription(body) => {
                    answer.fields = body.fields().map(|field| Ok(describe(&field))).collect()?
                }
                Message::DataRow(body) => {
                    // An empty value takes up memory too.
                    self.received += answer.fields.len() * size_of::<String>();
                    answer.rows.push(values(&body)?);
                }
                Message::CommandComplete(body) => {
                    let mut words = body.tag()?.split(' ');
                    answer.command = words.next().unwrap_or_default().to_owned();
                    answer.row_count = words.next_back().and_then(|count| count.parse().ok());
                }
                Message::ErrorResponse(body) => return Err(Failure::of_server(&body)?),
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    return Err(Failure::own("COPY needs a session: use Pool or Client"));
                }
                Message::ReadyForQuery(_) => return Ok(answer),
                _ => {}
            }
        }
    }

    /// Without this the server would log a lost client.
    pub async fn close(mut self) {
        let mut out = BytesMut::new();
        frontend::terminate(&mut out);
        let _ = self.send(&out).await;
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.session.server.stream.write_all(bytes).await?;
        self.session.server.stream.flush().await
    }

    async fn receive(&mut self) -> Result<Message, Failure> {
        loop {
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            match self.session.server.stream.read_buf(&mut self.input).await? {
                0 => return Err(Failure::own("the server has closed the connection")),
                count if self.received + count > MAX_BYTES => {
                    return Err(Failure::too_large("response"));
                }
                count => {
                    self.received += count;
                    self.hints
                        .note_reply(&self.input[self.input.len() - count..]);
                }
            }
        }
    }
}

fn describe(field: &Field) -> Value {
    json!({
        "name": field.name(),
        "tableID": field.table_oid(),
        "columnID": field.column_id(),
        "dataTypeID": field.type_oid(),
        "dataTypeSize": field.type_size(),
        "dataTypeModifier": field.type_modifier(),
        "format": "text",
    })
}

fn values(row: &DataRowBody) -> io::Result<Vec<Option<String>>> {
    row.ranges()
        .map(|range| {
            Ok(range.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned()))
        })
        .collect()
}

impl Failure {
    pub fn own(message: impl Display) -> Self {
        Self(json!({"message": format!("ams: {message}")}))
    }

    pub fn too_large(what: &str) -> Self {
        Self::own(format_args!(
            "the {what} is larger than {} MiB: use Pool or Client",
            MAX_BYTES >> 20
        ))
    }

    fn of_server(error: &ErrorResponseBody) -> io::Result<Self> {
        let (mut fields, mut known) = (error.fields(), json!({}));
        while let Some(field) = fields.next()? {
            if let Some((_, name)) = ERROR_FIELDS.iter().find(|(kind, _)| *kind == field.type_()) {
                known[name] = String::from_utf8_lossy(field.value_bytes()).into();
            }
        }
        Ok(Self(known))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::own(error)
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { code, message }: Refusal) -> Self {
        Self(json!({"severity": "FATAL", "code": code, "message": message}))
    }
}
