//! One attempt from start to finish, in order.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

use super::files::{LeftOut, hints};
use super::finish::Finishing;
use super::handle::Attempt;
use super::parent::Parent;
use super::result::ResultFile;
use super::spec::{RunSpec, Started};
use super::start::{Begun, begin};
use super::steps::{run_steps, set_up};
use super::upkeep::Upkeep;
use crate::approvals::Grants;
use crate::database::ForkContext;
use crate::database::fork::Fork;
use crate::enforcer::client::{Client, Link};
use crate::policy::asker;
use crate::sandbox::terminal::{Console, Front, Role, open_master, split};
use crate::sandbox::{
    Closed, Confined, Contents, Exit, FAILED, GuestHandle, Helpers, Recorder, Sandbox, Watcher,
    secrets, warn_of,
};
use crate::store::events::EventFile;
use crate::store::ledger::LedgerError;
use crate::store::manifest::End;
use crate::store::output::OutputLog;
use crate::types::event::{Event, Verdict};
use crate::types::id::AttemptId;
use crate::types::record::{Record, Status};
use crate::types::settings::Provider;
use crate::util::progress::with_progress;
use crate::util::{failpoint, sys};
use crate::workspace::At;

/// How long the saving of the work waits for a slow reader to take the last of the output.
const DRAIN_BEFORE_SAVING: Duration = Duration::from_millis(500);

/// By then the start, and the upkeep beside it, are usually over.
const SETTLED_AFTER: Duration = Duration::from_secs(1);

/// The exit code under `--fail-on-refusal`.
const REFUSED: u8 = 123;

/// Who started the attempt, and hears of it.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// Shares its streams with the command, and may name a file for the record.
    Shell {
        result: Option<&'a Path>,
        /// Set if it leaves instead, once this has told it of the start.
        detach: Option<&'a dyn Fn(&AttemptId)>,
    },
    /// Hears of the start, and reads the rest from the record.
    Server(&'a dyn Fn(Started)),
}

impl Audience<'_> {
    fn tell(self, begun: Result<&Begun, &anyhow::Error>) {
        let Self::Server(tell) = self else { return };
        tell(match begun {
            Ok(begun) => Started::As(begun.attempt.id.clone()),
            Err(error) => match error.downcast_ref() {
                Some(LedgerError::AtCapacity { .. }) => Started::AtCapacity,
                _ => Started::Failed(format!("{error:#}")),
            },
        });
    }
}

/// Returns the exit code of `ams run`.
pub fn run(spec: &RunSpec, audience: Audience, link: &mut Link) -> Result<u8> {
    link.connect()
        .inspect_err(|error| audience.tell(Err(error)))?;
    match split()? {
        Role::Front(relay) => {
            // The connection must close when the supervisor dies.
            link.hang_up();
            relay.wait()
        }
        Role::Supervisor(front) => {
            let code = supervise(spec, audience, link, front).unwrap_or_else(|error| {
                log::error!("{error:#}");
                FAILED
            });
            link.hang_up();
            log::logger().flush();
            sys::exit(code)
        }
    }
}

fn supervise(
    spec: &RunSpec,
    audience: Audience,
    link: &mut Link,
    front: impl FnOnce() -> io::Result<Front>,
) -> Result<u8> {
    // Its memory holds secrets, and the caller's other processes need not read them.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let result = match audience {
        Audience::Shell { result, .. } => result.map(ResultFile::prepare).transpose()?,
        Audience::Server(_) => None,
    };
    let begun = Parent::take(spec, link).and_then(|parent| begin(spec, parent));
    audience.tell(begun.as_ref());
    let begun = begun?;
    link.run(async |enforcer| {
        let (mut watcher, mut parts) = (Watcher::new(Some(front()?))?, Parts::default());
        let exit = live(&begun, audience, enforcer, &mut parts, &mut watcher).await;
        end(begun, exit, parts, result, &mut watcher).await
    })
}

