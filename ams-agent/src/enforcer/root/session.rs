//! Serves one caller's connection, in a process of its own.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::UCred;

use super::caller::{self, Caller};
use super::cgroup::{self, Cgroup};
use super::programs::Programs;
use super::{cut, limits};
use crate::enforcer::protocol::{
    self, Call, EnforcerError, MAX_MESSAGE, Open, Received, Reply, VERSION,
};
use crate::util::sys;

/// How long a stranger may take over its first message, and stay without an attempt.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const OPEN_TIMEOUT: Duration = Duration::from_secs(600);
/// Events gather for so long after each batch, so that a busy attempt does not pay for a wake-up
/// on every connect.
const GATHER: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// Forked this process as root, so it can be trusted with the cgroup's directory. From a
    /// container, that descriptor would be a way into the host's files.
    Parent,
    /// Is root, or started this process through sudo, and so may take its time.
    Trusted,
    Stranger,
}

struct Attempt {
    caller: Caller,
    cgroup: Cgroup,
    programs: Programs,
    events: OwnedFd,
    deadline: Option<Instant>,
    gather_until: Option<Instant>,
}

struct Session<'a> {
    socket: BorrowedFd<'a>,
    peer: Peer,
    greeted: bool,
    loaded: Option<Result<Programs>>,
    attempt: Option<Attempt>,
}

/// Returns when the caller has gone, and its attempt with it.
pub fn serve(socket: BorrowedFd, peer: Peer, loaded: Option<Result<Programs>>) {
    let mut session = Session {
        socket,
        peer,
        greeted: false,
        loaded,
        attempt: None,
    };
    if let Some(refusal) = session.converse() {
        let _ = protocol::send(socket, &Reply::Refused(refusal), &[]);
        protocol::hang_up(socket);
    }
    // On failure the programs stay attached, and `ams gc` tries again.
    let _ = session.close();
}

