//! The gate's sessions with the fork's server.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::OptionFuture;

use super::hints::Hints;
use super::limit::ConnectionLimit;
use super::route::Router;
use super::startup::{self, Malformed, Startup};
use crate::database::access::Hosting;
use crate::database::{Error, ForkAccess, Label};
use crate::postgres::{self, RawConnection};
use crate::util::sync::lock;

const NO_DATABASE: &str = "3D000";
const NO_ROLE: &str = "28000";

pub struct Sessions {
    router: Router,
    /// It is held from the question until the session is open.
    limit: Option<tokio::sync::Mutex<ConnectionLimit>>,
    used: AtomicBool,
    /// The cancel keys of open sessions. Any other key would belong to someone else's.
    keys: Mutex<HashSet<Vec<u8>>>,
    pub hints: Hints,
}

pub struct Session<'a> {
    pub server: RawConnection,
    all: &'a Sessions,
}

/// Sent to the client as the server would send it.
pub struct Refusal {
    pub code: String,
    pub message: String,
}

impl Sessions {
    pub fn new(label: &Label, access: ForkAccess) -> Self {
        Self {
            limit: (access.hosting == Hosting::BesideParent)
                .then(|| ConnectionLimit::new(access.admin.clone()).into()),
            hints: Hints::new(&access),
            router: Router::new(label, access),
            used: AtomicBool::new(false),
            keys: Mutex::default(),
        }
    }

    pub fn is_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }

    pub async fn cancel(&self, key: &[u8]) {
        if lock(&self.keys).contains(key) {
            // A cancel request has no answer.
            let _ = postgres::cancel(self.router.fork(), key).await;
        }
    }

    pub async fn open(&self, startup: &Startup) -> Result<Session<'_>, Refusal> {
        let name = startup
            .database
            .as_ref()
            .unwrap_or(&self.router.fork().database);
        // Tools look for the first words, to decide that they must create it.
        let unknown = || {
            Refusal::new(
                NO_DATABASE,
                format!(
                    "database \"{name}\" does not exist for this attempt; DATABASE_URL names its fork"
                ),
            )
        };
        let mut url = self.router.route(name).await?.ok_or_else(unknown)?;
        if let Some(user) = &startup.user {
            self.hints.note_user(user);
            let refusal = || {
                Refusal::new(
                    NO_ROLE,
                    format!("ams: no client may be {user}; see database.superuser"),
                )
            };
            url.user = self.router.role(user).ok_or_else(refusal)?.to_owned();
        }
        if !startup.options.is_empty() {
            url = url.with_options(&startup.options);
        }
        let mut limit = OptionFuture::from(self.limit.as_ref().map(|limit| limit.lock())).await;
        // Every attempt gets one session.
        let has_one = !lock(&self.keys).is_empty();
        if let Some(limit) = limit.as_mut().filter(|_| has_one)
            && !limit.has_room().await?
        {
            let message = "ams: too many connections: attempts leave a fifth of the server's connections to the parent, so use a smaller pool";
            return Err(Refusal::new("53300", message.to_owned()));
        }
        self.used.store(true, Ordering::Relaxed);
        let mut server = RawConnection::open(&url, &startup.parameters)
            .await
            .map_err(Error::from)?;
        if let Some(extensions) = &startup.declined {
            server.greeting.splice(..0, startup::decline(extensions));
        }
        lock(&self.keys).insert(server.cancel_key.clone());
        Ok(Session { server, all: self })
    }

    /// For Neon's driver, whose connection string may be the one that the app has for production.
    pub async fn open_any(&self, mut startup: Startup) -> Result<Session<'_>, Refusal> {
        startup
            .database
            .take_if(|name| Router::is_for_maintenance(name));
        loop {
            match self.open(&startup).await {
                Err(refusal)
                    if refusal.code == NO_DATABASE && startup.database.take().is_some() => {}
                Err(refusal) if refusal.code == NO_ROLE && startup.user.take().is_some() => {}
                opened => return opened,
            }
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        lock(&self.all.keys).remove(&self.server.cancel_key);
    }
}

impl Refusal {
    fn new(code: &str, message: String) -> Self {
        Self {
            code: code.to_owned(),
            message,
        }
    }
}

impl From<Malformed> for Refusal {
    fn from(malformed: Malformed) -> Self {
        Self::new("08P01", format!("ams: {malformed}"))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Postgres(postgres::Error::Server { code, message }) => {
                Self::new(code.code(), message)
            }
            other => Self::new("08006", format!("ams: {other}")),
        }
    }
}
