//! Waits for the command to end, passing signals on and keeping the time limit.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal as Named};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group, wait,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::guests::{GuestContext, Guests, code_of};
use super::terminal::{Front, Notice, Terminal, own_group};
use crate::enforcer::client::{Client, Kill};
use crate::types::record::Status;

/// Between the request to end and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);
const TIMED_OUT: u8 = 124;
pub const FAILED: u8 = 125;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub status: Status,
    pub code: u8,
}

impl Exit {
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
    /// SIGTERM sent to the supervisor itself, as at a shutdown.
    terminate: Option<unix::Signal>,
    /// Ends the attempt as stopped.
    pub stop: Arc<Notify>,
    deadline: Option<Instant>,
}

enum Wakeup {
    Child,
    Stop,
    FrontGone,
    Notice(Notice),
}

impl Watcher {
    /// Without a front, signals keep their usual effect on this process.
    pub fn new(front: Option<Front>) -> Result<Self> {
        let mut terminate = None;
        if front.is_some() {
            terminate = Some(unix::signal(SignalKind::terminate())?);
            SigSet::from(Named::SIGTERM).thread_unblock()?;
        }
        // Orphans become this process's children, so none lingers as a zombie under a careless init.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self {
            front,
            children: unix::signal(SignalKind::child())?,
            terminate,
            stop: Arc::default(),
            deadline: None,
        })
    }

    /// The caller goes its way, and the attempt outlives it.
    pub fn detach(&mut self) {
        self.front.take().into_iter().for_each(Front::dismiss);
    }

    /// Starts the clock.
    pub fn limit(&mut self, time: Option<Duration>) {
        self.deadline = time.and_then(|time| Instant::now().checked_add(time));
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.deadline
            .map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// With one, this process leads a session of its own.
    pub(super) fn has_front(&self) -> bool {
        self.front.is_some()
    }

    /// The processes of ams, and their groups as negative numbers.
    pub(super) fn own_processes(&self, enforcer: Option<Pid>) -> Vec<i32> {
        let own = [Some(rustix::process::getpid()), own_group()];
        let front = self
            .front
            .iter()
            .flat_map(|front| [Some(front.pid), front.group]);
        let all = own.into_iter().chain(front).flatten().chain(enforcer);
        let mut all: Vec<_> = all
            .flat_map(|pid| [pid.as_raw_pid(), -pid.as_raw_pid()])
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// While no command runs: resolves when the attempt is to be given up.
    pub async fn cancelled(&mut self) -> Exit {
        loop {
            return match self.next(true).await {
                Wakeup::Stop => Exit::by_signal(Status::Stopped, libc::SIGTERM),
                Wakeup::FrontGone => Exit::by_signal(Status::Interrupted, libc::SIGKILL),
                Wakeup::Notice(Notice::Signal {
                    number: number @ (libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM),
                    ..
                }) => Exit::by_signal(Status::Interrupted, number),
                _ => continue,
            };
        }
    }

    pub async fn already_cancelled(&mut self) -> Option<Exit> {
        // Lets the runtime look at its descriptors once.
        tokio::task::yield_now().await;
        futures_util::FutureExt::now_or_never(self.cancelled())
    }

    async fn next(&mut self, heed_front: bool) -> Wakeup {
        let terminate = async { self.terminate.as_mut()?.recv().await };
        let notice = async { Some(self.front.as_mut()?.next().await) };
        tokio::select! {
            _ = self.children.recv() => Wakeup::Child,
            () = self.stop.notified() => Wakeup::Stop,
            Some(()) = terminate => Wakeup::Stop,
            Some(notice) = notice, if heed_front => notice.map_or(Wakeup::FrontGone, Wakeup::Notice),
        }
    }

    /// For a command that is about to start, on `terminal` if it has one.
    pub(super) fn job<'a>(&'a mut self, terminal: Option<&'a mut Terminal>) -> Job<'a> {
        let mut job = Job {
            watcher: self,
            terminal,
            ending: None,
            kill_at: None,
            asked_to_pause: false,
        };
        job.follow_foreground();
        job
    }
}

/// One command, as a shell would look after it.
pub(super) struct Job<'a> {
    watcher: &'a mut Watcher,
    terminal: Option<&'a mut Terminal>,
    ending: Option<Status>,
    kill_at: Option<Instant>,
    asked_to_pause: bool,
}