impl Session<'_> {
    fn converse(&mut self) -> Option<EnforcerError> {
        let mut buffer = vec![0; MAX_MESSAGE];
        loop {
            if !self.wait() {
                return Some(EnforcerError::Slow);
            }
            let received = match protocol::receive(self.socket, &mut buffer) {
                Ok(received) => received,
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                Err(error) => {
                    return (error.kind() == ErrorKind::InvalidData)
                        .then_some(EnforcerError::Malformed);
                }
            };
            let load = matches!(received.message, Call::Hello { load: true, .. });
            let starts = matches!(received.message, Call::Admit { .. });
            let (reply, fds) = match self.answer(received) {
                Ok(answer) => answer,
                Err(refusal @ (EnforcerError::Malformed | EnforcerError::Version(_))) => {
                    return Some(refusal);
                }
                Err(refusal) => (Reply::Refused(refusal), vec![]),
            };
            let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
            protocol::send(self.socket, &reply, &fds).ok()?;
            if load {
                self.loaded.get_or_insert_with(Programs::load);
            } else if starts {
                sys::release_unused_memory();
            }
        }
    }

    /// Waits for a message, keeping the attempt's deadline and events. False if none came in time.
    fn wait(&mut self) -> bool {
        let mut fds = vec![PollFd::new(&self.socket, PollFlags::IN)];
        let Some(attempt) = &mut self.attempt else {
            let limit = if self.greeted {
                OPEN_TIMEOUT
            } else {
                GREETING_TIMEOUT
            };
            return wait_for(&mut fds, (self.peer == Peer::Stranger).then_some(limit));
        };
        if attempt.gather_until.is_none() {
            fds.push(PollFd::new(&attempt.programs.ring, PollFlags::IN));
        }
        let next = attempt
            .deadline
            .into_iter()
            .chain(attempt.gather_until)
            .min();
        wait_for(
            &mut fds,
            next.map(|at| at.saturating_duration_since(Instant::now())),
        );
        let has_events = fds.get(1).is_some_and(|fd| !fd.revents().is_empty());
        let now = Instant::now();
        if attempt.deadline.take_if(|at| *at <= now).is_some() {
            let _ = attempt.cgroup.kill();
        }
        attempt.gather_until.take_if(|at| *at <= now);
        if has_events {
            attempt.forward_events();
            attempt.gather_until = Some(now + GATHER);
        }
        true
    }

    fn answer(&mut self, received: Received<Call>) -> Result<(Reply, Vec<OwnedFd>), EnforcerError> {
        let mut reply = Reply::Done;
        match (received.message, &mut self.attempt) {
            (
                Call::Hello {
                    version: VERSION, ..
                },
                None,
            ) => self.greeted = true,
            (Call::Hello { .. }, None) => return Err(EnforcerError::Version(VERSION)),
            _ if !self.greeted => return Err(EnforcerError::Malformed),
            (Call::Open(open), None) => return Ok((reply, self.open(&open, received.sender)?)),
            (Call::Admit { kill_after }, Some(attempt)) => {
                attempt.admit(
                    received
                        .fds
                        .first()
                        .ok_or(EnforcerError::Malformed)?
                        .as_fd(),
                )?;
                let deadline = kill_after.and_then(|after| Instant::now().checked_add(after));
                attempt.deadline = attempt.deadline.or(deadline);
            }
            (Call::Update { set, remove }, Some(attempt)) => {
                attempt.programs.update(&set, &remove)?
            }
            (Call::Cut, Some(attempt)) => attempt.cut()?,
            (Call::CloseAfter(time), Some(attempt)) => attempt.programs.close_after(time)?,
            (Call::Flow(flow), Some(attempt)) => {
                reply = Reply::Flow(attempt.programs.take_flow(flow));
            }
            (Call::Close, _) => self.close()?,
            (Call::Reclaim(token), _) => {
                let orphan = Cgroup::orphan(token)?;
                if let Some(orphan) = &orphan {
                    Caller::identify(received.sender)?.check_owns(&orphan.path)?;
                    orphan.remove()?;
                }
                reply = Reply::Reclaimed(orphan.is_some());
            }
            // An answer to a flow or a name may still be on its way when the attempt is closed.
            (Call::Flow(_), None) => reply = Reply::Flow(None),
            (Call::Update { .. } | Call::Cut | Call::CloseAfter(_), None) => {}
            _ => return Err(EnforcerError::Malformed),
        }
        Ok((reply, vec![]))
    }

    /// The whole privileged set-up. Nothing can enter the cgroup until all of it has succeeded.
    fn open(&mut self, open: &Open, sender: Option<UCred>) -> Result<Vec<OwnedFd>> {
        let caller = Caller::identify(sender)?;
        let mut programs = self.loaded.take().unwrap_or_else(Programs::load)?;
        let parent = limits::parent_for(&caller.cgroup, &open.limits)?;
        let (events, their_events) = protocol::socket_pair()?;
        let cgroup = Cgroup::create(&parent, open.token)?;
        let mut finish = || {
            limits::apply(&cgroup.path, &open.limits)?;
            programs.attach(cgroup.as_fd(), open)?;
            // Opened anew: a duplicate would keep the lock alive after this process.
            let kill = File::options()
                .write(true)
                .open(cgroup.path.join("cgroup.kill"))?;
            anyhow::Ok((kill, cgroup.as_fd().try_clone_to_owned()?))
        };
        let (kill, directory) = finish().inspect_err(|_| drop(cgroup.remove()))?;
        self.attempt = Some(Attempt {
            caller,
            cgroup,
            programs,
            events,
            deadline: None,
            gather_until: None,
        });
        let mut fds = vec![their_events, kill.into()];
        fds.extend((self.peer == Peer::Parent).then_some(directory));
        Ok(fds)
    }

    fn close(&mut self) -> Result<()> {
        let Some(mut attempt) = self.attempt.take() else {
            return Ok(());
        };
        let removed = attempt.cgroup.remove();
        attempt.forward_events();
        removed
    }
}

impl Attempt {
    fn admit(&self, pidfd: BorrowedFd) -> Result<(), EnforcerError> {
        let pid = self
            .caller
            .own_child(pidfd)
            .ok_or(EnforcerError::NotOwnChild)?;
        let present = cgroup::of_process(pid)?;
        if present == self.cgroup.path {
            return Ok(());
        }
        // From anywhere else, the move could lift a limit or a filter.
        let parent = self
            .cgroup
            .path
            .parent()
            .context("the cgroup has no parent")?;
        if present != self.caller.cgroup && present != parent.join(limits::LEAF) {
            return Err(EnforcerError::NotOwnChild);
        }
        let before: HashSet<_> = cgroup::processes(&self.cgroup.path).into_iter().collect();
        self.cgroup.admit(pid)?;
        if caller::live_pid(pidfd).is_none() {
            // It was reaped meanwhile, so the number may have meant someone else's process.
            if !before.contains(&pid) && cgroup::processes(&self.cgroup.path).contains(&pid) {
                let _ = cgroup::write(&present, "cgroup.procs", pid);
            }
            return Err(EnforcerError::NotOwnChild);
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        // First, while the resets can still leave.
        cut::connections(&self.cgroup.path, |socket| {
            self.programs.lost_its_rule(socket)
        });
        self.programs.judge_again()
    }

    fn forward_events(&mut self) {
        self.programs.ring.forward(self.events.as_fd());
        if let Some(log) = &mut self.programs.log {
            log.flush();
        }
    }
}

/// False if the time ran out.
pub fn wait_for(fds: &mut [PollFd], limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(fds, limit.as_ref()) != Ok(0)
}
