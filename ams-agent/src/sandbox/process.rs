//! Waits for the command to end, passing signals on and keeping the time limit.

use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal as Named};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group, wait,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep_until};

use super::builder::Sandbox;
use super::terminal::{Front, Notice, Terminal, own_group};
use crate::types::record::Status;

/// Between the request to end and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);
pub const TIMED_OUT: u8 = 124;
pub const FAILED: u8 = 125;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub status: Status,
    pub code: u8,
}

impl End {
    pub fn with_code(code: u8) -> Self {
        let status = if code == 0 {
            Status::Succeeded
        } else {
            Status::Failed
        };
        Self { status, code }
    }

    fn by_signal(status: Status, number: i32) -> Self {
        Self {
            status,
            code: 128 | number as u8,
        }
    }
}

/// All that can ask an attempt to end, or to pause.
pub struct Watcher {
    front: Option<Front>,
    children: unix::Signal,
    /// From `ams stop`; and SIGTERM sent to the supervisor itself, as at a shutdown.
    stops: Option<[unix::Signal; 2]>,
    pub deadline: Option<Instant>,
}

enum Happening {
    Child,
    Stop,
    FrontGone,
    Notice(Notice),
}

impl Watcher {
    /// Without a front, signals keep their usual effect on this process.
    pub fn new(front: Option<Front>) -> Result<Self> {
        let mut stops = None;
        if front.is_some() {
            stops = Some([
                unix::signal(SignalKind::user_defined1())?,
                unix::signal(SignalKind::terminate())?,
            ]);
            SigSet::from_iter([Named::SIGUSR1, Named::SIGTERM]).thread_unblock()?;
        }
        // Orphans become this process's children, so none lingers as a zombie under a careless init.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self {
            front,
            children: unix::signal(SignalKind::child())?,
            stops,
            deadline: None,
        })
    }

    /// Starts the clock.
    pub fn limit(&mut self, time: Option<Duration>) {
        self.deadline = time.and_then(|time| Instant::now().checked_add(time));
    }

    /// The processes of ams, and their groups as negative numbers.
    pub fn own_processes(&self) -> Vec<i32> {
        let own = [Some(rustix::process::getpid()), own_group()];
        let front = self
            .front
            .iter()
            .flat_map(|front| [Some(front.pid), front.group]);
        let all = own
            .into_iter()
            .chain(front)
            .flatten()
            .chain(crate::enforcer::client::link::forked());
        let mut all: Vec<_> = all
            .flat_map(|pid| [pid.as_raw_pid(), -pid.as_raw_pid()])
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// While no command runs: resolves when the attempt is to be given up.
    pub async fn cancelled(&mut self) -> End {
        loop {
            return match self.next(true).await {
                Happening::Stop => End::by_signal(Status::Stopped, libc::SIGTERM),
                Happening::FrontGone => End::by_signal(Status::Interrupted, libc::SIGKILL),
                Happening::Notice(Notice::Signal {
                    number: number @ (libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM),
                    ..
                }) => End::by_signal(Status::Interrupted, number),
                _ => continue,
            };
        }
    }

    pub async fn already_cancelled(&mut self) -> Option<End> {
        // Lets the runtime look at its descriptors once.
        tokio::task::yield_now().await;
        futures_util::FutureExt::now_or_never(self.cancelled())
    }

    pub fn take_keyboard(&self, terminal: &mut Option<Terminal>) {
        match terminal {
            Some(terminal) if self.front.as_ref().is_some_and(|front| front.in_foreground) => {
                terminal.follow_size();
                // A terminal that has been closed will send its SIGHUP.
                let _ = terminal.take_keyboard();
            }
            Some(terminal) => terminal.give_back_keyboard(),
            None => {}
        }
    }

    pub async fn wait(
        &mut self,
        pid: Pid,
        sandbox: &Sandbox,
        terminal: &mut Option<Terminal>,
    ) -> End {
        let mut command = Command {
            pid,
            ending: None,
            kill_at: None,
            asked_to_pause: false,
        };
        let mut killed = false;
        loop {
            while let Some(status) = reap(Some(pid)) {
                if !status.stopped() {
                    return self.end_of(&command, status);
                }
                let interactive = terminal
                    .as_ref()
                    .is_some_and(|terminal| terminal.interactive);
                if let Some(front) = &self.front
                    && (std::mem::take(&mut command.asked_to_pause) || interactive)
                {
                    terminal.iter_mut().for_each(Terminal::give_back_keyboard);
                    front.suspend();
                }
            }
            let alarm = command.kill_at.or(self.deadline).filter(|_| !killed);
            let mut kill = false;
            tokio::select! {
                happening = self.next(!killed) => match happening {
                    Happening::Child => {}
                    Happening::Stop => command.ask_to_end(Status::Stopped, Signal::TERM),
                    Happening::FrontGone => {
                        command.ending.get_or_insert(Status::Interrupted);
                        kill = true;
                    }
                    Happening::Notice(notice) => self.relay(notice, &mut command, terminal),
                },
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {
                    kill = command.kill_at.is_some();
                    command.ask_to_end(Status::TimedOut, Signal::TERM);
                }
                () = sandbox.enforcer.lost(), if !killed => {
                    sandbox.kill.all();
                    terminal.iter_mut().for_each(Terminal::give_back_keyboard);
                    log::warn!("the enforcer has gone, so the attempt is ended; the network stayed closed");
                    return End { status: Status::Interrupted, code: FAILED };
                }
            }
            if kill {
                sandbox.kill.all();
                killed = true;
            }
        }
    }

    fn end_of(&self, command: &Command, status: WaitStatus) -> End {
        let signal = status.terminating_signal();
        let code = status
            .exit_status()
            .or(signal.map(|number| 128 + number))
            .unwrap_or(0) as u8;
        // The enforcer keeps the deadline too, in case this process was stopped.
        let overdue =
            signal == Some(libc::SIGKILL) && self.deadline.is_some_and(|at| at <= Instant::now());
        match command.ending.or(overdue.then_some(Status::TimedOut)) {
            Some(status @ Status::TimedOut) => End {
                status,
                code: TIMED_OUT,
            },
            Some(status) => End { status, code },
            None => End::with_code(code),
        }
    }

    fn relay(&self, notice: Notice, command: &mut Command, terminal: &mut Option<Terminal>) {
        let Notice::Signal {
            number,
            from_terminal,
        } = notice
        else {
            return self.take_keyboard(terminal);
        };
        match (Signal::from_named_raw(number), &terminal) {
            (Some(Signal::WINCH), Some(terminal)) => terminal.follow_size(),
            (Some(Signal::CONT), _) => {
                self.take_keyboard(terminal);
                command.signal(Signal::CONT, true);
            }
            (Some(Signal::TSTP), _) => {
                command.asked_to_pause = true;
                command.signal(Signal::TSTP, true);
            }
            (Some(Signal::HUP), _) => command.ask_to_end(Status::Interrupted, Signal::HUP),
            (Some(signal), _) => command.signal(signal, from_terminal),
            (None, _) => {}
        }
    }

    async fn next(&mut self, heed_front: bool) -> Happening {
        let stop = async {
            let [by_ams, by_system] = self.stops.as_mut()?;
            tokio::select! { stop = by_ams.recv() => stop, stop = by_system.recv() => stop }
        };
        let notice = async { Some(self.front.as_mut()?.next().await) };
        tokio::select! {
            _ = self.children.recv() => Happening::Child,
            Some(()) = stop => Happening::Stop,
            Some(notice) = notice, if heed_front => notice.map_or(Happening::FrontGone, Happening::Notice),
        }
    }
}