/// What has been set up so far, and outlives the sandbox.
#[derive(Default)]
struct Parts {
    console: Option<Console>,
    closed: Closed,
    upkeep: Option<Upkeep>,
    left_out: Option<LeftOut>,
    /// What has gone wrong if ams fails now. The record gets this, and not the error with its paths.
    failure: &'static str,
}

/// A sandbox that it opens, it also closes, however its commands end.
async fn live(
    begun: &Begun,
    audience: Audience<'_>,
    enforcer: Arc<Client>,
    parts: &mut Parts,
    watcher: &mut Watcher,
) -> Result<Exit> {
    let (attempt, policy, spec) = (&begun.attempt, &begun.policy, &begun.spec);
    for notice in &policy.notices {
        log::warn!("{notice}");
    }
    parts.failure = "the sandbox could not be made";
    let evidence = attempt.state.evidence(&attempt.id);
    let events = EventFile::create(&evidence.events(), &attempt.id).at(evidence.root())?;
    let output = OutputLog::create(&evidence).at(evidence.root())?;
    policy
        .labels
        .write(&evidence.labels())
        .at(evidence.root())?;
    let console = parts.console.insert(match audience {
        Audience::Shell { detach: None, .. } => Console::like_callers(Some(output), open_master)?,
        Audience::Shell { .. } => Console::detached(output)?,
        Audience::Server(_) => Console::on_record(output)?,
    });
    let recorder = Recorder::start(Some(events), console.report_mode());
    let grants = Grants::new(attempt.ledger.clone(), asker(policy, Some(&attempt.id)));
    let workspace = begun
        .copy
        .as_ref()
        .map_or(&*begun.cwd, |copy| copy.workspace.tree());
    let (guest_handle, guests) = GuestHandle::new(console.screen.clone());
    let _control = attempt.serve_control(
        grants.clone(),
        watcher.stop.clone(),
        recorder.so_far(),
        Some(workspace),
        guest_handle,
    )?;
    let mut sandbox = Sandbox::open(
        enforcer.clone(),
        begun.cgroup,
        policy,
        console,
        recorder,
        watcher,
    )
    .await?;

    sandbox.guests = guests;
    sandbox.variables.clone_from(&spec.env);

    let work = async {
        parts.failure = "a secret has no value";
        let secrets = tokio::select! {
            biased;
            secrets = secrets::read(policy) => secrets?,
            exit = watcher.cancelled() => return Ok(exit),
        };
        let helpers = sandbox.helpers(watcher);
        // Side by side. The workspace is never abandoned half-way, and the fork saves its lease.
        let forking = async {
            tokio::select! {
                forked = fork_database(begun, helpers) => forked.map(Ok),
                exit = watcher.cancelled() => Ok(Err(exit)),
            }
        };
        let (forked, prepared) = tokio::join!(forking, prepare_workspace(begun));
        parts.failure = "the database could not be forked";
        sandbox.fork = match forked? {
            Ok(fork) => fork,
            Err(exit) => return Ok(exit),
        };
        parts.failure = "the workspace could not be prepared";
        prepared?;
        parts.failure = "the sandbox could not be made";
        let mut variables = attempt.id.variables();
        variables.push(("AMS_ARTIFACTS", evidence.files().into()));
        let contents = Contents {
            state: &attempt.state,
            dirs: &begun.dirs,
            program: spec.program(),
            variables,
            grants: Some(grants),
        };
        let confined = sandbox.start(contents, secrets, watcher).await?;
        if let Some(exit) = watcher.already_cancelled().await {
            return Ok(exit);
        }
        warn_of(&confined.weaknesses);
        let mounted = confined.mounted.clone();
        mark_running(begun, confined).await?;
        failpoint::reached("marked-running");
        // A server has its own janitor.
        if let Audience::Shell { .. } = audience {
            let copy = begun
                .copy
                .clone()
                .filter(|_| log::log_enabled!(log::Level::Info));
            parts.left_out = copy.map(|copy| LeftOut::start(copy, mounted)).transpose()?;
            let started = Upkeep::start(begun, enforcer);
            parts.upkeep = started
                .inspect_err(|error| log::warn!("earlier attempts wait for `ams gc`: {error}"))
                .ok();
        }
        if let Audience::Shell {
            detach: Some(tell), ..
        } = audience
        {
            spawn_blocking(|| log::logger().flush()).await?;
            tell(&attempt.id);
            sandbox.console.leave_caller()?;
            watcher.detach();
        }
        watcher.limit(match (spec.timeout, policy.limits.timeout) {
            // A tenant is not the operator.
            (Some(asked), Some(most)) if policy.tenant.is_some() => Some(asked.min(most)),
            (asked, usual) => asked.or(usual),
        });
        tokio::spawn(async {
            tokio::time::sleep(SETTLED_AFTER).await;
            sys::release_unused_memory();
        });
        parts.failure = "workspace.setup failed";
        if let Some(exit) = set_up(begun, &mut sandbox, watcher).await? {
            return Ok(exit);
        }
        parts.failure = "the sandbox failed while the command ran";
        let exit = run_steps(begun, &mut sandbox, watcher).await?;
        failpoint::reached("command-ended");
        Ok(exit)
    };
    let exit = work.await;
    parts.closed = sandbox.close().await;
    failpoint::reached("cgroup-removed");
    exit
}

