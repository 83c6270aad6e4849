//! The connections to servers that one client connection keeps for later requests.

use std::sync::Mutex;

use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::request::Form;
use crate::gateway::flow::Route;
use crate::gateway::parse::http_head::{MAX_HEAD, MAX_HEADERS};
use crate::gateway::tasks::Tasks;
use crate::util::stream::Stream;
use crate::util::sync::lock;

const MAX_KEPT: usize = 32;

#[derive(Default)]
pub struct Pool {
    kept: Mutex<Vec<Upstream>>,
    pub tasks: Tasks,
}

pub struct Upstream {
    pub route: Route,
    pub sender: Sender,
    pub form: Form,
}

pub enum Sender {
    Http1(http1::SendRequest<Incoming>),
    Http2(http2::SendRequest<Incoming>),
}

impl Pool {
    /// An HTTP/1 client has read the last reply, so its connection is about to be ready.
    /// The streams of an HTTP/2 client must not wait for each other.
    pub async fn reuse(&self, route: &Route, is_http2: bool) -> Option<Upstream> {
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

    pub fn keep(&self, upstream: Upstream) {
        let mut kept = lock(&self.kept);
        if kept.len() < MAX_KEPT {
            kept.push(upstream);
        }
    }

    pub async fn handshake(&self, stream: Box<dyn Stream>, form: Form) -> hyper::Result<Sender> {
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
