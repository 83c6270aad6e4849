//! One attempt from start to finish, in order.

use std::ffi::OsString;
use std::fs::File;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::finish::Ending;
use super::recover::FORK;
use super::result::{self, ResultFile};
use super::start::{Kept, Plan, begin};
use crate::approvals::Grants;
use crate::database::fork::{self, Fork};
use crate::enforcer::client::{Greeted, greet, link};
use crate::enforcer::protocol::Token;
use crate::policy::{Checkout, Effective, Options, load_for};
use crate::sandbox::builder::{Sandbox, rules_of};
use crate::sandbox::environment::Environment;
use crate::sandbox::process::{End, FAILED, Watcher, failure};
use crate::sandbox::script;
use crate::sandbox::terminal::{self, Front, Streams};
use crate::store::events::{Journal, ReportMode};
use crate::store::layout::StateDir;
use crate::store::output::Output;
use crate::types::id::RunId;
use crate::types::record::{SchemaChange, Status};
use crate::util::failpoint;
use crate::workspace::Repository;

/// How long the saving of the work waits for a slow reader to take the last of the output.
const DRAIN_BEFORE_SAVING: Duration = Duration::from_millis(500);

pub struct Request {
    /// Run in order, up to the first that fails.
    pub commands: Vec<Vec<OsString>>,
    pub policy: Options,
    pub timeout: Option<Duration>,
    pub repo: Option<PathBuf>,
    pub dirty: bool,
    pub here: bool,
    pub run_id: Option<RunId>,
    pub no_db: bool,
    pub result: Option<PathBuf>,
    /// Gets one line of JSON as soon as the attempt has an id, or cannot have one.
    pub announce: Option<PathBuf>,
    pub quiet: bool,
}

/// Returns the exit code of `ams run`.
pub fn run(request: Request) -> u8 {
    let split = || {
        let enforcer = link::take()
            .inspect_err(|error| result::announce(request.announce.as_deref(), Err(error)))?;
        // The enforcer verifies its programs while the supervisor reads the policy.
        let enforcer = greet(enforcer, true);
        terminal::split(async move |front| {
            supervise(&request, enforcer, front)
                .await
                .unwrap_or_else(failure)
        })
    };
    split().unwrap_or_else(failure)
}

struct Attempt<'a> {
    request: &'a Request,
    state: StateDir,
    policy: Effective,
    token: Token,
    kept: Arc<Kept>,
    result: Option<ResultFile>,
}

/// What has been set up so far, and so must be taken down.
#[derive(Default)]
struct Parts {
    journal: Option<Journal>,
    sandbox: Option<Sandbox>,
    fork: Option<Fork>,
    /// Kept open for any server that `workspace.setup` leaves running.
    setup_streams: Option<Streams>,
    streams: Option<Streams>,
}

async fn supervise(request: &Request, enforcer: Greeted, front: Front) -> Result<u8> {
    // Its memory holds secrets, and the caller's other processes need not read them.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let mut watcher = Watcher::new(Some(front))?;
    let attempt = Attempt::begin(request);
    result::announce(
        request.announce.as_deref(),
        attempt.as_ref().map(|attempt| attempt.kept.id()),
    );
    let (attempt, mut parts) = (attempt?, Parts::default());
    let end = attempt.live(enforcer, &mut parts, &mut watcher).await;
    attempt.end(end, parts, &mut watcher).await
}

impl<'a> Attempt<'a> {
    /// Reads the policy, and writes the ledger's row before anything that it names exists.
    fn begin(request: &'a Request) -> Result<Self> {
        let result = request
            .result
            .as_deref()
            .map(ResultFile::prepare)
            .transpose()?;
        let state = StateDir::from_env()?;
        let cwd = match &request.repo {
            Some(repo) => repo
                .canonicalize()
                .with_context(|| format!("--repo {}", repo.display()))?,
            None => std::env::current_dir().context("the current directory is gone")?,
        };
        let repository = Repository::discover(&cwd)?;
        ensure!(
            repository.is_some() || request.repo.is_none() || request.here,
            "--repo {}: that is no git repository; add --here to work in it directly",
            cwd.display()
        );
        let checkout = match &repository {
            Some(repository) => Checkout::of(repository).found_from(&cwd),
            None => Checkout::plain(&cwd)?,
        };
        let policy = load_for(&request.policy, &checkout, &state)?;
        let token = Token::random()?;
        let kept = begin(Plan {
            state: &state,
            policy: &policy,
            run_id: request.run_id.clone(),
            repository,
            here: request.here,
            base: request.policy.base.as_deref(),
            dirty: request.dirty,
            cwd: &cwd,
            tenant: request.policy.tenant.as_deref(),
            program: Path::new(request.program()),
            token: &token.to_string(),
            quiet: request.quiet,
        })?;
        Ok(Self {
            request,
            state,
            policy,
            token,
            kept: Arc::new(kept),
            result,
        })
    }

