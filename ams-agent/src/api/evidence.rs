//! What an attempt leaves on this host: events, output, patch and artifacts.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::{HeaderMap, header};
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::attempts::OwnAttempt;
use super::error::{Code, Result};
use super::input::{Paging, Query, path_part};
use super::service::blocking;
use crate::store::artifacts::{self, open_beneath};
use crate::store::lock::is_live;
use crate::util::follow::{Follower, Growth};

pub const JSON_LINES: &str = "application/x-ndjson";
pub const EVENT_STREAM: &str = "text/event-stream";
pub const PATCH: &str = "text/x-diff";
pub const BYTES: &str = "application/octet-stream";

const LOOK_AGAIN: Duration = Duration::from_millis(200);
const CHUNK: usize = 64 << 10;

/// Every decision so far, then each as it is made, until the attempt has ended.
pub async fn events(attempt: OwnAttempt, headers: HeaderMap) -> Result<Response> {
    let accept = headers.get(header::ACCEPT).and_then(|v| v.to_str().ok());
    let as_events = accept.is_some_and(|accept| accept.contains(EVENT_STREAM));
    let file = Follower::new(attempt.evidence()?.events());
    let lines = stream::try_unfold((attempt, file), move |(attempt, mut file)| async move {
        let frame = |line: Vec<u8>| match as_events {
            true => [b"data: ", &line[..], b"\n"].concat(),
            false => line,
        };
        let line = next_part(&attempt, &mut file, false).await?;
        io::Result::Ok(
            line.filter(|line| line.ends_with(b"\n"))
                .map(|line| (frame(line), (attempt, file))),
        )
    });
    let media = if as_events { EVENT_STREAM } else { JSON_LINES };
    Ok(labelled(media, Body::from_stream(lines)))
}

/// The file is read on the runtime's own thread: it was just written, and a thousand idle streams
/// would keep a pool of threads busy.
async fn next_part(
    attempt: &OwnAttempt,
    file: &mut Follower,
    takes_half_lines: bool,
) -> io::Result<Option<Vec<u8>>> {
    let OwnAttempt { record, service } = attempt;
    loop {
        match file.read(|| is_live(&service.state, &record.attempt_id))? {
            Growth::Line(line) => return Ok(Some(line)),
            Growth::NothingYet if takes_half_lines && let Some(half) = file.take_half_line() => {
                return Ok(Some(half));
            }
            Growth::End => return Ok(None),
            // An error breaks the stream off. A clean end would say that the attempt is over.
            Growth::NothingYet if service.closing.is_cancelled() => {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Growth::NothingYet => tokio::time::sleep(LOOK_AGAIN).await,
        }
    }
}

pub async fn diff(attempt: OwnAttempt) -> Result<Response> {
    if !attempt.record.status.is_final() {
        let problem = "the patch is written when the attempt ends: wait for that, or stop it";
        return Err(Code::NotFinished.because(problem));
    }
    if attempt.record.unsaved {
        let problem = "the patch is written when the work is saved: ask the operator";
        return Err(Code::NotFinished.because(problem));
    }
    let sent = File::open(attempt.evidence()?.patch()).and_then(|patch| send(PATCH, patch));
    match sent {
        Err(error)
            if error.kind() == io::ErrorKind::NotFound && attempt.record.branch.is_none() =>
        {
            Ok(labelled(PATCH, Body::empty()))
        }
        sent => sent.map_err(|error| Code::Internal.logged("the patch cannot be read", error)),
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Following {
    /// Go on until the attempt has ended.
    follow: bool,
}

pub async fn output(
    attempt: OwnAttempt,
    Query(Following { follow }): Query<Following>,
) -> Result<Response> {
    if follow {
        let file = Follower::new(attempt.evidence()?.output());
        let parts = stream::try_unfold((attempt, file), |(attempt, mut file)| async move {
            io::Result::Ok(
                next_part(&attempt, &mut file, true)
                    .await?
                    .map(|part| (part, (attempt, file))),
            )
        });
        return Ok(labelled(BYTES, Body::from_stream(parts)));
    }
    let log = File::open(attempt.evidence()?.output());
    match log.and_then(|log| send(BYTES, log)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(labelled(BYTES, Body::empty())),
        sent => sent.map_err(|error| Code::Internal.logged("the output cannot be read", error)),
    }
}

pub async fn artifact(attempt: OwnAttempt, request: Request) -> Result<Response> {
    let evidence = attempt.evidence()?;
    let name = path_part::<String>(&mut request.into_parts().0, "name").await;
    blocking(move || {
        let name = Path::new(name.as_deref().unwrap_or_default());
        let own = [evidence.output(), evidence.events(), evidence.patch()];
        let own = own
            .iter()
            .find(|own| own.file_name() == Some(name.as_ref()));
        let file = open_beneath(&evidence.files(), name, OFlags::NONBLOCK);
        let file = file.or_else(|error| File::open(own.ok_or(error)?));
        file.and_then(|file| send(BYTES, file)).map_err(|_| {
            Code::NotFound
                .because("the attempt left no such plain file: GET .../artifacts lists them")
        })
    })
    .await
}

pub async fn artifacts(attempt: OwnAttempt, Query(paging): Query<Paging>) -> Result<Response> {
    let root = attempt.evidence()?.files();
    blocking(move || Ok(paging.slice(&artifacts::list(&root)))).await
}

/// Sends as much as a plain file holds now.
fn send(media: &'static str, file: File) -> io::Result<Response> {
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let content = tokio::fs::File::from_std(file).take(found.len());
    let body = Body::from_stream(ReaderStream::with_capacity(content, CHUNK));
    let length = [(header::CONTENT_LENGTH, found.len())];
    Ok((length, labelled(media, body)).into_response())
}

/// A browser must not take what an attempt wrote for a page.
pub fn labelled(media: &'static str, body: Body) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}
