//! The loopback endpoint that serves one attempt's fork.
//!
//! The gate reads a client's first packet, logs in upstream with a credential that the client
//! never sees, and from then on only copies bytes.

mod pump;
mod route;
mod share;
pub mod startup;

use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::OptionFuture;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use self::route::Router;
use self::share::Share;
use self::startup::{Malformed, Packet, Startup};
use super::{Error, ForkAccess, Label};
use crate::enforcer::client::PrivateListener;
use crate::postgres::{self, RawConnection};
use crate::util::stream::Stream;
use crate::util::sync::lock;
use crate::util::tls::server_config;

/// Further clients wait until one leaves.
const MAX_CONNECTIONS: usize = 256;
const TLS_HANDSHAKE: u8 = 0x16;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it closes every connection.
pub struct Gate {
    service: Arc<Service>,
    _task: AbortOnDropHandle<()>,
}

struct Service {
    router: Router,
    /// It is held from the question until the session is open.
    share: Option<tokio::sync::Mutex<Share>>,
    used: AtomicBool,
    /// The cancel keys of open sessions. Any other key would belong to someone else's.
    keys: Mutex<HashSet<Vec<u8>>>,
    tls: OnceCell<TlsAcceptor>,
}

/// Sent to the client as the server would send it: a SQLSTATE and a message.
struct ErrorReply(String, String);

impl Gate {
    pub fn start(listener: PrivateListener, label: &Label, access: ForkAccess) -> Self {
        let service = Arc::new(Service {
            share: access
                .shares_server
                .then(|| Share::new(access.admin.clone()).into()),
            router: Router::new(label, access),
            used: AtomicBool::new(false),
            keys: Mutex::default(),
            tls: OnceCell::new(),
        });
        let task = tokio::spawn(accept(listener, service.clone()));
        Self {
            service,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Whether any client got a session.
    pub fn is_used(&self) -> bool {
        self.service.used.load(Ordering::Relaxed)
    }
}

async fn accept(listener: PrivateListener, service: Arc<Service>) {
    let mut clients = JoinSet::new();
    loop {
        while clients.try_join_next().is_some() {}
        if clients.len() >= MAX_CONNECTIONS {
            clients.join_next().await;
        }
        match listener.accept().await {
            Ok((client, _)) => drop(clients.spawn(service.clone().serve(client))),
            // Out of descriptors, most likely; some will be closed.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

impl Service {
    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let (mut client, packet) = timeout(STARTUP_TIMEOUT, self.greet(client)).await??;
        let opened = match packet {
            Ok(Packet::Startup(startup)) => self.open(startup).await,
            Ok(Packet::Cancel(key)) => {
                if lock(&self.keys).contains(&key) {
                    let _ = postgres::cancel(self.router.fork(), &key).await;
                }
                return Ok(());
            }
            Ok(Packet::Tls | Packet::Gss) => Err(Malformed::Layout.into()),
            Err(malformed) => Err(malformed.into()),
        };
        match opened {
            Ok(session) => self.carry(client, session).await,
            Err(ErrorReply(code, message)) => {
                (client.write_all(&startup::error_response(&code, &message))).await?;
                client.shutdown().await
            }
        }
    }

    /// Answers the requests for encryption, of which there can be one of each kind.
    async fn greet(
        &self,
        client: TcpStream,
    ) -> io::Result<(Box<dyn Stream>, Result<Packet, Malformed>)> {
        // With `sslnegotiation=direct` a client does not ask.
        let mut first = [0];
        let is_direct = client.peek(&mut first).await? == 1 && first == [TLS_HANDSHAKE];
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
            let make = async || spawn_blocking(acceptor).await?.map_err(io::Error::other);
            let acceptor = self.tls.get_or_try_init(make).await?;
            client = Box::new(acceptor.accept(client).await?);
            packet = read_packet(&mut client).await?;
        }
        Ok((client, packet))
    }

    async fn open(&self, startup: Startup) -> Result<RawConnection, ErrorReply> {
        let fork = &self.router.fork().database;
        let name = startup.database.as_ref().unwrap_or(fork);
        let Some(mut url) = self.router.route(name).await? else {
            // Tools look for the first words, to decide that they must create it.
            let message = format!(
                "database \"{name}\" does not exist for this attempt; DATABASE_URL names its fork"
            );
            return Err(ErrorReply("3D000".to_owned(), message));
        };
        if !startup.options.is_empty() {
            url = url.with_options(&startup.options);
        }
        let mut share = OptionFuture::from(self.share.as_ref().map(|share| share.lock())).await;
        // Every attempt gets one session.
        let has_one = !lock(&self.keys).is_empty();
        if let Some(share) = share.as_mut().filter(|_| has_one)
            && !share.has_room().await?
        {
            let message = "ams: too many connections: attempts leave a fifth of the server's connections to the parent, so use a smaller pool";
            return Err(ErrorReply("53300".to_owned(), message.to_owned()));
        }
        self.used.store(true, Ordering::Relaxed);
        let mut session =
            (RawConnection::open(&url, &startup.parameters).await).map_err(Error::from)?;
        if let Some(extensions) = startup.declined {
            session.greeting.splice(..0, startup::decline(&extensions));
        }
        lock(&self.keys).insert(session.cancel_key.clone());
        Ok(session)
    }

    async fn carry(
        &self,
        mut client: Box<dyn Stream>,
        mut session: RawConnection,
    ) -> io::Result<()> {
        let carried = async {
            client.write_all(&session.greeting).await?;
            client.flush().await?;
            pump::both_ways(&mut client, &mut session.stream).await
        }
        .await;
        lock(&self.keys).remove(&session.cancel_key);
        carried.map(drop)
    }
}

async fn read_packet(client: &mut Box<dyn Stream>) -> io::Result<Result<Packet, Malformed>> {
    let mut body = match startup::body_length(client.read_u32().await?.to_be_bytes()) {
        Ok(length) => vec![0; length],
        Err(malformed) => return Ok(Err(malformed)),
    };
    client.read_exact(&mut body).await?;
    Ok(startup::parse(&body))
}

/// Loopback needs no encryption, but code written for a hosted database often insists on it.
fn acceptor() -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
    let made =
        rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der())?;
    let mut config = server_config(vec![made.cert.into()], key)?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(Arc::new(config).into())
}

impl From<Malformed> for ErrorReply {
    fn from(malformed: Malformed) -> Self {
        Self("08P01".to_owned(), format!("ams: {malformed}"))
    }
}

impl From<Error> for ErrorReply {
    fn from(error: Error) -> Self {
        match error {
            Error::Postgres(postgres::Error::Server { code, message }) => {
                Self(code.code().to_owned(), message)
            }
            other => Self("08006".to_owned(), format!("ams: {other}")),
        }
    }
}
