//! Simple HTTP/1 requests through the relay: each one's host is checked, and bodies are spliced.
//! One exchange ends before the next begins, so pipelined requests wait their turn. At the first
//! request that is not simple, hyper takes over the connection.
//!
//! hyper could serve them all, but it copies every byte of a download in and out, which takes over
//! twice the CPU time of `splice`. docs/internals/benchmark.md has the figures.

use std::io;
use std::pin::pin;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::incoming::Incoming;
use super::splice::end_writing;
use super::stream::{hand_over, pass, while_allowed};
use crate::gateway::dial::{Link, Purpose};
use crate::gateway::flow::{Failure, Flow, HANDSHAKE_TIMEOUT, Route};
use crate::gateway::inspect::Handover;
use crate::gateway::parse::ParseError;
use crate::gateway::parse::http_head::{self, Next, Piece, SimpleRequest};

pub async fn serve(flow: &Flow, mut client: Incoming<'_>) -> io::Result<Option<Handover>> {
    let mut link = None::<Link>;
    let failure = loop {
        let Ok(parsed) = timeout(HANDSHAKE_TIMEOUT, client.parse(http_head::request)).await else {
            break flow.stalled();
        };
        let request = match parsed? {
            Ok(request) => request,
            Err(ParseError::NotSimple) => return Ok(hand_over(client, None)),
            Err(ParseError::Foreign) if link.is_none() => {
                return pass(flow, client, flow.route(None)).await;
            }
            Err(error) => break flow.refuse(None, error),
        };
        let route = match flow.route(request.host.as_deref()) {
            Ok(route) => route,
            Err(failure) => break failure,
        };
        if let Route::Name(name) = &route
            && (flow.inspects(name) || flow.network.proxies.may_carry(name))
        {
            return Ok(hand_over(client, None));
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
        let work = exchange(&mut client, &request, &current.socket);
        if !while_allowed(flow, &current, work).await? {
            return Ok(None);
        }
        link = Some(current);
    };
    client.close_with(&refusal(failure)?).await.map(|()| None)
}

/// Passes one request and its reply. True once another request has begun.
async fn exchange(
    client: &mut Incoming<'_>,
    request: &SimpleRequest,
    to_server: &TcpStream,
) -> io::Result<bool> {
    let (to_client, mut server) = (client.socket, Incoming::new(to_server, client.pipes));
    let stays_open = {
        let mut reply = pin!(pass_reply(&mut server, request.is_head, to_client));
        let early = {
            let mut sending = pin!(client.pass(request.length, to_server));
            tokio::select! {
                biased;
                sent = &mut sending => match sent {
                    Ok(_) => None,
                    // A server that stops reading may have said why.
                    Err(_) => Some(reply.as_mut().await.map(|_| false)?),
                },
                stays_open = &mut reply => Some(stays_open? && sending.await.is_ok()),
            }
        };
        match early {
            Some(stays_open) => stays_open,
            None => tokio::select! {
                stays_open = &mut reply => stays_open?,
                more = client.has_more() => {
                    if !more? {
                        end_writing(to_server);
                    }
                    reply.await?
                }
            },
        }
    };
    if stays_open {
        tokio::select! {
            biased;
            // The server closed an idle connection, or sent what nobody asked for.
            _ = server.has_more() => {}
            more = client.has_more() => return more,
        }
    }
    // A client that is slow to close has still had every reply.
    let _ = client.close_with(&[]).await;
    Ok(false)
}

/// True if the connection can carry another exchange.
async fn pass_reply(
    server: &mut Incoming<'_>,
    to_head: bool,
    client: &TcpStream,
) -> io::Result<bool> {
    let head = |bytes: &[u8]| Ok(http_head::reply(bytes, to_head)?.map(|(_, piece)| piece));
    let mut next = Next::Head;
    loop {
        let parsed = match next {
            Next::Head => server.parse(head).await?,
            Next::Chunks => server.parse(http_head::chunks).await?,
            Next::Rest => return server.pass(u64::MAX, client).await,
            Next::Nothing => return Ok(true),
        };
        next = match parsed {
            Ok(Piece { length, next }) if server.pass(length, client).await? => next,
            Ok(_) => return Ok(false),
            // A reply that cannot be framed is the last one: the client may make sense of it.
            Err(_) => Next::Rest,
        };
    }
}

pub fn refusal(failure: Failure) -> Result<Vec<u8>, Failure> {
    let body = format!("{failure}\n");
    let status = failure.status().ok_or(failure)?;
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nX-Content-Type-Options: nosniff\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    Ok((head + &body).into())
}
