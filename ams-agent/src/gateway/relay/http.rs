//! Plain HTTP/1 through the relay: every request's host is checked, and bodies are spliced.
//!
//! One exchange ends before the next begins, so pipelined requests wait their turn.

use std::io;
use std::pin::pin;

use tokio::time::timeout;

use super::incoming::{Incoming, ReadError};
use super::splice::{Pipes, end_writing};
use super::stream::{Handover, pass, while_allowed};
use crate::gateway::dial::{Link, Purpose};
use crate::gateway::flow::{Failure, Flow, HANDSHAKE_TIME, Route};
use crate::gateway::parse::ParseError;
use crate::gateway::parse::body::Body;
use crate::gateway::parse::http_head::{self, RequestHead};

/// How cleartext HTTP/2 begins.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

enum After {
    NextRequest,
    Close,
    /// The server agreed to another protocol, or speaks one.
    Stream,
}

pub async fn serve(
    flow: &Flow,
    pipes: &Pipes,
    mut client: Incoming<'_>,
) -> io::Result<Option<Handover>> {
    let mut link = None::<Link>;
    let failure = loop {
        let head = match timeout(HANDSHAKE_TIME, client.parse(http_head::request)).await {
            Ok(Ok(head)) => head,
            Ok(Err(ReadError::Io(error))) => return Err(error),
            Ok(Err(_)) if client.held.starts_with(HTTP2_PREFACE) => return Ok(hand_over(client)),
            Ok(Err(ReadError::ParseError(ParseError::Foreign))) if link.is_none() => {
                return pass(flow, pipes, client, flow.route(None)).await;
            }
            Ok(Err(ReadError::ParseError(fault))) => break flow.unreadable(fault),
            Err(_) => break flow.stalled(),
        };
        let route = match flow.route(head.host.as_deref()) {
            Ok(route) => route,
            Err(failure) => break failure,
        };
        if let Route::Name(name) = &route
            && (flow.inspects(name) || flow.network.proxies.may_carry(name))
        {
            return Ok(hand_over(client));
        }
        let current = match link.take().filter(|link| link.resolved.route == route) {
            Some(same) => same,
            None => match flow.dial(&route, Purpose::Stream).await {
                Ok(new) => {
                    flow.record(&new);
                    new
                }
                Err(failure) => break failure,
            },
        };
        let work = exchange(&mut client, head, &current, pipes);
        match while_allowed(flow, &current, work).await {
            Ok(true) => link = Some(current),
            Ok(false) => return Ok(None),
            Err(ReadError::Io(error)) => return Err(error),
            Err(ReadError::ParseError(fault)) => return Err(flow.unreadable(fault).into()),
        }
    };
    client.close_with(&refusal(&failure)).await.map(|()| None)
}

fn hand_over(client: Incoming<'_>) -> Option<Handover> {
    Some(Handover {
        tls_name: None,
        held: client.held.freeze(),
    })
}

/// Passes one request and its reply. True once another request has begun.
async fn exchange(
    client: &mut Incoming<'_>,
    mut head: RequestHead,
    link: &Link,
    pipes: &Pipes,
) -> Result<bool, ReadError> {
    for line in head.h2c_offers.iter().rev() {
        let rest = client.held.split_off(line.end);
        client.held.truncate(line.start);
        client.held.extend_from_slice(&rest);
        head.length -= line.len();
    }
    let (to_client, mut server) = (client.socket, Incoming::new(&link.socket));
    let after = {
        let mut reply = pin!(pass_reply(&mut server, &head, to_client, pipes));
        let early = {
            let mut request =
                pin!(client.pass_message(head.length, head.body, &link.socket, pipes));
            tokio::select! {
                biased;
                sent = &mut request => match sent {
                    // A server that stops reading may have said why.
                    Err(ReadError::Io(_)) => Some(reply.as_mut().await.map(|_| After::Close)?),
                    sent => sent.map(|()| None)?,
                },
                after = &mut reply => match after? {
                    After::Close => Some(After::Close),
                    after => Some(request.await.map_or(After::Close, |()| after)),
                },
            }
        };
        match early {
            Some(after) => after,
            None => tokio::select! {
                after = &mut reply => after?,
                more = client.has_more() => {
                    if !more? {
                        end_writing(&link.socket);
                    }
                    reply.await?
                }
            },
        }
    };
    match after {
        After::Close => {}
        After::Stream => {
            client.flush(&link.socket).await?;
            server.flush(to_client).await?;
            pipes.join(to_client, &link.socket).await?;
        }
        After::NextRequest => tokio::select! {
            biased;
            // The server closed an idle connection, or sent what nobody asked for.
            _ = server.has_more() => {}
            more = client.has_more() => return Ok(more?),
        },
    }
    // A client that is slow to close has still had every reply.
    let _ = client.close_with(&[]).await;
    Ok(false)
}

async fn pass_reply(
    server: &mut Incoming<'_>,
    request: &RequestHead,
    client: &tokio::net::TcpStream,
    pipes: &Pipes,
) -> io::Result<After> {
    loop {
        let head = match server
            .parse(|bytes| http_head::response(bytes, request.is_head))
            .await
        {
            Ok(head) if head.status == 101 && request.wants_upgrade => return Ok(After::Stream),
            Ok(head) if head.status != 101 => Some(head),
            Err(ReadError::Io(error)) => return Err(error),
            _ => None,
        };
        // A reply that cannot be framed is the last one: the client may make sense of it.
        let (length, body) = head
            .as_ref()
            .map_or((0, Body::UntilClose), |h| (h.length, h.body));
        let passed = server.pass_message(length, body, client, pipes).await;
        passed.map_err(io::Error::other)?;
        match head {
            Some(head) if head.status < 200 => {}
            _ if body == Body::UntilClose => return Ok(After::Close),
            _ => return Ok(After::NextRequest),
        }
    }
}

fn refusal(failure: &Failure) -> Vec<u8> {
    let (status, body) = (failure.status(), format!("{failure}\n"));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nX-Content-Type-Options: nosniff\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    (head + &body).into()
}
