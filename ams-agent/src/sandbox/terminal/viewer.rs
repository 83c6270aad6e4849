//! The user's end of `ams attach`.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use super::output::write_all;
use super::screen::INPUT_MODES;

pub const DETACH_KEY: &str = "Ctrl-]";
/// That key, also as a terminal sends it once a program has asked for kitty's or xterm's way.
const DETACH_CODES: [&[u8]; 3] = [b"\x1d", b"\x1b[93;5u", b"\x1b[27;5;93~"];
/// Undoes what a program may have set: its screen, margins, colours, cursor and keys.
const RESET: &str = "\x18\x1b[?2026l\x1b[?1047l\x1b[r\x1b[m\x1b[?25h\x1b[?7h\x1b[?1l\x1b>\x1b[<99u\x1b[>4m\x1b[999B\r\n";

pub fn has_terminal() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Shows what comes from the `supervisor`, and types on `master`. False if the command has ended, and
/// true if the user has left it running.
pub fn view(supervisor: &UnixStream, master: OwnedFd) -> io::Result<bool> {
    let modes = tcgetattr(stdin())?;
    let mut raw = modes.clone();
    raw.make_raw();
    tcsetattr(stdin(), OptionalActions::Now, &raw)?;
    // What was on the screen goes to the scrollback.
    let room = "\n".repeat(tcgetwinsize(stdout()).map_or(0, |size| size.ws_row.into()));
    let has_left = write_all(stdout(), room.as_bytes())
        .map_err(Into::into)
        .and_then(|()| relay(supervisor, Arc::new(master)));
    let input_modes = String::from_iter(INPUT_MODES.map(|mode| format!("\x1b[?{mode}l")));
    // Both fail on a terminal that has been closed.
    let _ = write_all(stdout(), [RESET, &input_modes].concat().as_bytes());
    let _ = tcsetattr(stdin(), OptionalActions::Flush, &modes);
    has_left
}

fn relay(supervisor: &UnixStream, master: Arc<OwnedFd>) -> io::Result<bool> {
    let heeded = SigSet::from_iter([
        Signal::SIGWINCH,
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGTERM,
    ]);
    heeded.thread_block()?;
    let signals = SignalFd::with_flags(&heeded, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let tell_size = || {
        tcsetwinsize(&master, tcgetwinsize(stdout())?)?;
        // If the supervisor has gone, the next read says so.
        let _ = write_all(supervisor.as_fd(), &[0]);
        io::Result::Ok(())
    };
    tell_size()?;
    // A command that takes no input must not keep the user from leaving.
    let ((keys, typed), typist) = (std::sync::mpsc::channel::<Vec<u8>>(), master.clone());
    thread::Builder::new().spawn(move || {
        typed
            .iter()
            .try_for_each(|keys| write_all(typist.as_fd(), &keys))
    })?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let mut fds = [supervisor.as_fd(), stdin(), signals.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let _ = poll(&mut fds, None);
        let [has_output, has_keys, _] = fds.map(|fd| !fd.revents().is_empty());
        match signals.read_signal()? {
            Some(signal) if signal.ssi_signo == Signal::SIGWINCH as u32 => tell_size()?,
            Some(_) => return Ok(true),
            None => {}
        }
        if has_output {
            let Ok(length @ 1..) = rustix::io::read(supervisor, &mut buffer) else {
                return Ok(false);
            };
            write_all(stdout(), &buffer[..length])?;
        }
        if has_keys {
            let Ok(length @ 1..) = rustix::io::read(stdin(), &mut buffer) else {
                return Ok(true);
            };
            if DETACH_CODES
                .iter()
                .any(|code| memchr::memmem::find(&buffer[..length], code).is_some())
            {
                return Ok(true);
            }
            let _ = keys.send(buffer[..length].to_vec());
        }
    }
}
