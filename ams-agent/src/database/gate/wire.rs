//! A client that speaks PostgreSQL's own protocol.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream, copy_bidirectional_with_sizes,
};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;

use super::sessions::{Refusal, Session, Sessions};
use super::startup::{self, Malformed, Packet};
use crate::gateway::parse::client_hello::HANDSHAKE_RECORD;
use crate::util::stream::Stream;

pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
pub const BUFFER: usize = 32 * 1024;
const ASK_FOR_PASSWORD: &[u8] = b"R\0\0\0\x08\0\0\0\x03";

pub async fn serve(sessions: Arc<Sessions>, tls: TlsAcceptor, client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (client, packet) = timeout(STARTUP_TIMEOUT, greet(client, tls)).await??;
    let opened = match packet {
        Ok(Packet::Startup(startup)) => sessions.open(&startup).await,
        Ok(Packet::Cancel(key)) => {
            sessions.cancel(&key).await;
            return Ok(());
        }
        Ok(Packet::Tls | Packet::Gss) => Err(Malformed::Layout.into()),
        Err(malformed) => Err(malformed.into()),
    };
    carry(client, opened, &sessions).await
}

/// What Neon's driver sends inside a WebSocket. It sends a password without waiting to be asked.
pub async fn serve_driver(sessions: Arc<Sessions>, mut client: DuplexStream) -> io::Result<()> {
    let log_in = async {
        let packet = read_packet(&mut client).await?;
        if let Ok(Packet::Startup(_)) = packet {
            client.write_all(ASK_FOR_PASSWORD).await?;
            let (_tag, length) = (client.read_u8().await?, client.read_u32().await?);
            tokio::io::copy(
                &mut (&mut client).take(length.saturating_sub(4).into()),
                &mut tokio::io::sink(),
            )
            .await?;
        }
        io::Result::Ok(packet)
    };
    let opened = match timeout(STARTUP_TIMEOUT, log_in).await?? {
        Ok(Packet::Startup(startup)) => sessions.open_any(startup).await,
        Ok(Packet::Cancel(key)) => {
            sessions.cancel(&key).await;
            return Ok(());
        }
        other => Err(other.err().unwrap_or(Malformed::Layout).into()),
    };
    carry(Box::new(client), opened, &sessions).await
}

/// Answers the requests for encryption, of which there can be one of each kind. Loopback needs none,
/// but code written for a hosted database often insists on it.
async fn greet(
    client: TcpStream,
    tls: TlsAcceptor,
) -> io::Result<(Box<dyn Stream>, Result<Packet, Malformed>)> {
    // With `sslnegotiation=direct` a client does not ask.
    let mut first = [0];
    let is_direct = client.peek(&mut first).await? == 1 && first == [HANDSHAKE_RECORD];
    let mut client: Box<dyn Stream> = Box::new(client);
    let mut packet = match is_direct {
        true => Ok(Packet::Tls),
        false => read_packet(&mut client).await?,
    };
    if packet == Ok(Packet::Gss) {
        client.write_all(b"N").await?;
        packet = read_packet(&mut client).await?;
    }
    if packet == Ok(Packet::Tls) {
        if !is_direct {
            client.write_all(b"S").await?;
        }
        client = Box::new(tls.accept(client).await?);
        packet = read_packet(&mut client).await?;
    }
    Ok((client, packet))
}

async fn read_packet(
    client: &mut (impl AsyncRead + Unpin),
) -> io::Result<Result<Packet, Malformed>> {
    let mut body = match startup::body_length(client.read_u32().await?.to_be_bytes()) {
        Ok(length) => vec![0; length],
        Err(malformed) => return Ok(Err(malformed)),
    };
    client.read_exact(&mut body).await?;
    Ok(startup::parse(&body))
}

async fn carry(
    mut client: Box<dyn Stream>,
    opened: Result<Session<'_>, Refusal>,
    sessions: &Sessions,
) -> io::Result<()> {
    let mut session = match opened {
        Ok(session) => session,
        Err(Refusal { code, message }) => {
            client
                .write_all(&startup::error_response(&code, &message))
                .await?;
            return client.shutdown().await;
        }
    };
    client.write_all(&session.server.greeting).await?;
    client.flush().await?;
    let mut server = InspectReader::new(&mut session.server.stream, |reply: &[u8]| {
        sessions.hints.note_reply(reply)
    });
    copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER)
        .await
        .map(drop)
}
