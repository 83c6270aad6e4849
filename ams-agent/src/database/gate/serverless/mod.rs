//! What `@neondatabase/serverless` expects of Neon's proxy: queries over HTTP, and sessions in WebSockets.

mod query;

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::io::ReaderStream;

use self::query::{Answer, Connection, Failure, MAX_BYTES, Query};
use super::sessions::Sessions;
use super::startup::{Startup, without_routing};
use super::wire::{BUFFER, STARTUP_TIMEOUT};
use crate::postgres::Url;
use crate::types::secret::Secret;

/// Further requests wait. Each has a session of its own, and its answer in memory.
const MAX_REQUESTS: usize = 16;
const MAX_MESSAGE: usize = 16 << 20;

#[derive(Clone)]
pub struct Serverless {
    routes: Router,
    tls: TlsAcceptor,
}

struct Shared {
    sessions: Arc<Sessions>,
    turns: Semaphore,
    web_sockets: mpsc::Sender<DuplexStream>,
}

/// One query, or else a batch.
#[derive(Deserialize)]
struct Request {
    query: Option<String>,
    #[serde(default)]
    params: Vec<Option<String>>,
    queries: Option<Vec<Query>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Reply {
    One(Answer),
    Batch { results: Vec<Answer> },
}

impl Serverless {
    /// Also returns the contents of each WebSocket, for the caller to serve.
    pub fn new(sessions: Arc<Sessions>, tls: TlsAcceptor) -> (Self, mpsc::Receiver<DuplexStream>) {
        let (web_sockets, opened) = mpsc::channel(1);
        let shared = Arc::new(Shared {
            sessions,
            turns: Semaphore::new(MAX_REQUESTS),
            web_sockets,
        });
        let routes = Router::new()
            .route("/sql", post(answer))
            .route("/v2", any(upgrade))
            .with_state(shared);
        (Self { routes, tls }, opened)
    }

    pub async fn serve(self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let client = TokioIo::new(timeout(STARTUP_TIMEOUT, self.tls.accept(client)).await??);
        let served =
            http1::Builder::new().serve_connection(client, TowerToHyperService::new(self.routes));
        served.with_upgrades().await.map_err(io::Error::other)
    }
}

async fn upgrade(State(shared): State<Arc<Shared>>, upgrade: WebSocketUpgrade) -> Response {
    upgrade
        .max_message_size(MAX_MESSAGE)
        .on_upgrade(async move |socket| {
            let (ours, theirs) = tokio::io::duplex(BUFFER);
            if shared.web_sockets.send(theirs).await.is_ok() {
                bridge(socket, ours).await;
            }
        })
}

/// Until the session ends, which it does once the client has gone.
async fn bridge(socket: WebSocket, session: DuplexStream) {
    let ((mut to_client, mut from_client), (replies, mut requests)) =
        (socket.split(), tokio::io::split(session));
    let inward = async {
        while let Some(Ok(message)) = from_client.next().await {
            if let Message::Binary(bytes) = message
                && requests.write_all(&bytes).await.is_err()
            {
                break;
            }
        }
        let _ = requests.shutdown().await;
        std::future::pending().await
    };
    let outward = async {
        let mut replies = ReaderStream::with_capacity(replies, BUFFER);
        while let Some(Ok(bytes)) = replies.next().await
            && to_client.send(Message::Binary(bytes)).await.is_ok()
        {}
        let _ = to_client.close().await;
    };
    tokio::select! { () = inward => {}, () = outward => {} }
}

async fn answer(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Body) -> Response {
    // The bodies in memory are together no larger than one may be.
    let length = body
        .size_hint()
        .upper()
        .map_or(MAX_BYTES, |length| length.min(MAX_BYTES as u64) as usize);
    let _turns = shared
        .turns
        .acquire_many(length.div_ceil(MAX_BYTES / MAX_REQUESTS).max(1) as u32)
        .await;
    let answered = async {
        let body = to_bytes(body, MAX_BYTES)
            .await
            .map_err(|_| Failure::too_large("request"))?;
        run(&shared.sessions, &headers, body).await
    };
    match answered.await {
        Ok(result) => Json(result).into_response(),
        Err(Failure(fields)) => (StatusCode::BAD_REQUEST, Json(fields)).into_response(),
    }
}

async fn run(sessions: &Sessions, headers: &HeaderMap, body: Bytes) -> Result<Reply, Failure> {
    let request = serde_json::from_slice(&body).map_err(Failure::own)?;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let mut startup = Startup {
        parameters: vec![("client_encoding".into(), "UTF8".into())],
        ..Startup::default()
    };
    if let Some(Ok(url)) =
        header("Neon-Connection-String").map(|text| Url::parse(&Secret::new(text.to_owned())))
    {
        startup.options = url
            .options
            .as_deref()
            .map(without_routing)
            .unwrap_or_default();
        (startup.user, startup.database) = (Some(url.user), Some(url.database));
    }
    let mut connection = Connection::new(sessions.open_any(startup).await?, &sessions.hints);
    let result = match request {
        Request {
            query: Some(query),
            params,
            ..
        } => connection
            .run(&Query { query, params })
            .await
            .map(Reply::One),
        Request { queries: None, .. } => Err(Failure::own(
            "the body must have `query` and `params`, or a list of those as `queries`",
        )),
        // After a failure the session ends, and the transaction with it.
        Request {
            queries: Some(queries),
            ..
        } => {
            async {
                connection.run(&Query::plain(begin(header)?)).await?;
                let mut results = Vec::new();
                for query in &queries {
                    results.push(connection.run(query).await?);
                }
                connection.run(&Query::plain("COMMIT".into())).await?;
                Ok(Reply::Batch { results })
            }
            .await
        }
    };
    connection.close().await;
    result
}

fn begin<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Result<String, Failure> {
    let level = match header("Neon-Batch-Isolation-Level") {
        None => "",
        Some("Serializable") => "ISOLATION LEVEL SERIALIZABLE",
        Some("RepeatableRead") => "ISOLATION LEVEL REPEATABLE READ",
        Some("ReadCommitted") => "ISOLATION LEVEL READ COMMITTED",
        Some("ReadUncommitted") => "ISOLATION LEVEL READ UNCOMMITTED",
        Some(_) => {
            return Err(Failure::own(
                "Neon-Batch-Isolation-Level names no isolation level",
            ));
        }
    };
    let mode = |name, words| {
        if header(name) == Some("true") {
            words
        } else {
            ""
        }
    };
    Ok(format!(
        "BEGIN {level} {} {}",
        mode("Neon-Batch-Read-Only", "READ ONLY"),
        mode("Neon-Batch-Deferrable", "DEFERRABLE")
    ))
}
