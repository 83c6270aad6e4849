//! A sandbox from first to last: its cgroup, its init, its gateway, and the commands that run in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::confine::Weakness::NoPrivateView;
use super::confine::{Plan, Weakness};
use super::dirs::Dirs;
use super::environment::Environment;
use super::guests::{GuestContext, Guests};
use super::helpers::Helpers;
use super::init::Init;
use super::network::{Network, NetworkInputs};
use super::process::{self, Exit, GRACE, Watcher};
use super::recorder::Recorder;
use super::terminal::{Console, Streams};
use crate::approvals::Grants;
use crate::database::fork::Fork;
use crate::enforcer::client::{Client, OpenCgroup};
use crate::enforcer::protocol::{Limits, Open, Token};
use crate::enforcer::root::is_surely_gone;
use crate::gateway::Sockets;
use crate::policy::{Effective, PortMode};
use crate::profiles;
use crate::rules::Secrets;
use crate::store::layout::StateDir;
use crate::types::record::{Denied, Status};
use crate::types::settings::{Provider, Sqlite};
use crate::util::fs::resolved;
use crate::util::{failpoint, open_files};

/// The supervisor ends a command at its limit, politely at first. The enforcer acts this much later.
const ENFORCER_SLACK: Duration = GRACE.saturating_add(Duration::from_secs(1));
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// All that can differ between two sandboxes under one policy.
pub struct Contents<'a> {
    pub state: &'a StateDir,
    pub dirs: &'a Dirs,
    /// The first word of the main command.
    pub program: &'a OsStr,
    /// These win over whatever the policy passes or sets.
    pub variables: Vec<(&'static str, OsString)>,
    pub grants: Option<Arc<Grants>>,
}

/// Call [`Self::open`], [`Self::start`], [`Self::run`] for each command, and always [`Self::close`].
pub struct Sandbox<'a> {
    policy: &'a Effective,
    enforcer: Arc<Client>,
    token: Token,
    init: Init,
    pub console: &'a mut Console,
    recorder: Recorder,
    /// Set it before the start. Without one, the parent database is closed all the same.
    pub fork: Option<Fork>,
    pub guests: Guests,
    /// A tenant's. They play no part in what the sandbox is given, and ams's own win.
    pub variables: BTreeMap<String, String>,
    sockets: Option<Sockets>,
    opening: Option<JoinHandle<Result<OpenCgroup>>>,
    cgroup: Option<OpenCgroup>,
    started: Option<(Environment, Network)>,
    /// Whether the enforcer has init in the cgroup, and keeps the deadline.
    is_admitted: bool,
    /// Whether ams ended a command, for which it may have killed the whole cgroup.
    was_cut_off: bool,
}

pub struct Confined {
    /// What is weaker than it could be.
    pub weaknesses: Vec<Weakness>,
    /// The directories that commands can write, by their paths inside and outside.
    pub places: Vec<(PathBuf, PathBuf)>,
    /// What the view and the fork have put into the workspace, relative to its top.
    pub mounted: Vec<PathBuf>,
    /// The directory of the scratch home that holds the checkout, if one does.
    pub beside: Option<PathBuf>,
    /// The copies that ams has put there, relative to it.
    pub copies_beside: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Closed {
    /// Its filter then still holds, and recovery has it to reclaim.
    pub cgroup_is_left: bool,
    pub denied: Vec<Denied>,
    /// What was held back until the commands had ended.
    pub lines: Vec<String>,
    pub environment: Option<Environment>,
    /// It is still to be finished.
    pub fork: Option<Fork>,
}

impl<'a> Sandbox<'a> {
    /// Returns at once. Init starts and the enforcer makes the cgroup while the caller does its part.
    pub async fn open(
        enforcer: Arc<Client>,
        token: Token,
        policy: &'a Effective,
        console: &'a mut Console,
        recorder: Recorder,
        watcher: &Watcher,
    ) -> Result<Self> {
        let init = Init::start(watcher.has_front())?;
        open_files::raise()?;
        let sockets = Sockets::bind()?;
        let open = Open {
            token,
            limits: Limits {
                memory_bytes: policy.limits.memory,
                // Init is none of the command's.
                processes: policy.limits.processes.map(|n| u64::from(n.get()) + 1),
                millicpus: policy.limits.cpus.map(|cpus| (cpus * 1000.0) as u64),
            },
            tcp_port: sockets.tcp_port(),
            udp_port: sockets.udp_port(),
            moves_every_port: policy.ports == PortMode::Private,
        };
        let asking = enforcer.clone();
        let opening = tokio::spawn(async move { asking.open(open).await });
        tokio::task::yield_now().await;
        Ok(Self {
            policy,
            enforcer,
            token,
            init,
            console,
            recorder,
            fork: None,
            guests: Guests::default(),
            variables: BTreeMap::new(),
            sockets: Some(sockets),
            opening: Some(opening),
            cgroup: None,
            started: None,
            is_admitted: false,
            was_cut_off: false,
        })
    }

