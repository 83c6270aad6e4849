//! One request: judged, given its credentials, sent on, and its reply scrubbed.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::connection::Connection;
use super::request;
use super::scrub::{Scrubbed, Scrubber};
use super::secrets::HostSecrets;
use crate::gateway::flow::{Failure, LINGER, Route};
use crate::gateway::parse::path;
use crate::rules::HostName;
use crate::types::event::Event;
use crate::util::sync::lock;

/// How much of a request's path is recorded.
const MAX_RECORDED: usize = 512;
const TUNNEL_BUFFER: usize = 16 * 1024;

impl Connection {
    pub async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Either<Scrubbed, Full<Bytes>>>, Failure> {
        let is_plain_http1 = self.tls_name.is_none() && request.version() < Version::HTTP_2;
        let failure = match self.exchange(request).await {
            Ok(response) => return Ok(response.map(Either::Left)),
            Err(failure) => failure,
        };
        let mut response = Response::new(Either::Right(format!("{failure}\n").into()));
        *response.status_mut() = failure.status().ok_or(failure)?;
        let headers = response.headers_mut();
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "text/plain");
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if is_plain_http1 {
            // As the relay does. The client's next connection can be spliced again.
            set(header::CONNECTION, "close");
        }
        Ok(response)
    }

    async fn exchange(&self, request: Request<Incoming>) -> Result<Response<Scrubbed>, Failure> {
        let (mut head, body) = request.into_parts();
        let mut scrubber = Scrubber::default();
        let (route, host, has_secrets) = match self.judge(&mut head, &mut scrubber) {
            Ok(allowed) => allowed,
            Err(failure) => {
                self.flow.network.tasks.spawn(discard(body));
                return Err(failure);
            }
        };
        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        let client_upgrade = client_upgrade.filter(|_| head.headers.contains_key(header::UPGRADE));

        let request = Request::from_parts(head, body);
        let response = self.send(&route, &host, request, &mut scrubber).await?;
        let (mut head, body) = response.into_parts();
        let switches = head.status == StatusCode::SWITCHING_PROTOCOLS;
        request::strip_hop_by_hop(&mut head.headers, switches);
        head.version = Version::default();
        head.extensions.remove::<ReasonPhrase>();
        scrubber.headers(&mut head.headers);
        if has_secrets {
            // A session that the real value earned is a credential too.
            head.headers.remove(header::SET_COOKIE);
        }
        if switches {
            let ends = client_upgrade.zip(head.extensions.remove::<OnUpgrade>());
            let unasked = "it switched protocols unasked";
            let ends = ends.ok_or_else(|| self.flow.bad_server(route.name(), unasked))?;
            let tunnel = tunnel(ends, scrubber.clone());
            *lock(&self.tunnel) = Some(Box::pin(async { drop(tunnel.await) }));
        }
        Ok(Response::from_parts(head, Scrubbed::new(body, scrubber)))
    }

    /// Records the request, and makes it fit to send. Returns its route, its host, and whether that
    /// has secrets.
    fn judge(
        &self,
        head: &mut Parts,
        scrubber: &mut Scrubber,
    ) -> Result<(Route, String, bool), Failure> {
        let (route, host) = self.route(head)?;
        let is_http1 = head.version < Version::HTTP_2;
        request::strip_hop_by_hop(&mut head.headers, is_http1);
        // The client is told to go on as soon as its body is wanted.
        head.headers.remove(header::EXPECT);
        let (event, has_secrets) = match &route {
            Route::Name(name) if self.flow.inspects(name) => self.inspect(name, head, scrubber)?,
            _ => {
                let decision = self.flow.decide(&self.flow.network.rules(), &route, None);
                (decision.fill(self.flow.event(route.name())), false)
            }
        };
        (self.flow.network.sink)(event);
        Ok((route, host, has_secrets))
    }

    /// Where the request goes, and the host to put in it.
    fn route(&self, head: &Parts) -> Result<(Route, String), Failure> {
        let refuse = |reason: &str| self.refuse_request(self.tls_name.as_ref(), head, reason);
        let claimed = request::check(head).and_then(|()| request::host(head));
        let claimed = claimed.map_err(|fault| refuse(&fault.to_string()))?;
        let Some(name) = &self.tls_name else {
            let host = claimed.ok_or_else(|| refuse("it has no Host header"))?;
            return Ok((self.flow.route(Some(&host))?, host));
        };
        if claimed.is_some_and(|host| host.parse().as_ref() != Ok(name)) {
            return Err(refuse("its Host header differs from the TLS name"));
        }
        Ok((self.flow.route(Some(name.as_str()))?, name.to_string()))
    }

    /// Applies the method and path rules and the secrets. Returns the request's event, and
    /// whether the host has secrets.
    fn inspect(
        &self,
        name: &HostName,
        head: &mut Parts,
        scrubber: &mut Scrubber,
    ) -> Result<(Event, bool), Failure> {
        let (rules, port) = (self.flow.network.rules(), self.flow.port);
        let normal = request::check_overrides(&head.headers)
            .and_then(|()| path::normalise(head.uri.path(), rules.restricts_paths(name, port)));
        let normal = normal.map_err(|f| self.refuse_request(Some(name), head, f))?;
        let query = head.uri.query().map(|query| format!("?{query}"));
        let uri = http::Uri::try_from(normal + &query.unwrap_or_default());
        head.uri = uri.map_err(|e| self.refuse_request(Some(name), head, e))?;

        let decision = rules.decide_request(name, port, head.method.as_str(), head.uri.path());
        let passes = decision.passes();
        let event = decision.fill(self.request_event(Some(name), head));
        if !passes {
            return Err(self.flow.reject(event));
        }
        let Some(secrets) = HostSecrets::of(&self.inspector.secrets, name, port) else {
            return Ok((event, false));
        };
        let over_tls = self.tls_name.is_some();
        let applied = secrets.apply(&mut head.headers, &head.uri, over_tls);
        applied.map_err(|error| self.refuse_request(Some(name), head, error))?;
        secrets.hide_from_replies(scrubber);
        // An echo of the value could not be seen in a compressed reply.
        let identity = HeaderValue::from_static("identity");
        head.headers.insert(header::ACCEPT_ENCODING, identity);
        head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        Ok((event, true))
    }

    fn request_event(&self, name: Option<&HostName>, head: &Parts) -> Event {
        let mut request = format!("{} {}", head.method, head.uri.path());
        request.truncate(request.floor_char_boundary(MAX_RECORDED));
        Event {
            request: Some(request),
            ..self.flow.event(name)
        }
    }

    fn refuse_request(&self, name: Option<&HostName>, head: &Parts, why: impl ToString) -> Failure {
        self.flow.reject(Event {
            reason: why.to_string(),
            ..self.request_event(name, head)
        })
    }
}

/// Dropping a body that is still arriving resets its stream, and the client may never show the refusal.
async fn discard(mut body: Incoming) {
    let all = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = timeout(LINGER, all).await;
}

/// A server's WebSocket frames are not masked, so they are scrubbed like any body.
async fn tunnel(
    (client, server): (OnUpgrade, OnUpgrade),
    mut scrubber: Scrubber,
) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (mut from_client, mut to_client) = io::split(TokioIo::new(client));
    let (mut from_server, mut to_server) = io::split(TokioIo::new(server));
    let up = async {
        io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let down = async {
        let mut buffer = vec![0; TUNNEL_BUFFER];
        while let count @ 1.. = from_server.read(&mut buffer).await? {
            let piece = scrubber.feed(Bytes::copy_from_slice(&buffer[..count]));
            to_client.write_all(&piece).await?;
            to_client.flush().await?;
        }
        to_client.write_all(&scrubber.finish()).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(up, down).map(drop)
}
