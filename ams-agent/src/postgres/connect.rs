//! Dialling a server, in the order that libpq tries for each `sslmode`.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_postgres::config::{ChannelBinding, SslMode as Tls};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::either::Either;

use super::{Error, SslMode, Url, tls};

pub(super) type Socket = Either<TcpStream, UnixStream>;

/// Takes the channel and the text of a notification.
type Heard = Arc<dyn Fn(&str, &str) + Send + Sync>;

const KEEPALIVE: Duration = Duration::from_secs(60);

/// The connection runs as a task of the current runtime, until the client is dropped.
pub async fn connect(url: &Url) -> Result<Client, Error> {
    connect_listening(url, Arc::new(|_, _| {})).await
}

pub async fn connect_listening(url: &Url, heard: Heard) -> Result<Client, Error> {
    negotiate(url, |stream, tls| client(url, stream, tls, heard.clone())).await
}

async fn drive<T: AsyncRead + AsyncWrite + Unpin>(
    mut connection: Connection<Socket, T>,
    heard: Heard,
) {
    while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
        if let AsyncMessage::Notification(notice) = message {
            heard(notice.channel(), notice.payload());
        }
    }
}

async fn client(url: &Url, stream: Socket, tls: Tls, heard: Heard) -> Result<Client, Error> {
    let mut config = Config::new();
    config.user(&url.user).dbname(&url.database).ssl_mode(tls);
    config.application_name("ams");
    if let Some(password) = &url.password {
        config.password(password.expose());
    }
    if let Some(options) = &url.options {
        config.options(options);
    }
    if url.require_channel_binding {
        config.channel_binding(ChannelBinding::Require);
    }
    if tls == Tls::Disable {
        let (client, connection) = config.connect_raw(stream, NoTls).await?;
        tokio::spawn(drive(connection, heard));
        return Ok(client);
    }
    let mut maker = MakeRustlsConnect::new(tls::load(url).await?);
    let connector = MakeTlsConnect::<Socket>::make_tls_connect(&mut maker, &url.host);
    let connector = connector.map_err(|error| Error::Connection(error.to_string()))?;
    let (client, connection) = config.connect_raw(stream, connector).await?;
    tokio::spawn(drive(connection, heard));
    Ok(client)
}

/// Runs `start` on a new connection, and once more on another if the mode has a second choice.
pub(super) async fn negotiate<T, F: Future<Output = Result<T, Error>>>(
    url: &Url,
    start: impl Fn(Socket, Tls) -> F,
) -> Result<T, Error> {
    let (first, second) = match url.ssl_mode {
        _ if url.is_unix_socket() => (Tls::Disable, None),
        SslMode::Disable => (Tls::Disable, None),
        SslMode::Allow => (Tls::Disable, Some(Tls::Require)),
        SslMode::Prefer => (Tls::Prefer, Some(Tls::Disable)),
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Tls::Require, None),
    };
    let both = async {
        let error = match start(dial(url).await?, first).await {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        // Only the transport or pg_hba.conf can answer differently the second time.
        let may_differ = error.code().is_none_or(|code| code.code() == "28000");
        match second.filter(|_| may_differ) {
            Some(tls) => start(dial(url).await?, tls).await.map_err(|_| error),
            None => Err(error),
        }
    };
    let silent = |_| {
        let seconds = url.connect_timeout.as_secs();
        Error::Unreachable(url.server(), format!("no answer in {seconds} s"))
    };
    timeout(url.connect_timeout, both).await.map_err(silent)?
}

async fn dial(url: &Url) -> Result<Socket, Error> {
    let dial = async {
        if url.is_unix_socket() {
            let path = match url.port {
                0 => url.host.clone(),
                port => format!("{}/.s.PGSQL.{port}", url.host),
            };
            return Ok(Either::Right(UnixStream::connect(path).await?));
        }
        let stream = TcpStream::connect((url.host.as_str(), url.port)).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok(Either::Left(stream))
    };
    let dialled: std::io::Result<_> = dial.await;
    dialled.map_err(|error| Error::Unreachable(url.server(), error.to_string()))
}
