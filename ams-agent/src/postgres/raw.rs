//! A logged-in connection as plain bytes, for handing on to another client.

use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::config::SslMode as Tls;
use tokio_postgres::error::SqlState;
use tokio_rustls::TlsConnector;

use super::connect::{Socket, negotiate};
use super::{Error, Url, tls};
use crate::util::stream::Stream;

/// The most that a server may send before its first `ReadyForQuery`.
const MAX_GREETING: usize = 1 << 20;
/// What a cancel request has in place of the protocol's version.
pub const CANCEL_REQUEST: u32 = 80_877_102;

pub struct RawConnection {
    pub stream: Box<dyn Stream>,
    /// The server's messages from `AuthenticationOk` to the first `ReadyForQuery`.
    pub greeting: Vec<u8>,
    /// The body of `BackendKeyData`, which a cancel request repeats.
    pub cancel_key: Vec<u8>,
}

impl RawConnection {
    /// The user, the database and the options are the URL's; `parameters` must not name them.
    pub async fn open(url: &Url, parameters: &[(String, String)]) -> Result<Self, Error> {
        negotiate(url, |stream, tls| async move {
            log_in(url, parameters, secure(url, stream, tls).await?).await
        })
        .await
    }
}

/// Asks the server to cancel what the session with this key is running.
pub async fn cancel(url: &Url, key: &[u8]) -> Result<(), Error> {
    let length = u32::try_from(8 + key.len()).unwrap_or(u32::MAX);
    let packet = &[&length.to_be_bytes(), &CANCEL_REQUEST.to_be_bytes(), key].concat();
    negotiate(url, |stream, tls| {
        async move {
            let mut stream = secure(url, stream, tls).await?;
            stream.write_all(packet).await?;
            stream.flush().await?;
            // The server closes once it has acted. Clients wait for that, or their next query dies.
            let _ = stream.read_u8().await;
            Ok(())
        }
    })
    .await
}

async fn secure(url: &Url, mut stream: Socket, tls: Tls) -> Result<Box<dyn Stream>, Error> {
    if tls == Tls::Disable {
        return Ok(Box::new(stream));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    match stream.read_u8().await? {
        b'S' => {
            let name = ServerName::try_from(url.host.clone());
            let name = name.map_err(|error| Error::Connection(error.to_string()))?;
            let connector = TlsConnector::from(Arc::new(tls::load(url).await?));
            Ok(Box::new(connector.connect(name, stream).await?))
        }
        b'N' if tls == Tls::Prefer => Ok(Box::new(stream)),
        _ => Err(broken("it does not offer TLS")),
    }
}

async fn log_in(
    url: &Url,
    parameters: &[(String, String)],
    mut stream: Box<dyn Stream>,
) -> Result<RawConnection, Error> {
    let mut out = startup_message(url, parameters)?;
    let (mut greeting, mut cancel_key, mut scram) = (Vec::new(), Vec::new(), None);
    loop {
        stream.write_all(&out.split()).await?;
        stream.flush().await?;
        let mut header = [0; 5];
        stream.read_exact(&mut header).await?;
        let [tag, length @ ..] = header;
        let length = (u32::from_be_bytes(length) as usize).checked_sub(4);
        let length = length.filter(|length| greeting.len() + length < MAX_GREETING);
        let mut body = vec![0; length.ok_or(broken("it does not speak PostgreSQL's protocol"))?];
        stream.read_exact(&mut body).await?;
        match tag {
            b'E' => return Err(refusal(&body)),
            b'R' if body != [0; 4] => {
                authenticate(url, &body, &mut scram, &mut out)?;
                continue;
            }
            b'K' => cancel_key.clone_from(&body),
            _ => {}
        }
        greeting.extend(header.into_iter().chain(body));
        if tag == b'Z' {
            return Ok(RawConnection {
                stream,
                greeting,
                cancel_key,
            });
        }
    }
}

fn startup_message(url: &Url, parameters: &[(String, String)]) -> Result<BytesMut, Error> {
    let own = [("user", &*url.user), ("database", &*url.database)];
    let options = url.options.as_deref().map(|options| ("options", options));
    let others = parameters.iter().map(|(key, value)| (&**key, &**value));
    let mut out = BytesMut::new();
    frontend::startup_message(own.into_iter().chain(options).chain(others), &mut out)?;
    Ok(out)
}

/// Answers one authentication request.
fn authenticate(
    url: &Url,
    request: &[u8],
    scram: &mut Option<ScramSha256>,
    out: &mut BytesMut,
) -> Result<(), Error> {
    let password = url.password.as_ref().ok_or(broken("it wants a password"))?;
    let password = password.expose().as_bytes();
    match (request, scram.as_mut()) {
        ([0, 0, 0, 3], _) => frontend::password_message(password, out)?,
        (&[0, 0, 0, 5, a, b, c, d], _) => {
            let hash = md5_hash(url.user.as_bytes(), password, [a, b, c, d]);
            frontend::password_message(hash.as_bytes(), out)?;
        }
        ([0, 0, 0, 10, ..], None) => {
            let scram = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
            frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)?;
        }
        ([0, 0, 0, 11, challenge @ ..], Some(scram)) => {
            scram.update(challenge)?;
            frontend::sasl_response(scram.message(), out)?;
        }
        ([0, 0, 0, 12, proof @ ..], Some(scram)) => scram.finish(proof)?,
        _ => return Err(broken("it wants a kind of log-in other than a password")),
    }
    Ok(())
}

fn refusal(body: &[u8]) -> Error {
    let field = |kind: u8| {
        let mut fields = body.split(|byte| *byte == 0);
        let value = fields.find_map(|field| field.strip_prefix(&[kind]));
        String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
    };
    Error::Server {
        code: SqlState::from_code(&field(b'C')),
        message: field(b'M'),
    }
}

fn broken(why: &str) -> Error {
    Error::Connection(why.to_owned())
}
