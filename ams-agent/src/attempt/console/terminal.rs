//! A pseudo-terminal between the caller's terminal and the command.
//!
//! The command never holds the real one, so it can neither type into the caller's shell nor keep
//! reading keys, and what it shows can be recorded.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;

use rustix::fs::{FileType, fstat};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, OutputModes, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::output::{Halt, Output, write_all};

/// Whether the keyboard is the command's. In a pipeline it may be the pager's.
pub fn is_interactive() -> bool {
    let kind = fstat(stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdin().is_terminal() && !matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub struct Terminal {
    real: BorrowedFd<'static>,
    master: OwnedFd,
    inner: OwnedFd,
    pub interactive: bool,
    /// While the keyboard is taken: the modes to go back to, and what ends the copying of keys.
    taken: Option<(Termios, Halt)>,
}

impl Terminal {
    pub fn open(
        real: BorrowedFd<'static>,
        interactive: bool,
        output: &mut Output,
    ) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let inner = ioctl_tiocgptpeer(&master, flags)?;
        let mut modes = tcgetattr(real)?;
        if !interactive {
            // The real terminal is left as it is, and does this itself.
            modes.output_modes.remove(OutputModes::OPOST);
        }
        tcsetattr(&inner, OptionalActions::Now, &modes)?;
        // With the supervisor leading the session, the command's group is no orphan, and can stop.
        rustix::process::ioctl_tiocsctty(&inner)?;
        output.copy(master.try_clone()?, real)?;
        let terminal = Self {
            real,
            master,
            inner,
            interactive,
            taken: None,
        };
        terminal.follow_size();
        Ok(terminal)
    }

    pub fn inner(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }

    /// The kernel tells the command, if the size has changed.
    pub fn follow_size(&self) {
        let _ = tcgetwinsize(self.real).and_then(|size| tcsetwinsize(&self.master, size));
    }

    /// Passes every key on untouched, Ctrl-C too: the inner terminal gives them their meaning.
    pub fn take_keyboard(&mut self) -> io::Result<()> {
        if !self.interactive || self.taken.is_some() {
            return Ok(());
        }
        let (modes, halt) = (tcgetattr(stdin())?, Halt::new()?);
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        self.taken = Some((modes, halt.clone()));
        let master = self.master.try_clone()?;
        thread::Builder::new()
            .name("ams-keys".into())
            .spawn(move || {
                let mut keys = [0; 4096];
                while halt.wait(stdin()) == (true, false)
                    && let Ok(length @ 1..) = rustix::io::read(stdin(), &mut keys)
                    && write_all(master.as_fd(), &keys[..length]).is_ok()
                {}
            })?;
        Ok(())
    }

    pub fn give_back_keyboard(&mut self) {
        if let Some((modes, halt)) = self.taken.take() {
            halt.raise();
            // It fails when the terminal has been closed, and then nobody needs its modes.
            let _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.give_back_keyboard();
    }
}