struct Command {
    pid: Pid,
    ending: Option<Status>,
    kill_at: Option<Instant>,
    asked_to_pause: bool,
}

impl Command {
    fn signal(&self, signal: Signal, whole_group: bool) {
        // It may have left its group, and it may have just ended.
        if !whole_group || kill_process_group(self.pid, signal).is_err() {
            let _ = kill_process(self.pid, signal);
        }
    }

    fn ask_to_end(&mut self, status: Status, signal: Signal) {
        if self.ending.is_none() {
            (self.ending, self.kill_at) = (Some(status), Some(Instant::now() + GRACE));
            self.signal(signal, true);
            self.signal(Signal::CONT, true);
        }
    }
}

/// Reaps what has ended, up to the next change of `wanted`. It sees this thread's children only,
/// so git, which runs from other threads, keeps its exit statuses.
pub fn reap(wanted: Option<Pid>) -> Option<WaitStatus> {
    let own_thread = WaitOptions::from_bits_retain(libc::__WNOTHREAD.cast_unsigned());
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | own_thread;
    let mut changes = std::iter::from_fn(|| wait(options).ok().flatten());
    changes
        .find(|(pid, _)| Some(*pid) == wanted)
        .map(|(_, status)| status)
}

/// Waits, for at most `limit`, until this thread has no children left.
pub async fn reap_all(limit: Duration) {
    let has_children =
        || std::fs::read("/proc/thread-self/children").is_ok_and(|list| !list.is_empty());
    let start = Instant::now();
    while reap(None).is_none() && has_children() && start.elapsed() < limit {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Says why ams itself failed, and gives the exit code for that.
pub fn failure(error: anyhow::Error) -> u8 {
    log::warn!("{error:#}");
    FAILED
}
