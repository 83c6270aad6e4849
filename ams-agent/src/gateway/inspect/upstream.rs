//! The connections to servers that serve one client connection. Their certificates are always verified.

use std::collections::HashSet;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use http::header::{self, HeaderValue};
use http::{Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Inspector;
use super::request::{self, Form};
use super::scrub::Scrubber;
use crate::gateway::dial::Purpose;
use crate::gateway::flow::{Failure, Flow, HANDSHAKE_TIME, ResolvedRoute, Route};
use crate::gateway::parse::http_head::{MAX_HEAD, MAX_HEADERS};
use crate::gateway::proxy::{ProxyError, ProxyUse};
use crate::gateway::tasks::Tasks;
use crate::rules::HostName;
use crate::util::stream::Stream;
use crate::util::sync::lock;

/// Connections that are kept for later requests.
const MAX_KEPT: usize = 32;

type Cause = Box<dyn Error + Send + Sync>;

pub struct Upstreams {
    flow: Arc<Flow>,
    inspector: Arc<Inspector>,
    tls_name: Option<HostName>,
    kept: Mutex<Vec<Upstream>>,
    routes: Mutex<HashSet<ResolvedRoute>>,
    tasks: Tasks,
}

struct Upstream {
    route: Route,
    sender: Sender,
    form: Form,
}

enum Sender {
    Http1(http1::SendRequest<Incoming>),
    Http2(http2::SendRequest<Incoming>),
}

impl Upstreams {
    pub fn new(
        flow: Arc<Flow>,
        inspector: Arc<Inspector>,
        tls_name: Option<HostName>,
        tasks: Tasks,
    ) -> Self {
        Self {
            flow,
            inspector,
            tls_name,
            kept: Mutex::default(),
            routes: Mutex::default(),
            tasks,
        }
    }

    /// Ends when a server that was dialled has lost its rule.
    pub async fn revoked(&self) -> Failure {
        let routes = || lock(&self.routes).iter().cloned().collect();
        self.flow.revoked(routes).await
    }

    pub async fn send(
        &self,
        route: &Route,
        host: &str,
        mut request: Request<Incoming>,
        scrubber: &mut Scrubber,
    ) -> Result<Response<Incoming>, Failure> {
        let unreachable = |error: &dyn Error| {
            let cause = error.source().map(|cause| format!(": {cause}"));
            self.flow
                .unreachable(route, &format!("{error}{}", cause.unwrap_or_default()))
        };
        let is_http2 = request.version() == Version::HTTP_2;
        let mut kept = self.reuse(route, is_http2).await;
        loop {
            let is_new = kept.is_none();
            let mut upstream = match kept.take() {
                Some(upstream) => upstream,
                None => self.open(route, is_http2).await?,
            };
            let form = upstream.form;
            let (mut head, body) = request.into_parts();
            request::address(&mut head, &self.base_url(host), form).map_err(|e| unreachable(&e))?;
            head.headers.remove(header::PROXY_AUTHORIZATION);
            if form == Form::Http1ToProxy {
                let value = self.proxy_authorization(route, scrubber);
                head.headers
                    .extend(value.map(|value| (header::PROXY_AUTHORIZATION, value)));
            }
            request = Request::from_parts(head, body);
            let sent = match &mut upstream.sender {
                Sender::Http2(sender) => {
                    let sent = sender.try_send_request(request);
                    self.keep(upstream);
                    sent.await
                }
                Sender::Http1(sender) => {
                    let sent = sender.try_send_request(request).await;
                    self.keep(upstream);
                    sent
                }
            };
            match sent {
                Ok(reply)
                    if form == Form::Http1ToProxy
                        && reply.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
                {
                    return Err(self
                        .flow
                        .refuse(route.name(), ProxyError::Credentials.to_string()));
                }
                Ok(reply) => return Ok(reply),
                // A kept connection that closed before any of the request was written.
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => request = unsent,
                    None if has_malformed_body(error.error()) => {
                        let reason = "its chunked body is malformed".to_owned();
                        return Err(self.flow.refuse(route.name(), reason));
                    }
                    None => return Err(unreachable(error.error())),
                },
            }
        }
    }

    fn base_url(&self, host: &str) -> String {
        match (self.tls_name.is_some(), self.flow.port) {
            (true, 443) => format!("https://{host}"),
            (false, 80) => format!("http://{host}"),
            (true, port) => format!("https://{host}:{port}"),
            (false, port) => format!("http://{host}:{port}"),
        }
    }

    /// Proxies quote the request in their error pages, so the value is scrubbed from replies.
    fn proxy_authorization(&self, route: &Route, scrubber: &mut Scrubber) -> Option<HeaderValue> {
        let value = match self
            .flow
            .network
            .proxies
            .use_for(route.name()?, self.flow.port)
        {
            ProxyUse::Through(proxy) | ProxyUse::DirectElseThrough(proxy) => {
                proxy.authorization.clone()?
            }
            ProxyUse::Direct => return None,
        };
        let encoded = value
            .to_str()
            .ok()?
            .rsplit(' ')
            .next()?
            .trim_end_matches('=');
        scrubber.add(encoded);
        Some(value)
    }

    /// An HTTP/1 client has read the last reply, so its connection is about to be ready.
    /// The streams of an HTTP/2 client must not wait for each other.
    async fn reuse(&self, route: &Route, is_http2: bool) -> Option<Upstream> {
        let mut upstream = {
            let mut kept = lock(&self.kept);
            kept.retain(|upstream| match &upstream.sender {
                Sender::Http1(sender) => !sender.is_closed(),
                Sender::Http2(sender) => !sender.is_closed(),
            });
            let is_free = |sender: &Sender| match sender {
                Sender::Http1(sender) => !is_http2 || sender.is_ready(),
                Sender::Http2(_) => true,
            };
            let index = kept
                .iter()
                .position(|u| u.route == *route && is_free(&u.sender))?;
            kept.swap_remove(index)
        };
        if let Sender::Http1(sender) = &mut upstream.sender {
            sender.ready().await.ok()?;
        }
        Some(upstream)
    }

    fn keep(&self, upstream: Upstream) {
        let mut kept = lock(&self.kept);
        if kept.len() < MAX_KEPT {
            kept.push(upstream);
        }
    }

    async fn open(&self, route: &Route, is_http2: bool) -> Result<Upstream, Failure> {
        let purpose = self
            .tls_name
            .as_ref()
            .map_or(Purpose::Requests, |_| Purpose::Stream);
        let link = self.flow.dial(route, purpose).await?;
        let by_proxy = link.resolved.address.is_none();
        lock(&self.routes).insert(link.resolved);
        let (stream, form): (Box<dyn Stream>, _) = match &self.tls_name {
            None if by_proxy => (Box::new(link.socket), Form::Http1ToProxy),
            None if is_http2 => (Box::new(link.socket), Form::Http2),
            None => (Box::new(link.socket), Form::Http1),
            Some(name) => {
                let secured = self.secure(link.socket, name, is_http2).await;
                let stream = secured.map_err(|error| {
                    let reason = format!(
                        "TLS to the server failed: {error}; if its CA is private, name that in the \
                         caller's SSL_CERT_FILE"
                    );
                    self.flow.refuse(Some(name), reason.clone());
                    self.flow.unreachable(route, &reason)
                })?;
                let agreed = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                (
                    Box::new(stream),
                    if agreed { Form::Http2 } else { Form::Http1 },
                )
            }
        };
        let sender = self.handshake(stream, form).await;
        Ok(Upstream {
            sender: sender.map_err(|error| self.flow.unreachable(route, &error))?,
            route: route.clone(),
            form,
        })
    }

    async fn secure(
        &self,
        socket: TcpStream,
        name: &HostName,
        offer_http2: bool,
    ) -> Result<TlsStream<TcpStream>, Cause> {
        let roots = self.inspector.roots().await?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let mut config = ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let offers = offer_http2.then_some("h2").into_iter().chain(["http/1.1"]);
        config.alpn_protocols = offers.map(Vec::from).collect();
        let name = ServerName::try_from(name.to_string())?;
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        Ok(timeout(HANDSHAKE_TIME, handshake).await??)
    }

    async fn handshake(&self, stream: Box<dyn Stream>, form: Form) -> hyper::Result<Sender> {
        let stream = TokioIo::new(stream);
        if form == Form::Http2 {
            let mut client = http2::Builder::new(TokioExecutor::new());
            client.max_header_list_size(MAX_HEAD as u32);
            let (sender, connection) = client.handshake(stream).await?;
            self.tasks.spawn(connection);
            return Ok(Sender::Http2(sender));
        }
        let mut client = http1::Builder::new();
        client.preserve_header_case(true).max_headers(MAX_HEADERS);
        let (sender, connection) = client.handshake(stream).await?;
        self.tasks.spawn(connection.with_upgrades());
        Ok(Sender::Http1(sender))
    }
}

/// hyper reports the client's bad framing as a failure to send the request on.
fn has_malformed_body(error: &hyper::Error) -> bool {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let mut kinds = causes.filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
    error.is_user()
        && kinds.any(|kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::InvalidInput))
}
