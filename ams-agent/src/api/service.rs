//! What all requests share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::fs::{Access, access};
use tokio::process::Command;
use tokio::sync::{Notify, OnceCell, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::error::{Code, Result};
use super::metrics::Metrics;
use super::tenant::Tenants;
use crate::enforcer::root::serve::MAX_PER_USER;
use crate::policy::{Options, Policy};
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, SharedLedger};
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::types::secret::SecretSource;
use crate::types::settings;
use crate::util::fs::create_private;
use crate::util::sync::lock;

const LEDGER_CONNECTIONS: usize = 4;
const LEDGER_TIMEOUT: Duration = Duration::from_secs(10);

/// What a reload replaces.
pub struct Current {
    pub tenants: Tenants,
    pub tls: Option<TlsAcceptor>,
}

/// The policy's text when it was last valid.
pub struct LastValid {
    text: String,
    pub reload_failed_since: bool,
}

impl LastValid {
    fn new(text: String) -> Self {
        Self {
            text,
            reload_failed_since: false,
        }
    }
}

pub struct Service {
    /// As they were at the start. Its tenants and its certificate are in `current`.
    pub settings: settings::Server,
    pub current: Mutex<Arc<Current>>,
    pub last_valid: Mutex<LastValid>,
    pub state: StateDir,
    pub ledger_url: Option<SecretSource>,
    pub metrics: Metrics,
    /// Cancelled when the server begins to shut down.
    pub closing: CancellationToken,
    pub wake_janitor: Notify,
    /// One for each attempt: the host agent serves no more of one user.
    pub slots: Arc<Semaphore>,
    /// For the other servers.
    pub peers: OnceCell<reqwest::Client>,
    program: PathBuf,
    pub policy: Option<PathBuf>,
    /// Taken in turn.
    ledgers: Vec<SharedLedger>,
    turn: AtomicUsize,
}

impl Service {
    /// Fails now on whatever would fail every attempt later.
    pub fn open(policy: Policy, current: Current) -> anyhow::Result<Self> {
        let state = StateDir::from_env()?;
        let program = std::env::current_exe().context("cannot find ams's own file")?;
        let root = policy.server.workspace_root.as_deref();
        if let Some(root) = root {
            create_private(root).with_context(|| format!("cannot make {}", root.display()))?;
        }
        for (path, right, verb) in [
            (Some(program.as_path()), Access::EXEC_OK, "run"),
            (policy.source.as_deref(), Access::READ_OK, "read"),
            (Some(state.root()), Access::WRITE_OK, "write"),
            (root, Access::WRITE_OK, "write"),
        ] {
            let Some(path) = path else { continue };
            ensure!(
                access(path, right).is_ok(),
                "the API runs as uid {}, who cannot {verb} {}: change its owner or mode, or `server.user`",
                rustix::process::geteuid().as_raw(),
                path.display()
            );
        }
        if policy.server.tenants.is_empty() {
            tracing::warn!("the policy has no `server.tenants`, so no token is valid");
        }
        let open = |_| Ledger::open(&state, policy.ledger.url.as_ref()).map(SharedLedger::new);
        if let Some(url) = &policy.server.url {
            open(0)?.lock().announce_server(url)?;
        }
        Ok(Self {
            ledgers: (0..LEDGER_CONNECTIONS)
                .map(open)
                .collect::<std::result::Result<_, _>>()?,
            turn: AtomicUsize::new(0),
            ledger_url: policy.ledger.url,
            settings: policy.server,
            policy: policy.source,
            metrics: Metrics::new(),
            closing: CancellationToken::new(),
            wake_janitor: Notify::new(),
            peers: OnceCell::new(),
            slots: Arc::new(Semaphore::new(MAX_PER_USER)),
            current: Arc::new(current).into(),
            last_valid: LastValid::new(policy.text).into(),
            state,
            program,
        })
    }

    pub fn current(&self) -> Arc<Current> {
        lock(&self.current).clone()
    }

    /// Reads the policy, and blocks. Returns the text for an attempt to use instead of the file, if
    /// that is invalid and a reload has refused it.
    pub fn check_policy(&self) -> Option<String> {
        let loaded = Policy::load(self.policy.as_deref())
            .and_then(|policy| policy.validate().map(|_| policy.text));
        let mut last = lock(&self.last_valid);
        match loaded {
            Ok(text) => {
                *last = LastValid::new(text);
                None
            }
            Err(_) => last.reload_failed_since.then(|| last.text.clone()),
        }
    }

    /// It blocks.
    pub fn policy_options(&self, tenant: &str) -> Options {
        Options {
            policy: self.policy.clone(),
            text: self.check_policy(),
            tenant: Some(tenant.to_owned()),
            ..Options::default()
        }
    }

    pub async fn with_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ledger) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ledger = &self.ledgers[self.turn.fetch_add(1, Ordering::Relaxed) % self.ledgers.len()];
        let span = tracing::Span::current();
        let ask = ledger.run(move |ledger| span.in_scope(|| work(ledger)));
        let answer = tokio::time::timeout(LEDGER_TIMEOUT, ask).await;
        answer.map_err(|late| Code::Unavailable.logged("the ledger does not answer", late))?
    }

    pub async fn record(&self, id: &AttemptId) -> Result<Record> {
        let id = id.clone();
        self.with_ledger(move |ledger| Ok(ledger.record(&id)?))
            .await
    }

    /// ams itself, without the tokens, and out of reach of a Ctrl-C that is meant for the server.
    pub fn ams(&self, subcommand: &str) -> Command {
        let mut ams = Command::new(&self.program);
        ams.arg(subcommand)
            .env("AMS_STATE_DIR", self.state.root())
            .envs(self.policy.iter().map(|path| ("AMS_POLICY", path)))
            .current_dir("/")
            .stdin(std::process::Stdio::null())
            .process_group(0);
        for tenant in self.settings.tenants.values() {
            if let SecretSource::Env(name) = &tenant.token {
                ams.env_remove(name);
            }
        }
        for name in self.current().tenants.token_variables() {
            ams.env_remove(name);
        }
        ams
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(|error| Code::Internal.logged("a task failed", error))?
}