/// Compares the schema, discards the fork, and saves the work.
async fn end(
    begun: Begun,
    exit: Result<Exit>,
    mut parts: Parts,
    result: Option<ResultFile>,
    watcher: &mut Watcher,
) -> Result<u8> {
    if let Some(console) = &mut parts.console {
        let _ = tokio::time::timeout(DRAIN_BEFORE_SAVING, console.output.drain()).await;
        console.give_back_keyboard();
        if let Some(screen) = console.screen.clone() {
            spawn_blocking(move || screen.close());
        }
    }
    let failure = exit.is_err().then(|| parts.failure.to_owned());
    let exit = exit.unwrap_or_else(|error| {
        log::error!("{error:#}");
        Exit::with_code(FAILED)
    });
    if let Some(mut fork) = parts.closed.fork.take() {
        fork.finish(&Helpers::default(), &|lease| {
            begun.attempt.save_lease(lease)
        })
        .await;
    }
    let end = End {
        failure,
        ..End::now(exit.status, Some(exit.code.into()), parts.closed.denied)
    };
    let how = Finishing {
        cgroup_is_left: parts.closed.cgroup_is_left,
        ..Finishing::default()
    };
    let environment = parts.closed.environment.take();
    let environment = environment.filter(|_| exit.status == Status::Failed);
    let (attempt, copy) = (begun.attempt.clone(), begun.copy.clone());
    let finish = move || {
        let own = copy.as_ref().map(|copy| &copy.workspace);
        // The worktree that it started in may have been removed meanwhile.
        let reopen = |_| attempt.manifest.read().reopen_workspace(&attempt.state);
        let reopened = own.filter(|own| !own.repository().exists()).map(reopen);
        let reopened = reopened.and_then(Result::ok).flatten();
        let workspace = Ok(reopened.as_ref().or(own));
        let finished = attempt.finish(end, how, workspace);
        let written = result.map_or(Ok(()), |file| file.write(&finished.record));
        // What follows may wait for a reader, and `ams stop` must not.
        attempt.manifest.lock.release();
        (finished, written)
    };
    let (finished, written) = spawn_blocking(finish).await?;
    let output = parts.console.as_ref().map(|console| &console.output);
    if let Some(output) = output {
        tokio::select! { () = output.drain() => {}, _ = watcher.cancelled() => {} }
    }
    if let Some(upkeep) = parts.upkeep {
        // A recovery that is cut off is repeated by the next run.
        tokio::select! {
            lines = upkeep.finish() => lines.iter().for_each(|line| log::warn!("{line}")),
            _ = watcher.cancelled() => {}
        }
    }
    let fails = match begun.spec.fail_on_refusal && exit.code == 0 {
        true => had_refusal(&begun.attempt, &finished.record),
        false => Ok(false),
    };
    let advise = move || {
        let hints = environment.map(|environment| hints(&begun, &environment));
        // They are only advice, and the command's own complaint stands without them.
        let hints = hints.into_iter().flatten().flatten();
        Vec::from_iter(hints.chain(parts.left_out.and_then(LeftOut::line)))
    };
    let advice = spawn_blocking(advise).await?;
    for line in parts
        .closed
        .lines
        .iter()
        .chain(&advice)
        .chain(&finished.summary)
    {
        log::info!("{line}");
    }
    for line in &finished.warnings {
        log::warn!("{line}");
    }
    if let Some(error) = output.and_then(|output| output.failure.get()) {
        bail!("some of the command's output could not be written: {error}; `ams log` has it");
    }
    written?;
    Ok(if finished.record.unsaved {
        FAILED
    } else if fails? {
        log::warn!(
            "the command succeeded, but it wanted what no rule allows, so --fail-on-refusal ends with {REFUSED}"
        );
        REFUSED
    } else {
        exit.code
    })
}