impl Job<'_> {
    pub async fn wait(
        &mut self,
        pid: Pid,
        kill: &Kill,
        enforcer: &Client,
        guests: &mut Guests,
        context: &GuestContext<'_>,
    ) -> Exit {
        let mut killed = false;
        loop {
            while let Some((changed, status)) = reap() {
                if changed != pid {
                    guests.note(changed, status);
                    continue;
                }
                if !status.stopped() {
                    return self.exit(status);
                }
                // No shell is there to continue it.
                if self
                    .terminal
                    .as_ref()
                    .is_some_and(|terminal| terminal.is_detached())
                {
                    send(pid, Signal::CONT, true);
                }
                let interactive = self
                    .terminal
                    .as_ref()
                    .is_some_and(|terminal| terminal.interactive);
                if std::mem::take(&mut self.asked_to_pause) || interactive {
                    self.give_back_keyboard();
                    self.watcher.front.iter().for_each(Front::suspend);
                }
            }
            let alarm = self.kill_at.or(self.watcher.deadline).filter(|_| !killed);
            let mut is_overdue = false;
            tokio::select! {
                wakeup = self.watcher.next(!killed) => match wakeup {
                    Wakeup::Child => {}
                    Wakeup::Stop => self.ask_to_end(pid, Status::Stopped, Signal::TERM),
                    Wakeup::FrontGone => {
                        self.ending.get_or_insert(Status::Interrupted);
                        is_overdue = true;
                    }
                    Wakeup::Notice(notice) => self.relay(pid, notice),
                },
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {
                    is_overdue = self.kill_at.is_some();
                    self.ask_to_end(pid, Status::TimedOut, Signal::TERM);
                }
                Some(request) = guests.next(), if !killed => guests.run(request, context).await,
                () = enforcer.lost(), if !killed => {
                    kill.all();
                    self.give_back_keyboard();
                    log::warn!("the enforcer has gone, so the attempt is ended; the network stayed closed");
                    return Exit { status: Status::Interrupted, code: FAILED };
                }
            }
            if is_overdue {
                kill.all();
                killed = true;
            }
        }
    }

    pub fn give_back_keyboard(&mut self) {
        self.terminal
            .iter_mut()
            .for_each(|terminal| terminal.give_back_keyboard());
    }

    fn follow_foreground(&mut self) {
        let in_foreground = self
            .watcher
            .front
            .as_ref()
            .is_none_or(|front| front.in_foreground);
        match &mut self.terminal {
            Some(terminal) if in_foreground => {
                terminal.follow_size();
                // A terminal that has been closed will send its SIGHUP.
                let _ = terminal.take_keyboard();
            }
            _ => self.give_back_keyboard(),
        }
    }

    fn exit(&self, status: WaitStatus) -> Exit {
        let signal = status.terminating_signal();
        let code = code_of(status);
        // The enforcer keeps the deadline too, in case this process was stopped.
        let overdue =
            signal == Some(libc::SIGKILL) && self.watcher.time_left() == Some(Duration::ZERO);
        match self.ending.or(overdue.then_some(Status::TimedOut)) {
            Some(status @ Status::TimedOut) => Exit {
                status,
                code: TIMED_OUT,
            },
            Some(status) => Exit { status, code },
            None => Exit::with_code(code),
        }
    }

    fn relay(&mut self, pid: Pid, notice: Notice) {
        let Notice::Signal {
            number,
            from_terminal,
        } = notice
        else {
            return self.follow_foreground();
        };
        match (Signal::from_named_raw(number), &self.terminal) {
            (Some(Signal::WINCH), Some(terminal)) => terminal.follow_size(),
            (Some(Signal::CONT), _) => {
                self.follow_foreground();
                send(pid, Signal::CONT, true);
            }
            (Some(Signal::TSTP), _) => {
                self.asked_to_pause = true;
                send(pid, Signal::TSTP, true);
            }
            (Some(Signal::HUP), _) => self.ask_to_end(pid, Status::Interrupted, Signal::HUP),
            (Some(signal), _) => send(pid, signal, from_terminal),
            (None, _) => {}
        }
    }

    fn ask_to_end(&mut self, pid: Pid, status: Status, signal: Signal) {
        if self.ending.is_none() {
            (self.ending, self.kill_at) = (Some(status), Some(Instant::now() + GRACE));
            send(pid, signal, true);
            send(pid, Signal::CONT, true);
        }
    }
}

fn send(pid: Pid, signal: Signal, whole_group: bool) {
    // It may have left its group, and it may have just ended.
    if !whole_group || kill_process_group(pid, signal).is_err() {
        let _ = kill_process(pid, signal);
    }
}

/// Takes the next change of a child. It sees this thread's children only, so git, which runs from
/// other threads, keeps its exit statuses.
fn reap() -> Option<(Pid, WaitStatus)> {
    let own_thread = WaitOptions::from_bits_retain(libc::__WNOTHREAD.cast_unsigned());
    wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | own_thread)
        .ok()
        .flatten()
}

/// Waits, for at most `limit`, until this thread has no children left.
pub async fn reap_all(limit: Duration) {
    let has_children =
        || std::fs::read("/proc/thread-self/children").is_ok_and(|list| !list.is_empty());
    let start = Instant::now();
    let is_left = || {
        while reap().is_some() {}
        has_children()
    };
    while is_left() && start.elapsed() < limit {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
