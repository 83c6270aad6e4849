//! Sends a client's request on to its server, whose certificate is always verified.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use http::header::{self, HeaderValue};
use http::{Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connection::Connection;
use super::pool::{Sender, Upstream};
use super::request::{self, Form};
use super::scrub::Scrubber;
use crate::gateway::dial::Purpose;
use crate::gateway::flow::{Failure, HANDSHAKE_TIMEOUT, Route};
use crate::gateway::proxy::{ProxyError, ProxyUse};
use crate::rules::HostName;
use crate::util::stream::Stream;
use crate::util::sync::lock;

type Cause = Box<dyn Error + Send + Sync>;

impl Connection {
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
                .unreachable(route, format!("{error}{}", cause.unwrap_or_default()))
        };
        let is_http2 = request.version() == Version::HTTP_2;
        let mut kept = self.pool.reuse(route, is_http2).await;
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
                    self.pool.keep(upstream);
                    sent.await
                }
                Sender::Http1(sender) => {
                    let sent = sender.try_send_request(request).await;
                    self.pool.keep(upstream);
                    sent
                }
            };
            match sent {
                Ok(reply)
                    if form == Form::Http1ToProxy
                        && reply.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
                {
                    return Err(self.flow.refuse(route.name(), ProxyError::Credentials));
                }
                Ok(reply) => return Ok(reply),
                // A kept connection that closed before any of the request was written.
                Err(mut error) => match error.take_message().filter(|_| !is_new) {
                    Some(unsent) => request = unsent,
                    None if has_malformed_body(error.error()) => {
                        let reason = "its chunked body is malformed";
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
        let proxies = &self.flow.network.proxies;
        let value = match proxies.use_for(route.name()?, self.flow.port) {
            ProxyUse::Through(proxy) | ProxyUse::DirectElseThrough(proxy) => {
                proxy.authorization.clone()?
            }
            ProxyUse::Direct => return None,
        };
        let encoded = value.to_str().ok()?.rsplit(' ').next()?;
        scrubber.add(encoded.trim_end_matches('='));
        Some(value)
    }

    async fn open(&self, route: &Route, is_http2: bool) -> Result<Upstream, Failure> {
        let purpose = match self.tls_name {
            Some(_) => Purpose::Stream,
            None => Purpose::Requests,
        };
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
                    self.flow.bad_server(Some(name), &reason)
                })?;
                let agreed = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                let form = if agreed { Form::Http2 } else { Form::Http1 };
                (Box::new(stream), form)
            }
        };
        let sender = self.pool.handshake(stream, form).await;
        Ok(Upstream {
            sender: sender.map_err(|error| self.flow.unreachable(route, error))?,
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
        Ok(timeout(HANDSHAKE_TIMEOUT, handshake).await??)
    }
}

/// hyper reports the client's bad framing as a failure to send the request on.
fn has_malformed_body(error: &hyper::Error) -> bool {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let mut kinds = causes.filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
    error.is_user()
        && kinds.any(|kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::InvalidInput))
}
