//! One client connection, served as HTTP/1 or HTTP/2.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::Error::{NoApplicationProtocol, PeerIncompatible};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Inspector;
use super::authority::IssueError;
use super::pool::Pool;
use crate::gateway::flow::{Flow, HANDSHAKE_TIMEOUT, ResolvedRoute};
use crate::gateway::parse::http_head::{MAX_HEAD, MAX_HEADERS};
use crate::rules::HostName;
use crate::types::event::{Event, Verdict};
use crate::util::stream::Stream;
use crate::util::sync::lock;

const MAX_STREAMS: u32 = 100;
const MAX_TRUSTING: usize = 4096;
/// How long a connection may wait for its first whole request head.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that checks a pin after the handshake hangs up within this time.
const PIN_CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const DISTRUST: &str = "the client did not accept the attempt's certificate for this inspected \
    host: it pins certificates or ignores SSL_CERT_FILE; point it at that file, or take the \
    host's secret and method rules out of the policy";
/// Node hangs up on a certificate without an alert, and so does any client that is killed.
const HUNG_UP: &str = "the client hung up during the TLS handshake with this inspected host: unless \
    it was ended or gave up, point it at the certificates in SSL_CERT_FILE";

/// `exchange` answers its requests, and `upstream` sends them on.
pub struct Connection {
    pub flow: Flow,
    pub inspector: Arc<Inspector>,
    pub tls_name: Option<HostName>,
    pub pool: Pool,
    /// Of every server that was dialled for it.
    pub routes: Mutex<HashSet<ResolvedRoute>>,
    /// What carries on after a `101 Switching Protocols`.
    pub tunnel: Mutex<Option<BoxFuture<'static, ()>>>,
    has_asked: AtomicBool,
}

/// A connection that needs a full HTTP server, with the bytes already read from it.
pub struct Handover {
    pub tls_name: Option<HostName>,
    pub held: Bytes,
}

pub async fn serve(inspector: Arc<Inspector>, flow: Flow, client: TcpStream, handover: Handover) {
    let connection = Arc::new(Connection {
        flow,
        inspector,
        tls_name: handover.tls_name,
        pool: Pool::default(),
        routes: Mutex::default(),
        tunnel: Mutex::default(),
        has_asked: AtomicBool::new(false),
    });
    let _upstream_tasks = connection.pool.tasks.guard();
    let (reader, writer) = client.into_split();
    let client = tokio::io::join(Cursor::new(handover.held).chain(reader), writer);
    let work = async {
        match &connection.tls_name {
            Some(name) => connection.serve_tls(client, name).await,
            None => drop(connection.serve_http(Box::new(client)).await),
        }
    };
    let routes = || lock(&connection.routes).iter().cloned().collect();
    tokio::select! {
        () = work => {}
        _ = connection.flow.revoked(routes) => {}
    }
}

impl Connection {
    async fn serve_tls(self: &Arc<Self>, client: impl Stream, name: &HostName) {
        let authority = self.inspector.authority.as_ref();
        let authority = authority.ok_or(IssueError::NotCovered);
        let acceptor = match authority.and_then(|authority| authority.server_for(name)) {
            Ok(config) => TlsAcceptor::from(config),
            Err(error) => return self.refuse(error),
        };
        let started = Instant::now();
        let (verdict, reason) = match timeout(HANDSHAKE_TIMEOUT, acceptor.accept(client)).await {
            Err(_) => return self.refuse("its TLS handshake stalled"),
            Ok(Err(error)) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(mismatch @ (PeerIncompatible(_) | NoApplicationProtocol)) => {
                    return self.refuse(format!("its TLS cannot be inspected: {mismatch}"));
                }
                Some(_) => (Verdict::Refused, DISTRUST),
                None => (Verdict::Allowed, HUNG_UP),
            },
            Ok(Ok(client)) => {
                let ended_quietly = self.serve_http(Box::new(client)).await;
                if !ended_quietly || started.elapsed() > PIN_CHECK_TIMEOUT {
                    return;
                }
                (Verdict::Refused, DISTRUST)
            }
        };
        // Clients also leave spare connections unused, but those have used another.
        if !lock(&self.inspector.trusting).contains(&self.flow.process.pid) {
            (self.flow.network.sink)(Event {
                verdict,
                reason: reason.to_owned(),
                ..self.flow.event(Some(name))
            });
        }
    }

    /// True if the client hung up without a request.
    async fn serve_http(self: &Arc<Self>, client: Box<dyn Stream>) -> bool {
        let service = service_fn(|request| {
            self.note_request();
            let connection = self.clone();
            async move { connection.answer(request).await }
        });
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http1().preserve_header_case(true);
        server.http1().half_close(self.tls_name.is_none());
        server.http1().max_headers(MAX_HEADERS);
        server.http1().auto_date_header(false);
        server.http2().max_header_list_size(MAX_HEAD as u32);
        server.http2().max_concurrent_streams(MAX_STREAMS);
        let never_asks = async {
            sleep(IDLE_TIMEOUT).await;
            if self.has_asked.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let served = tokio::select! {
            served = server.serve_connection_with_upgrades(TokioIo::new(client), service) => served,
            () = never_asks => {
                // Without TLS it came here with the start of a request. With TLS it is only idle.
                if self.tls_name.is_none() {
                    self.refuse(format!("it finished no request within {} seconds", IDLE_TIMEOUT.as_secs()));
                }
                return false;
            }
        };
        if let Err(error) = served
            && let Some(error) = error.downcast_ref::<hyper::Error>()
            && error.is_parse()
        {
            self.refuse(format!("its HTTP is malformed or over the limits: {error}"));
            return false;
        }
        let tunnel = lock(&self.tunnel).take();
        if let Some(tunnel) = tunnel {
            tunnel.await;
        }
        !self.has_asked.load(Ordering::Relaxed)
    }

    fn note_request(&self) {
        if !self.has_asked.swap(true, Ordering::Relaxed) && self.tls_name.is_some() {
            let mut trusting = lock(&self.inspector.trusting);
            if trusting.len() == MAX_TRUSTING {
                trusting.clear();
            }
            trusting.insert(self.flow.process.pid);
        }
    }

    fn refuse(&self, reason: impl ToString) {
        self.flow.refuse(self.tls_name.as_ref(), reason);
    }
}
