//! Signals for processes of a lab.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The process must exist.
#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// Stops them first, so that none sees another die.
pub fn kill_together(pids: &[u32]) {
    signal_all(pids, Signal::SIGSTOP);
    signal_all(pids, Signal::SIGKILL);
}

/// One that has just ended is no fault.
pub fn signal_all(pids: &[u32], signal: Signal) {
    for pid in pids {
        let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
    }
}
