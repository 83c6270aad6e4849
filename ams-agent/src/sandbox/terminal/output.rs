//! Copies the command's output to the caller and to the record.
//!
//! Threads do it, since the caller's descriptors may block and must not be made non-blocking.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use tokio_util::task::TaskTracker;

use super::writer::Write;
use crate::store::output::OutputLog;
use crate::util::stderr_line;
use crate::util::sync::lock;

/// Tells a thread that waits on a descriptor to give up.
#[derive(Clone)]
pub struct StopFlag(Arc<OwnedFd>);

impl StopFlag {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?)))
    }

    pub fn raise(&self) {
        let _ = rustix::io::write(&*self.0, &1_u64.to_ne_bytes());
    }

    /// Waits for either, and says which hold: `fd` is readable, and this has been raised.
    pub fn wait(&self, fd: BorrowedFd) -> (bool, bool) {
        let mut fds = [fd, self.0.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        while poll(&mut fds, None) == Err(Errno::INTR) {}
        fds.map(|fd| !fd.revents().is_empty()).into()
    }
}

pub type SharedLog = Arc<Mutex<Option<OutputLog>>>;

pub struct Output {
    pub(super) log: SharedLog,
    stop: StopFlag,
    copiers: TaskTracker,
    /// Why some output did not reach the caller. The record has it all the same.
    pub failure: Arc<OnceLock<Errno>>,
}

impl Output {
    pub fn new(log: Option<OutputLog>) -> io::Result<Self> {
        Ok(Self {
            log: Arc::new(Mutex::new(log)),
            stop: StopFlag::new()?,
            copiers: TaskTracker::new(),
            failure: Arc::default(),
        })
    }

    /// The writing end of a pipe that is copied to `to`.
    pub fn pipe_to(&mut self, to: BorrowedFd) -> io::Result<OwnedFd> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        self.copy(reader, Some(to), writer_to(to)?)?;
        Ok(writer)
    }

    /// `to` is where `write` leads, if that is a file.
    pub fn copy(
        &mut self,
        from: OwnedFd,
        to: Option<BorrowedFd>,
        mut write: Write,
    ) -> io::Result<()> {
        let is_stderr = to.map_or(Ok(false), |to| is_same_file(to, rustix::stdio::stderr()))?;
        let (log, stop) = (self.log.clone(), self.stop.clone());
        let (running, failure) = (self.copiers.token(), self.failure.clone());
        thread::Builder::new()
            .name("ams-output".into())
            .spawn(move || {
                let mut buffer = vec![0; 64 * 1024];
                while stop.wait(from.as_fd()).0 {
                    let Ok(length @ 1..) = rustix::io::read(&from, &mut buffer) else {
                        break;
                    };
                    if let Some(log) = &mut *lock(&log) {
                        log.record(&buffer[..length]);
                    }
                    let mut write = || write(&buffer[..length]);
                    let written = match is_stderr {
                        true => stderr_line::pass(&buffer[..length], write),
                        false => write(),
                    };
                    match written {
                        // Closing the pipe passes SIGPIPE on.
                        Err(Errno::PIPE) => break,
                        // A terminal that has been closed.
                        Ok(()) | Err(Errno::IO) => {}
                        Err(error) => _ = failure.set(error),
                    }
                }
                if is_stderr {
                    stderr_line::leave();
                }
                drop(running);
            })?;
        Ok(())
    }

    /// Waits until all that has been written so far is out, without waiting for writers to close.
    pub async fn drain(&self) {
        self.stop.raise();
        self.copiers.close();
        self.copiers.wait().await;
        // The log writes its tail when it is dropped.
        *lock(&self.log) = None;
    }
}

pub fn writer_to(to: BorrowedFd) -> io::Result<Write> {
    let to = to.try_clone_to_owned()?;
    Ok(Box::new(move |bytes| write_all(to.as_fd(), bytes)))
}

pub fn is_same_file(a: BorrowedFd, b: BorrowedFd) -> io::Result<bool> {
    let (a, b) = (fstat(a)?, fstat(b)?);
    Ok((a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

/// Also for a descriptor that its owner has made non-blocking, as Node does.
pub fn write_all(to: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = poll(&mut [PollFd::new(&to, PollFlags::OUT)], None)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