/// What `--permissive` let through counts too, and only the events have that.
fn had_refusal(attempt: &Attempt, record: &Record) -> Result<bool> {
    let is_refused = |event: &Event| {
        event.verdict != Verdict::Allowed && !event.is_expected && !event.is_dropped()
    };
    let evidence = attempt.state.evidence(&attempt.id);
    Ok(!record.denied.is_empty() || evidence.all_events()?.iter().any(is_refused))
}

async fn mark_running(begun: &Begun, confined: Confined) -> Result<()> {
    let (attempt, copy) = (begun.attempt.clone(), begun.copy.clone());
    let home = begun.dirs.home.clone();
    let starts_at_once = begun.policy.workspace.setup.is_none() || copy.is_none();
    let mark = move || {
        attempt
            .restore_session(&home)
            .context("cannot give the attempt its conversation")?;
        if let Some(copy) = copy {
            copy.workspace.leave_out(&confined.mounted)?;
        }
        let places = confined
            .places
            .iter()
            .map(|(at, source)| ((&**at).into(), (&**source).into()));
        attempt.file(|manifest| {
            manifest.confinement = Some(
                confined
                    .weaknesses
                    .iter()
                    .map(|w| w.name().into())
                    .collect(),
            );
            manifest.steps.1 = starts_at_once.into();
            manifest.places = places.collect();
            manifest.beside = confined.beside.as_deref().map(Into::into);
            manifest.copies_beside = confined
                .copies_beside
                .iter()
                .map(|name| (&**name).into())
                .collect();
        })
    };
    spawn_blocking(mark).await?
}

async fn fork_database(
    begun: &Begun,
    helpers: impl Future<Output = Result<Helpers<'_>>>,
) -> Result<Option<Fork>> {
    let (attempt, database) = (&begun.attempt, begun.policy.database.as_ref());
    let Some(database) = database.filter(|_| !begun.spec.no_db) else {
        return Ok(None);
    };
    let save = |lease| attempt.save_lease(lease);
    let context = ForkContext {
        id: &attempt.id,
        state: attempt.state.root(),
        tenant: begun.policy.tenant.as_deref(),
        checkout: begun.dirs.checkout(),
        files: attempt.fork_files(),
    };
    // Only a server of the attempt's own has to wait for the cgroup.
    let helpers = match database.provider {
        Provider::Local(_) => helpers.await?,
        _ => Helpers::default(),
    };
    let fork = Fork::create(database, begun.kept_fork.clone(), &context, &helpers, &save).await?;
    if fork.reveals_rows() {
        log::info!(
            "database: the fork has real rows, which will reach the model; `database.mask` and `database.empty` keep them out"
        );
    }
    Ok(Some(fork))
}

async fn prepare_workspace(begun: &Begun) -> Result<()> {
    if let Some(copy) = begun.copy.clone() {
        let branch = begun.attempt.id.branch();
        let prepare = move || copy.workspace.prepare(&copy.base, &branch, &copy.extras);
        spawn_blocking(|| with_progress("preparing the workspace", prepare)).await??;
        failpoint::reached("workspace-ready");
    }
    Ok(())
}
