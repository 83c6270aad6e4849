//! A cgroup with its filter and its gateway, and the commands that run in it.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use ams_ebpf_common::{Action, Address, RuleKey, TCP, Table, UDP};
use anyhow::Result;
use rustix::process::Pid;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::confine::{Confinement, Launch, StartError};
use super::environment::Environment;
use super::process::{End, GRACE, Watcher, reap};
use super::terminal::Streams;
use crate::enforcer::client::{Client, EventStream, Filter, Greeted, Kill};
use crate::enforcer::protocol::{Limits, Open, Token};
use crate::gateway::{self, Gateway, Sockets};
use crate::policy::Effective;
use crate::rules::Rules;
use crate::store::events::Journal;
use crate::util::failpoint;

/// The supervisor ends a command at its limit, politely at first. The enforcer acts this much later.
const ENFORCER_SLACK: Duration = GRACE.saturating_add(Duration::from_secs(1));

/// The policy's rules, with the parent databases of its other sections closed.
pub fn rules_of(policy: &Effective) -> Rules {
    let mut rules = policy.rules.clone();
    for database in &policy.other_databases {
        crate::database::fork::protect_offline(database, &mut rules);
    }
    rules
}

pub struct Sandbox {
    pub enforcer: Arc<Client>,
    pub kill: Kill,
    /// How the last command was confined.
    pub confinement: Option<Confinement>,
    cgroup: Option<OwnedFd>,
    unserved: Option<(Sockets, EventStream)>,
    recorder: Option<JoinHandle<()>>,
}

impl Sandbox {
    /// The network is closed from here on, and entirely so until [`Self::serve`].
    pub async fn open(enforcer: Greeted, token: Token, policy: &Effective) -> Result<Self> {
        let enforcer = Arc::new(Client::new(enforcer)?);
        super::confine::raise_own_file_limit();
        let sockets = Gateway::bind()?;
        let limits = Limits {
            memory_bytes: policy.limits.memory,
            processes: policy.limits.processes.map(|n| n.get().into()),
            millicpus: policy.limits.cpus.map(|cpus| (cpus * 1000.0) as u64),
        };
        let (tcp_port, udp_port) = (sockets.tcp_port(), sockets.udp_port());
        let opened = enforcer
            .open(Open {
                token,
                limits,
                tcp_port,
                udp_port,
            })
            .await?;
        failpoint::reached("cgroup");
        Ok(Self {
            enforcer,
            kill: opened.kill,
            confinement: None,
            cgroup: opened.directory,
            unserved: Some((sockets, opened.events)),
            recorder: None,
        })
    }

    /// Starts the gateway, and the recording of the kernel's decisions. Returns what to say.
    pub async fn serve(
        &mut self,
        policy: &Effective,
        mut rules: watch::Receiver<Arc<Rules>>,
        journal: &Journal,
        environment: &mut Environment,
    ) -> Result<Vec<String>> {
        let Some((sockets, mut events)) = self.unserved.take() else {
            return Ok(vec![]);
        };
        let ports = [(TCP, sockets.tcp_port()), (UDP, sockets.udp_port())];
        let doors = ports.into_iter().flat_map(|(protocol, port)| {
            let key = |address| {
                (
                    RuleKey::new(Table::Gateway, protocol, port, address, 128),
                    Action::Direct,
                )
            };
            [Address::LOOPBACK_V4, Address::LOOPBACK_V6].map(key)
        });
        let settings = gateway::Settings {
            proxy: policy.proxy.clone(),
            secrets: policy.secrets.clone(),
            directory: environment.own_directory.clone(),
        };
        self.enforcer.update(doors.collect(), vec![]).await?;
        let first = rules.borrow_and_update().clone();
        let gateway = Gateway::start(
            sockets,
            settings,
            first,
            self.enforcer.clone(),
            journal.sink(),
        )
        .await?;
        environment.set(gateway.variables());
        let notices = gateway
            .notices()
            .iter()
            .cloned()
            .chain(gateway::lookup_warning())
            .collect();
        let (journal, sink) = (journal.clone(), journal.sink());
        self.recorder = Some(tokio::spawn(async move {
            loop {
                let batch = tokio::select! {
                    batch = events.next() => batch,
                    Ok(()) = rules.changed() => {
                        let changed = rules.borrow_and_update().clone();
                        if let Err(error) = gateway.set_rules(changed).await {
                            log::warn!("changed rules are not all in force: {error}");
                        }
                        continue;
                    }
                };
                let Some(batch) = batch else { return };
                journal.note_dropped(batch.dropped);
                for (decision, count) in batch.counted {
                    let mut event = gateway.explain(&decision);
                    event.count = count.into();
                    sink(event);
                }
            }
        }));
        failpoint::reached("gateway");
        Ok(notices)
    }

    /// Runs `command` until it ends. What it leaves running stays until [`Self::close`].
    pub async fn run(
        &mut self,
        command: &[OsString],
        environment: &Environment,
        streams: &mut Streams,
        watcher: &mut Watcher,
    ) -> Result<End> {
        let started = self.start(command, environment, streams, watcher).await;
        let end = match started {
            Ok(pid) => return Ok(watcher.wait(pid, self, &mut streams.terminal).await),
            Err(StartError::NotFound(_)) => End::with_code(127),
            Err(StartError::NotRunnable(..)) => End::with_code(126),
            Err(StartError::Other(error)) => return Err(error),
        };
        streams.give_back_keyboard();
        started.err().inspect(|error| log::warn!("{error}"));
        Ok(end)
    }

    async fn start(
        &mut self,
        command: &[OsString],
        environment: &Environment,
        streams: &mut Streams,
        watcher: &Watcher,
    ) -> Result<Pid, StartError> {
        let launch = Launch {
            command,
            variables: &environment.variables,
            directory: &environment.directory,
            access: &environment.access,
            streams: streams.fds(),
            terminal: streams.terminal.as_ref().map(|terminal| terminal.inner()),
            spared: &watcher.own_processes(),
            cgroup: self.cgroup.as_ref().map(AsFd::as_fd),
        };
        let child = launch.prepare().await?;
        if self.confinement.replace(child.confinement).is_none()
            && child.confinement.refuses_unix_sockets
            && environment.access.lists_sockets()
        {
            log::warn!(
                "files.unix_sockets has no effect here: without a mount namespace this kernel cannot tell \
                 sockets apart, so all are refused. `files.any_unix_socket: true` opens all of them",
            );
        }
        let left = watcher
            .deadline
            .map(|at| at.saturating_duration_since(Instant::now()));
        self.enforcer
            .admit(child.pidfd.as_fd(), left.map(|left| left + ENFORCER_SLACK))
            .await?;
        failpoint::reached("admitted");
        watcher.take_keyboard(&mut streams.terminal);
        child.release().await
    }

    /// Kills what is left. False if the cgroup could not be removed; it is closed all the same.
    pub async fn close(self) -> bool {
        let closed = self.enforcer.close().await;
        if let Err(error) = &closed {
            self.kill.all();
            log::warn!("the attempt's cgroup is left for `ams gc`: {error:#}");
            // Nothing tells when the processes are gone, and they must be before the work is saved.
            super::process::reap_all(GRACE).await;
        }
        reap(None);
        if let Some(mut recorder) = self.recorder
            && timeout(GRACE, &mut recorder).await.is_err()
        {
            recorder.abort();
            let _ = recorder.await;
        }
        closed.is_ok()
    }
}
