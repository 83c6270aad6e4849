//! One attempt from start to finish, in order.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

use super::result::ResultFile;
use super::spec::{RunSpec, Started};
use super::start::{Begun, begin};
use crate::approvals::Grants;
use crate::database::fork::Fork;
use crate::enforcer::client::{Client, Link};
use crate::policy::asker;
use crate::sandbox::terminal::{Console, Front, Role, split};
use crate::sandbox::{
    Closed, Contents, Exit, FAILED, Recorder, ReportMode, Sandbox, Watcher, shell, warn_of,
};
use crate::store::events::EventFile;
use crate::store::ledger::LedgerError;
use crate::store::manifest::End;
use crate::store::output::OutputLog;
use crate::types::record::Status;
use crate::util::progress::with_progress;
use crate::util::{failpoint, sys};
use crate::workspace::At;

/// How long the saving of the work waits for a slow reader to take the last of the output.
const DRAIN_BEFORE_SAVING: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// Shares its streams with the command, and may name a file for the record.
    Shell { result: Option<&'a Path> },
    /// Hears of the start, and reads the rest from the record.
    Server(&'a dyn Fn(Started)),
}

impl Caller<'_> {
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
pub fn run(spec: &RunSpec, caller: Caller, link: &mut Link) -> Result<u8> {
    link.connect()
        .inspect_err(|error| caller.tell(Err(error)))?;
    match split()? {
        Role::Front(relay) => {
            // The connection must close when the supervisor dies.
            link.hang_up();
            relay.wait()
        }
        Role::Supervisor(front) => {
            let code = supervise(spec, caller, link, front).unwrap_or_else(|error| {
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
    caller: Caller,
    link: &mut Link,
    front: impl FnOnce() -> io::Result<Front>,
) -> Result<u8> {
    // Its memory holds secrets, and the caller's other processes need not read them.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let result = match caller {
        Caller::Shell { result } => result.map(ResultFile::prepare).transpose()?,
        Caller::Server(_) => None,
    };
    let begun = begin(spec);
    caller.tell(begun.as_ref());
    let (begun, console, fork) = (begun?, None, None);
    link.run(async |enforcer| {
        let watcher = Watcher::new(Some(front()?))?;
        let mut run = Run {
            spec,
            begun,
            watcher,
            console,
            fork,
        };
        let (exit, closed) = match run.live(enforcer, caller).await {
            Ok(ended) => ended,
            Err(error) => (
                Err(error),
                Closed {
                    cgroup_removed: true,
                    ..Closed::default()
                },
            ),
        };
        run.end(exit, closed, result).await
    })
}

struct Run<'a> {
    spec: &'a RunSpec,
    begun: Begun,
    watcher: Watcher,
    /// These two outlive the sandbox.
    console: Option<Console>,
    fork: Option<Fork>,
}

impl Run<'_> {
    /// Fails if no sandbox was opened. Otherwise it has been closed, however its commands ended.
    async fn live(
        &mut self,
        enforcer: Arc<Client>,
        caller: Caller<'_>,
    ) -> Result<(Result<Exit>, Closed)> {
        let Self {
            spec,
            begun,
            watcher,
            console,
            fork,
        } = self;
        let Begun {
            attempt, policy, ..
        } = &*begun;
        policy
            .notices
            .iter()
            .for_each(|notice| log::warn!("{notice}"));
        let evidence = attempt.state.evidence(&attempt.id);
        let events = EventFile::create(&evidence.events()).at(evidence.root())?;
        let output = OutputLog::create(&evidence.output()).at(evidence.root())?;
        let console = console.insert(match caller {
            Caller::Shell { .. } => Console::like_callers(output)?,
            Caller::Server(_) => Console::on_record(output)?,
        });
        let mode = match console.shares_screen_with_messages() {
            true => ReportMode::AtExit,
            false => ReportMode::AtOnce,
        };
        let recorder = Recorder::start(Some(events), mode);
        let grants = Grants::new(attempt.ledger.clone(), asker(policy, Some(&attempt.id)));
        let _control =
            attempt.serve_control(grants.clone(), watcher.stop.clone(), recorder.so_far())?;
        let mut sandbox = Sandbox::open(enforcer, begun.cgroup, policy, console, recorder).await?;

        let work = async {
            // Side by side. The workspace is never abandoned half-way, and the fork saves its lease.
            let forking = async {
                tokio::select! {
                    forked = fork_database(spec, begun) => forked.map(Ok),
                    exit = watcher.cancelled() => Ok(Err(exit)),
                }
            };
            let (forked, prepared) = tokio::join!(forking, prepare_workspace(begun));
            *fork = match forked? {
                Ok(fork) => fork,
                Err(exit) => return Ok(exit),
            };
            prepared?;
            let mut variables = attempt.id.variables();
            variables.push(("AMS_ARTIFACTS", evidence.files().into()));
            let contents = Contents {
                state: &attempt.state,
                dirs: &begun.dirs,
                program: spec.program(),
                variables,
                grants: Some(grants),
                fork: fork.as_mut(),
            };
            let weaknesses = sandbox.start(contents, watcher).await?;
            if let Some(exit) = watcher.already_cancelled().await {
                return Ok(exit);
            }
            warn_of(&weaknesses);
            let (attempt, names) = (
                attempt.clone(),
                weaknesses.iter().map(|w| w.name().into()).collect(),
            );
            spawn_blocking(move || attempt.file(|manifest| manifest.confinement = Some(names)))
                .await??;
            failpoint::reached("marked-running");
            watcher.limit(spec.timeout.or(policy.limits.timeout));
            if let Some(exit) = set_up(begun, &mut sandbox, watcher).await? {
                return Ok(exit);
            }
            let exit = sandbox.run_all(&spec.commands, watcher).await?;
            failpoint::reached("command-ended");
            Ok(exit)
        };
        let exit = work.await;
        Ok((exit, sandbox.close().await))
    }

    /// Compares the schema, discards the fork, and saves the work.
    async fn end(
        mut self,
        exit: Result<Exit>,
        closed: Closed,
        result: Option<ResultFile>,
    ) -> Result<u8> {
        failpoint::reached("cgroup-removed");
        if let Some(console) = &mut self.console {
            let _ = tokio::time::timeout(DRAIN_BEFORE_SAVING, console.output.drain()).await;
            console
                .terminal
                .iter_mut()
                .for_each(|terminal| terminal.give_back_keyboard());
        }
        let exit = exit.unwrap_or_else(|error| {
            log::error!("{error:#}");
            Exit::with_code(FAILED)
        });
        let Begun {
            attempt, workspace, ..
        } = self.begun;
        if let Some(fork) = self.fork {
            fork.finish(&|lease| attempt.save_lease(lease)).await;
        }
        let end = End::now(exit.status, Some(exit.code.into()), closed.denied);
        let (finished, written) = spawn_blocking(move || {
            let own = workspace.as_deref().map(|(workspace, _)| workspace);
            // The worktree that it started in may have been removed meanwhile.
            let is_gone = own.is_some_and(|own| {
                !own.repository().root().exists() || !own.repository().git_dir().exists()
            });
            let reopened = is_gone
                .then(|| {
                    attempt
                        .manifest
                        .read()
                        .reopen_workspace(&attempt.state)
                        .ok()?
                })
                .flatten();
            let finished =
                attempt.finish(end, closed.cgroup_removed, Ok(reopened.as_ref().or(own)));
            let written = result.map_or(Ok(()), |file| file.write(&finished.record));
            // What follows may wait for a reader, and `ams stop` must not.
            attempt.manifest.lock.release();
            (finished, written)
        })
        .await?;
        if let Some(console) = &self.console {
            tokio::select! { () = console.output.drain() => {}, _ = self.watcher.cancelled() => {} }
        }
        closed
            .lines
            .iter()
            .chain(&finished.summary)
            .for_each(|line| log::info!("{line}"));
        finished
            .warnings
            .iter()
            .for_each(|line| log::warn!("{line}"));
        if let Some(error) = self
            .console
            .as_ref()
            .and_then(|console| console.output.failure.get())
        {
            bail!("some of the command's output could not be written: {error}; `ams log` has it");
        }
        written.map(|()| if finished.is_saved { exit.code } else { FAILED })
    }
}

async fn fork_database(spec: &RunSpec, begun: &Begun) -> Result<Option<Fork>> {
    let Begun {
        attempt, policy, ..
    } = begun;
    let Some(database) = policy.database.as_ref().filter(|_| !spec.no_db) else {
        return Ok(None);
    };
    let save = |lease| attempt.save_lease(lease);
    Fork::create(database, &attempt.id, attempt.state.root(), &save)
        .await
        .map(Some)
}

async fn prepare_workspace(begun: &Begun) -> Result<()> {
    if let Some(workspace) = begun.workspace.clone() {
        let base = begun
            .attempt
            .manifest
            .read()
            .base_commit()
            .map(str::to_owned);
        let (base, branch) = (
            base.context("the attempt has no base")?,
            begun.attempt.id.branch(),
        );
        let prepare = move || workspace.0.prepare(&base, &branch, &workspace.1);
        spawn_blocking(|| with_progress("preparing the workspace", prepare)).await??;
        failpoint::reached("workspace-ready");
    }
    Ok(())
}

/// Runs `workspace.setup` in a fresh copy. `Some` if the attempt was ended meanwhile.
async fn set_up(
    begun: &Begun,
    sandbox: &mut Sandbox<'_>,
    watcher: &mut Watcher,
) -> Result<Option<Exit>> {
    let (Some(script), Some(workspace)) = (&begun.policy.workspace.setup, begun.workspace.clone())
    else {
        return Ok(None);
    };
    let streams = sandbox.console.side_streams()?;
    let exit = sandbox.run(&shell(script), Some(&streams), watcher).await;
    // What it made is not the attempt's work, even if it failed.
    let look = move || workspace.0.set_baseline();
    spawn_blocking(|| with_progress("looking at what set-up made", look)).await??;
    failpoint::reached("set-up");
    match exit? {
        Exit {
            status: Status::Succeeded,
            ..
        } => Ok(None),
        Exit {
            status: Status::Failed,
            code,
        } => bail!("workspace.setup failed with status {code}, so the command did not run"),
        ended => Ok(Some(ended)),
    }
}
