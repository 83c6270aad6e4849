//! A pseudo-terminal between the caller's terminal and the command.
//!
//! The command never holds the real one, so it can neither type into the caller's shell nor keep
//! reading keys, and what it shows can be recorded.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::fs::{FileType, fstat};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, Winsize,
    tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::bell::Bell;
use super::output::{Output, SharedLog, StopFlag, write_all, writer_to};
use super::screen::Screen;
use super::writer::{TerminalWriter, Write};
use crate::util::sync::lock;

/// Whether the keyboard is the command's. In a pipeline it may be the pager's.
pub fn is_interactive() -> bool {
    let kind = fstat(stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    stdin().is_terminal() && !matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

const FLAGS: OpenptFlags = OpenptFlags::RDWR
    .union(OpenptFlags::NOCTTY)
    .union(OpenptFlags::CLOEXEC);

pub fn open_master() -> io::Result<OwnedFd> {
    let master = openpt(FLAGS)?;
    unlockpt(&master)?;
    Ok(master)
}

pub struct Terminal {
    /// `None` if it is detached.
    real: Option<BorrowedFd<'static>>,
    master: Arc<OwnedFd>,
    inner: OwnedFd,
    log: SharedLog,
    pub(super) writer: Arc<Mutex<TerminalWriter>>,
    pub interactive: bool,
    /// While the keyboard is taken: any modes to go back to, and what ends the copying of keys.
    taken: Option<(Option<Termios>, StopFlag)>,
}

impl Terminal {
    pub fn open(
        master: OwnedFd,
        real: BorrowedFd<'static>,
        output: &mut Output,
    ) -> io::Result<Self> {
        let mut terminal = Self::new(master.into(), Some(real), writer_to(real)?, output)?;
        let mut modes = tcgetattr(real)?;
        terminal.interactive = is_interactive();
        if !terminal.interactive {
            // The real terminal is left as it is, and does these itself.
            modes.output_modes.remove(OutputModes::OPOST);
            modes.local_modes.remove(LocalModes::ECHO);
        }
        tcsetattr(&terminal.inner, OptionalActions::Now, &modes)?;
        terminal.follow_size();
        Ok(terminal)
    }

    /// One that draws on a screen in memory, of the caller's size if that has one.
    pub fn detached(output: &mut Output) -> io::Result<(Self, Arc<Screen>)> {
        let master = Arc::new(open_master()?);
        let callers = [stdin(), stderr()]
            .into_iter()
            .find_map(|fd| tcgetwinsize(fd).ok().filter(|size| size.ws_row > 0));
        tcsetwinsize(
            &master,
            callers.unwrap_or(Winsize {
                ws_row: 24,
                ws_col: 80,
                ws_xpixel: 0,
                ws_ypixel: 0,
            }),
        )?;
        let mut modes = tcgetattr(&master)?;
        modes.input_modes.insert(InputModes::IUTF8);
        tcsetattr(&master, OptionalActions::Now, &modes)?;
        let screen = Screen::new(master.clone(), output.log.clone())?;
        let drawn = screen.clone();
        let draw = move |bytes: &[u8]| {
            drawn.draw(bytes);
            Ok(())
        };
        Ok((Self::new(master, None, Box::new(draw), output)?, screen))
    }

    fn new(
        master: Arc<OwnedFd>,
        real: Option<BorrowedFd<'static>>,
        write: Write,
        output: &mut Output,
    ) -> io::Result<Self> {
        let (inner, writer) = (
            ioctl_tiocgptpeer(&master, FLAGS)?,
            TerminalWriter::new(write),
        );
        let shared = writer.clone();
        output.copy(
            master.try_clone()?,
            real,
            Box::new(move |bytes| lock(&shared).pass(bytes)),
        )?;
        Ok(Self {
            real,
            master,
            inner,
            log: output.log.clone(),
            writer,
            interactive: false,
            taken: None,
        })
    }

    pub fn is_detached(&self) -> bool {
        self.real.is_none()
    }

    pub fn bell(&self) -> Bell {
        Bell(Some((self.writer.clone(), self.master.clone())))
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
        let Some(Ok(size)) = self.real.map(tcgetwinsize) else {
            return;
        };
        if let Some(log) = &mut *lock(&self.log) {
            log.resize(size.ws_col, size.ws_row);
        }
        let _ = tcsetwinsize(&self.master, size);
    }

    /// Passes every key on untouched, Ctrl-C too: the inner terminal gives them their meaning. In
    /// a pipeline it passes only whole lines.
    pub fn take_keyboard(&mut self) -> io::Result<()> {
        if self.is_detached() || !stdin().is_terminal() || self.taken.is_some() {
            return Ok(());
        }
        let (modes, stop) = (tcgetattr(stdin())?, StopFlag::new()?);
        let (master, interactive) = (self.master.try_clone()?, self.interactive);
        if interactive {
            let mut raw = modes.clone();
            raw.make_raw();
            tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        }
        let end_of_file = [modes.special_codes[SpecialCodeIndex::VEOF]];
        self.taken = Some((interactive.then_some(modes), stop.clone()));
        let copy = move || {
            let mut keys = [0; 4096];
            while stop.wait(stdin()) == (true, false) {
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
        if let Some((modes, stop)) = self.taken.take() {
            stop.raise();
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