    /// The command starts only when all else stands.
    async fn live(
        &self,
        enforcer: Greeted,
        parts: &mut Parts,
        watcher: &mut Watcher,
    ) -> Result<End> {
        let Self {
            request,
            policy,
            kept,
            ..
        } = self;
        policy.notices.iter().for_each(|line| log::warn!("{line}"));
        let events =
            File::create(&kept.paths().events).context("cannot start the record of events")?;
        let journal = parts
            .journal
            .insert(Journal::new(events, request.report_mode(), true));

        // Side by side. Neither is abandoned half-way, so that what it made can be taken down.
        let (network, files) = tokio::join!(
            async {
                let sandbox = parts
                    .sandbox
                    .insert(Sandbox::open(enforcer, self.token, policy).await?);
                tokio::select! {
                    rules = self.fork_database(sandbox, &mut parts.fork) => rules.map(|rules| Ok((sandbox, rules))),
                    end = watcher.cancelled() => Ok(Err(end)),
                }
            },
            self.prepare_files(),
        );
        let ((sandbox, rules), mut environment) = match (network?, files?) {
            (Ok(network), files) => (network, files),
            (Err(end), _) => return Ok(end),
        };
        let (granting, rules) = watch::channel(Arc::new(rules));
        let gate = Grants::open(
            policy,
            kept.id(),
            &self.state,
            sandbox.enforcer.clone(),
            granting,
        )
        .await?;
        sandbox
            .serve(policy, rules, journal, &mut environment)
            .await?
            .iter()
            .for_each(|line| log::warn!("{line}"));
        environment.set(parts.fork.iter().flat_map(Fork::variables));
        environment.set([
            ("AMS_ATTEMPT_ID", OsString::from(kept.id().to_string())),
            ("AMS_RUN_ID", kept.id().run.as_str().into()),
            ("AMS_ARTIFACTS", kept.paths().artifacts.clone().into()),
            ("AMS_ENDPOINT", gate.endpoint().into()),
        ]);
        if let Some(end) = watcher.already_cancelled().await {
            return Ok(end);
        }
        kept.mark_running()?;
        watcher.limit(request.timeout.or(policy.limits.timeout));

        if let Some(end) = self
            .set_up(sandbox, &environment, &mut parts.setup_streams, watcher)
            .await?
        {
            return Ok(end);
        }
        let streams = parts.streams.insert(self.streams(Streams::like_callers)?);
        let mut end = End::with_code(0);
        for command in &request.commands {
            if end.status == Status::Succeeded {
                end = sandbox.run(command, &environment, streams, watcher).await?;
            }
        }
        failpoint::reached("command-ended");
        Ok(end)
    }

    /// The output of an attempt that a server started goes to the record alone.
    fn streams(&self, usual: impl FnOnce(Output) -> std::io::Result<Streams>) -> Result<Streams> {
        let log = self.kept.output()?;
        Ok(match self.request.announce {
            Some(_) => Streams::unattended(File::create("/dev/null")?, Some(log))?,
            None => usual(log)?,
        })
    }

    async fn prepare_files(&self) -> Result<Environment> {
        let paths = self.kept.paths();
        if paths.workspace.is_some() {
            let kept = self.kept.clone();
            spawn_blocking(move || kept.prepare_workspace()).await??;
        } else {
            // The request to the enforcer leaves first.
            tokio::task::yield_now().await;
        }
        let mut places = paths.places();
        places.writable.push(paths.artifacts.clone());
        let environment =
            Environment::build(&self.policy, &self.state, &places, self.request.program())?;
        environment
            .notices
            .iter()
            .for_each(|line| log::warn!("{line}"));
        Ok(environment)
    }

