//! A pseudo-terminal between the caller's terminal and the command.
//!
//! The command never holds the real one, so it can neither type into the caller's shell nor keep
//! reading keys, and what it shows can be recorded.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize,
    tcsetattr, tcsetwinsize,
};

use super::output::{Halt, Output, SharedLog, write_all};

/// Whether the keyboard is the command's. In a pipeline it may be the pager's.
pub fn is_interactive() -> bool {
    let kind = fstat(stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdin().is_terminal() && !matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub struct Terminal {
    real: BorrowedFd<'static>,
    master: OwnedFd,
    inner: OwnedFd,
    log: SharedLog,
    pub interactive: bool,
    /// While the keyboard is taken: any modes to go back to, and what ends the copying of keys.
    taken: Option<(Option<Termios>, Halt)>,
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
            // The real terminal is left as it is, and does these itself.
            modes.output_modes.remove(OutputModes::OPOST);
            modes.local_modes.remove(LocalModes::ECHO);
        }
        tcsetattr(&inner, OptionalActions::Now, &modes)?;
        output.copy(master.try_clone()?, real)?;
        let terminal = Self {
            real,
            master,
            inner,
            log: output.log.clone(),
            interactive,
            taken: None,
        };
        terminal.follow_size();
        Ok(terminal)
    }

    /// With the supervisor leading the session, the command's group is no orphan, and can stop.
    pub fn make_controlling(&self) -> io::Result<()> {
        Ok(rustix::process::ioctl_tiocsctty(&self.inner)?)
    }

    pub fn inner(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }

    /// The kernel tells the command, if the size has changed.
    pub fn follow_size(&self) {
        let Ok(size) = tcgetwinsize(self.real) else {
            return;
        };
        if let Ok(Some(log)) = self.log.lock().as_deref_mut() {
            log.resize(size.ws_col, size.ws_row);
        }
        let _ = tcsetwinsize(&self.master, size);
    }

    /// Passes every key on untouched, Ctrl-C too: the inner terminal gives them their meaning. In
    /// a pipeline it passes only whole lines.
    pub fn take_keyboard(&mut self) -> io::Result<()> {
        if !stdin().is_terminal() || self.taken.is_some() {
            return Ok(());
        }
        let (modes, halt) = (tcgetattr(stdin())?, Halt::new()?);
        let (master, interactive) = (self.master.try_clone()?, self.interactive);
        if interactive {
            let mut raw = modes.clone();
            raw.make_raw();
            tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        }
        let end_of_file = [modes.special_codes[SpecialCodeIndex::VEOF]];
        self.taken = Some((interactive.then_some(modes), halt.clone()));
        let copy = move || {
            let mut keys = [0; 4096];
            while halt.wait(stdin()) == (true, false) {
                if !interactive
                    && !tcgetattr(stdin())
                        .ok()?
                        .local_modes
                        .contains(LocalModes::ICANON)
                {
                    // A pager has the terminal, and these keys are its.
                    thread::sleep(Duration::from_millis(50));
                    continue;
                }
                let typed = match rustix::io::read(stdin(), &mut keys).ok()? {
                    0 if interactive => break,
                    0 => &end_of_file[..],
                    length => &keys[..length],
                };
                write_all(master.as_fd(), typed).ok()?;
            }
            Some(())
        };
        thread::Builder::new()
            .name("ams-keys".into())
            .spawn(copy)
            .map(drop)
    }

    pub fn give_back_keyboard(&mut self) {
        if let Some((modes, halt)) = self.taken.take() {
            halt.raise();
            // It fails when the terminal has been closed, and then nobody needs its modes.
            let _ = modes.map(|modes| tcsetattr(stdin(), OptionalActions::Now, &modes));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.give_back_keyboard();
    }
}
