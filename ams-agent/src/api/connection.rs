//! One client's connection, and the limits on what comes before a request is whole.

use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::error::{ApiError, Code};
use super::service::Service;

/// For the TLS handshake, for a request's head, and between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEAD: usize = 32 << 10;
/// Closing with input unread resets the connection, and the client would never see its refusal.
const LINGER: Duration = Duration::from_secs(2);
const MAX_DISCARDED: u64 = 256 << 20;

/// The first tenant whose token a connection has shown.
pub type Owner = Arc<OnceLock<String>>;

pub struct Connection {
    service: Arc<Service>,
    router: TowerToHyperService<Router>,
    pub owner: Owner,
    has_asked: AtomicBool,
}

impl Connection {
    pub fn new(service: Arc<Service>, router: Router) -> Self {
        service.metrics.connections.inc();
        Self {
            service,
            router: TowerToHyperService::new(router),
            owner: Owner::default(),
            has_asked: AtomicBool::new(false),
        }
    }

    pub async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        match tls {
            None => self.serve_stream(stream).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
                    self.serve_stream(stream).await;
                }
            }
        }
    }

    async fn serve_stream(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let (mut input, mut output) = tokio::io::split(stream);
        let muted = Muted {
            output: &mut output,
            until: &self.has_asked,
        };
        let ended = self.answer(tokio::io::join(&mut input, muted)).await;
        let refusal = ended.err().filter(|_| !self.has_asked.load(Relaxed));
        let part = async {
            if let Some(refusal) = refusal.as_ref().and_then(explain) {
                tracing::info!(error = ?refusal.error, "refused before a request was whole");
                output.write_all(as_http(&refusal).as_bytes()).await?;
            }
            output.shutdown().await?;
            tokio::io::copy(&mut input.take(MAX_DISCARDED), &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, part).await;
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
        let route = service_fn(|mut request: http::Request<Incoming>| {
            self.has_asked.store(true, Relaxed);
            if let Some(tenant) = self.service.current().tenants.identify(request.headers()) {
                self.owner.get_or_init(|| tenant.name.clone());
                request.extensions_mut().insert(tenant);
            }
            self.router.call(request)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_HEAD)
                .serve_connection(TokioIo::new(stream), route)
        );
        let closing = &self.service.closing;
        if let Some(ended) = closing.run_until_cancelled(connection.as_mut()).await {
            return ended;
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.service.metrics.connections.dec();
    }
}

fn explain(error: &hyper::Error) -> Option<ApiError> {
    if error.is_timeout() {
        let problem = format!("send the request line and headers within {HEAD_TIMEOUT:?}");
        Some(Code::RequestTimeout.because(problem))
    } else if error.is_parse_too_large() {
        let size = MAX_HEAD >> 10;
        let problem = format!("a request has at most 100 headers, in {size} KiB");
        Some(Code::HeadersTooLarge.because(problem))
    } else if error.is_parse() {
        Some(Code::MalformedRequest.because(format!("this is not HTTP/1.1: {error}")))
    } else {
        None
    }
}

fn as_http(refusal: &ApiError) -> String {
    let (status, body) = (refusal.error.status(), json!(refusal).to_string());
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{body}",
        body.len()
    )
}

/// hyper refuses a bad head by itself, without a word. This drops that answer for a typed one.
struct Muted<'a, W> {
    output: W,
    until: &'a AtomicBool,
}

impl<W: AsyncWrite + Unpin> AsyncWrite for Muted<'_, W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self.until.load(Relaxed) {
            true => Pin::new(&mut self.output).poll_write(context, bytes),
            false => Poll::Ready(Ok(bytes.len())),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_flush(context)
    }

    /// Left to the owner of the stream, who may have more to say.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