    /// Returns the rules with the parent database closed, as it is under `--no-db` too.
    async fn fork_database(
        &self,
        sandbox: &Sandbox,
        slot: &mut Option<Fork>,
    ) -> Result<crate::rules::Rules> {
        let mut rules = rules_of(&self.policy);
        let Some(database) = &self.policy.database else {
            return Ok(rules);
        };
        if self.request.no_db {
            fork::protect(database, &mut rules)
                .await
                .iter()
                .for_each(|line| log::warn!("{line}"));
            return Ok(rules);
        }
        let note = |value| self.kept.note(FORK, &value);
        let filter = sandbox.enforcer.clone();
        let fork = slot.insert(
            Fork::create(database, self.kept.id(), self.state.root(), &note, filter).await?,
        );
        fork.protect(&mut rules);
        fork.notices()
            .iter()
            .filter(|_| !self.request.quiet)
            .for_each(|line| log::warn!("{line}"));
        Ok(rules)
    }

    /// Runs `workspace.setup` in a fresh copy. `Some` if the attempt was ended meanwhile.
    async fn set_up(
        &self,
        sandbox: &mut Sandbox,
        environment: &Environment,
        slot: &mut Option<Streams>,
        watcher: &mut Watcher,
    ) -> Result<Option<End>> {
        let script = self.policy.workspace.setup.as_ref();
        let Some(script) = script.filter(|_| self.kept.paths().workspace.is_some()) else {
            return Ok(None);
        };
        let streams =
            slot.insert(self.streams(|log| Streams::unattended(std::io::stderr(), Some(log)))?);
        let end = sandbox
            .run(&script::shell(script), environment, streams, watcher)
            .await;
        let kept = self.kept.clone();
        spawn_blocking(move || kept.after_setup()).await??;
        failpoint::reached("set-up");
        match end? {
            End {
                status: Status::Succeeded,
                ..
            } => Ok(None),
            End {
                status: Status::Failed,
                code,
            } => bail!("workspace.setup failed with status {code}, so the command did not run"),
            ended => Ok(Some(ended)),
        }
    }

    /// Kills what is left, compares the schema, discards the fork, and saves the work.
    async fn end(
        mut self,
        end: Result<End>,
        mut parts: Parts,
        watcher: &mut Watcher,
    ) -> Result<u8> {
        let cgroup_removed = match parts.sandbox {
            Some(sandbox) => sandbox.close().await,
            // An enforcer may have died after making it.
            None => crate::enforcer::root::is_surely_gone(self.token),
        };
        failpoint::reached("cgroup-removed");
        for streams in parts.setup_streams.iter_mut().chain(&mut parts.streams) {
            let _ = tokio::time::timeout(DRAIN_BEFORE_SAVING, streams.output.drain()).await;
            streams.give_back_keyboard();
        }
        let end = end.unwrap_or_else(|error| End::with_code(failure(error)));
        let account = parts
            .journal
            .map(|journal| journal.close())
            .unwrap_or_default();
        let ending = Ending {
            status: end.status,
            exit_code: Some(end.code.into()),
            denied: account.denied,
            schema_changes: self.discard_fork(parts.fork).await,
            cgroup_removed,
        };
        let kept = self.kept.clone();
        let finished = spawn_blocking(move || kept.finish(ending)).await?;
        let written = self
            .result
            .take()
            .map_or(Ok(()), |file| file.write(&finished.record));
        if let Some(streams) = &parts.streams {
            tokio::select! { () = streams.output.drain() => {}, _ = watcher.cancelled() => {} }
        }
        if !self.request.quiet {
            account
                .lines
                .iter()
                .chain(&finished.summary)
                .for_each(|line| log::warn!("{line}"));
        }
        finished
            .warnings
            .iter()
            .for_each(|line| log::warn!("{line}"));
        if let Some(error) = parts
            .streams
            .as_ref()
            .and_then(|streams| streams.output.failure.get())
        {
            bail!("some of the command's output could not be written: {error}; `ams log` has it");
        }
        written.map(|()| if finished.saved { end.code } else { FAILED })
    }

    async fn discard_fork(&self, fork: Option<Fork>) -> Vec<SchemaChange> {
        let Some(fork) = fork else { return vec![] };
        let finished = fork.finish(&|value| self.kept.note(FORK, &value)).await;
        finished
            .notices
            .iter()
            .for_each(|line| log::warn!("{line}"));
        finished.changes
    }
}

impl Request {
    fn program(&self) -> &std::ffi::OsStr {
        self.commands
            .iter()
            .flatten()
            .next()
            .map_or("".as_ref(), OsString::as_os_str)
    }

    fn report_mode(&self) -> ReportMode {
        match (self.quiet, std::io::stderr().is_terminal()) {
            (true, _) => ReportMode::Never,
            (false, true) => ReportMode::AtExit,
            (false, false) => ReportMode::AtOnce,
        }
    }
}