    async fn wait_for_cgroup(&mut self) -> Result<()> {
        if let Some(opening) = &mut self.opening {
            let opened = opening.await;
            self.opening = None;
            self.cgroup = Some(opened??);
        }
        Ok(())
    }

    /// An init that cannot clone itself into the cgroup is moved there, for which the kernel waits
    /// some 12 ms. That passes while the view is planned and built.
    async fn admit_early(&mut self) -> Result<()> {
        if self.enforcer.forked.is_some() {
            return Ok(());
        }
        let (enforcer, init) = (self.enforcer.clone(), self.init.pidfd.try_clone()?);
        let Some(opening) = self.opening.take() else {
            return Ok(());
        };
        self.opening = Some(tokio::spawn(async move {
            let cgroup = opening.await??;
            // It is asked again before the first command, and then a failure counts.
            let _ = enforcer.admit(init.as_fd(), None).await;
            Ok(cgroup)
        }));
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Starts programs in this sandbox's cgroup.
    pub fn helpers<'s>(
        &'s mut self,
        watcher: &Watcher,
    ) -> impl Future<Output = Result<Helpers<'s>>> + use<'s, 'a> {
        let spared = watcher.own_processes(self.enforcer.forked);
        async {
            self.wait_for_cgroup().await?;
            let cgroup = self.cgroup.as_ref().context("the sandbox has no cgroup")?;
            Ok(Helpers {
                cgroup: Some((&self.enforcer, cgroup.directory.as_ref().map(AsFd::as_fd))),
                spared,
            })
        }
    }

    /// Confines init and serves the network.
    pub async fn start(
        &mut self,
        contents: Contents<'_>,
        secrets: Secrets,
        watcher: &Watcher,
    ) -> Result<Confined> {
        let (mut environment, weaknesses, placed) = self.confine(&contents, watcher).await?;
        let (access, workspace) = (&environment.access, &environment.layout.workspace_at);
        let beside = environment.layout.beside(contents.dirs);
        let confined = Confined {
            weaknesses,
            places: access.writable(),
            copies_beside: beside
                .iter()
                .flat_map(|beside| environment.home.visible_files_in(beside))
                .collect(),
            beside,
            mounted: workspace
                .iter()
                .flat_map(|root| access.placed_in(root))
                .chain(placed)
                .collect(),
        };
        environment.set(std::mem::take(&mut self.variables));
        self.wait_for_cgroup().await?;
        let (sockets, cgroup) = self
            .sockets
            .take()
            .zip(self.cgroup.as_mut())
            .context("it was started twice")?;
        failpoint::reached("cgroup");
        let events = cgroup.events.take().context("it was started twice")?;
        let inputs = NetworkInputs {
            enforcer: &self.enforcer,
            sockets,
            events,
            secrets,
            recorder: &self.recorder,
            grants: contents.grants,
            fork: self.fork.as_mut(),
            bell: self.console.bell(),
        };
        let (entered, network) = tokio::join!(
            self.init.enter(cgroup.directory.as_ref().map(AsFd::as_fd)),
            Network::start(self.policy, inputs, &mut environment),
        );
        environment.set(contents.variables);
        self.started = Some((environment, network?));
        entered?;
        failpoint::reached("gateway");
        Ok(confined)
    }

    /// Also returns what the fork has put into the workspace.
    async fn confine(
        &mut self,
        contents: &Contents<'_>,
        watcher: &Watcher,
    ) -> Result<(Environment, Vec<Weakness>, Vec<PathBuf>)> {
        if let Some(terminal) = self
            .console
            .terminal
            .as_ref()
            .filter(|_| self.init.shares_session)
        {
            // Only now, or git could have waited there for a password. Init must inherit it.
            terminal.make_controlling()?;
            self.init.restart()?;
        }
        // Reading them takes about as long as init's own start.
        profiles::named();
        let (has_view, dirs) = (self.init.begin(true).await?, contents.dirs);
        self.admit_early().await?;
        dirs.create_rest(has_view)?;
        let mut environment = Environment::plan(
            self.policy,
            contents.state,
            dirs,
            contents.program,
            has_view,
        )?;
        environment.create(dirs)?;
        let sqlite = self.fork.as_mut().and_then(|fork| fork.sqlite.as_mut());
        let placed = sqlite.map_or(Ok(Vec::new()), |sqlite| {
            environment.add_sqlite(sqlite, dirs)
        })?;
        if let (None, Some(Provider::Sqlite(Sqlite { path }))) = (
            &self.fork,
            self.policy
                .database
                .as_ref()
                .map(|database| &database.provider),
        ) {
            let real = resolved(&dirs.checkout().join(path));
            ensure!(
                !environment.reaches_sqlite(&real),
                "without a fork the attempt could reach the real {}: leave out --no-db, or else --here",
                real.display()
            );
        }
        let (terminal, streams) = (self.console.terminal_path()?, self.console.streams.fds());
        let (access, spared) = (
            &environment.access,
            watcher.own_processes(self.enforcer.forked),
        );
        let plan = Plan::new(access, has_view, terminal.as_deref(), &spared)?;
        let weaknesses = plan.weaknesses();
        self.init
            .confine(plan, &environment.layout.cwd, &streams)
            .await?;
        if weaknesses.contains(&Weakness::UnixSocketsRefused) && access.lists_sockets() {
            log::warn!(
                "files.unix_sockets has no effect here: without a mount namespace this kernel cannot tell \
                 sockets apart, so all are refused. `files.any_unix_socket: true` opens all of them"
            );
        }
        Ok((environment, weaknesses, placed))
    }

    /// Runs `command` until it ends, on `streams` or else on the console's own. What it leaves
    /// running stays until [`Self::close`].
    pub async fn run(
        &mut self,
        command: &[OsString],
        streams: Option<&Streams>,
        watcher: &mut Watcher,
    ) -> Result<Exit> {
        let started = self.started.as_ref().zip(self.cgroup.as_ref());
        let ((environment, _), cgroup) = started.context("the sandbox has not been started")?;
        if !self.is_admitted {
            let kill_after = watcher.time_left().map(|left| left + ENFORCER_SLACK);
            self.enforcer
                .admit(self.init.pidfd.as_fd(), kill_after)
                .await?;
            self.is_admitted = true;
            failpoint::reached("admitted");
        }
        // So that ams's lines come before the command's, unless nobody reads them.
        let _ = timeout(FLUSH_TIMEOUT, spawn_blocking(|| log::logger().flush())).await;
        let guest = GuestContext {
            init: &self.init,
            variables: &environment.variables,
            database_client: self.fork.as_ref().map(Fork::client),
        };
        let terminal = self.console.terminal.as_mut().filter(|_| streams.is_none());
        let has_own_session = terminal.is_some() && !self.init.shares_session;
        let mut job = watcher.job(terminal);
        let fds: [BorrowedFd; 3] = streams.unwrap_or(&self.console.streams).fds();
        let (code, error) = match self
            .init
            .spawn(command, &environment.variables, &fds, has_own_session)
            .await
        {
            Ok(pid) => {
                let exit = job
                    .wait(pid, &cgroup.kill, &self.enforcer, &mut self.guests, &guest)
                    .await;
                self.was_cut_off = !matches!(exit.status, Status::Succeeded | Status::Failed);
                return Ok(exit);
            }
            Err(error) => match error.code() {
                Some(code) => (code, error),
                None => return Err(error.into()),
            },
        };
        job.give_back_keyboard();
        log::warn!("{error}");
        Ok(Exit::with_code(code))
    }

    /// Runs the commands on the console, up to the first that fails.
    pub async fn run_all(
        &mut self,
        commands: &[Vec<OsString>],
        watcher: &mut Watcher,
    ) -> Result<Exit> {
        for command in commands {
            let exit = self.run(command, None, watcher).await?;
            if exit.status != Status::Succeeded {
                return Ok(exit);
            }
        }
        Ok(Exit::with_code(0))
    }

    /// Kills what is left.
    pub async fn close(mut self) -> Closed {
        self.guests = Guests::default();
        // Whoever needed the cgroup has had the error.
        let _ = self.wait_for_cgroup().await;
        if let Some(fork) = &mut self.fork {
            // The fork's own server goes with the cgroup.
            let cgroup = Some((&*self.enforcer, None));
            fork.close(
                &Helpers {
                    cgroup,
                    ..Helpers::default()
                },
                self.was_cut_off,
            )
            .await;
        }
        let closed = self.enforcer.close().await;
        if let (Err(error), Some(cgroup)) = (&closed, &self.cgroup) {
            cgroup.kill.all();
            log::warn!("the attempt's cgroup is left for `ams gc`: {error:#}");
        }
        // Also an enforcer that died before it answered may have made one.
        let cgroup_is_left =
            closed.is_err() && (self.cgroup.is_some() || !is_surely_gone(self.token));
        drop(self.init);
        // Nothing else tells when the processes are gone, and they must be before the work is saved.
        process::reap_all(GRACE * u32::from(cgroup_is_left)).await;
        let (environment, network) = self.started.unzip();
        if let Some(network) = network {
            network.close().await;
        }
        let (denied, lines) = self.recorder.close().await;
        Closed {
            cgroup_is_left,
            denied,
            lines,
            environment,
            fork: self.fork,
        }
    }
}

/// Says once what this sandbox cannot promise.
pub fn warn_of(weaknesses: &[Weakness]) {
    if !weaknesses.is_empty() {
        let all: Vec<_> = weaknesses.iter().map(Weakness::to_string).collect();
        let all = all.join("; ");
        // What the kernel's age alone decides is the same for every run, and `--quiet` leaves it out.
        match weaknesses.contains(&NoPrivateView) {
            true => log::warn!(
                "confinement is weaker here: {all}. For a mount namespace, {}",
                NoPrivateView.fix()
            ),
            false => log::info!("confinement is weaker here (`ams doctor` has the fixes): {all}"),
        }
    }
}

pub fn shell(script: &str) -> Vec<OsString> {
    ["/bin/sh", "-c", script].map(OsString::from).into()
}
