//! The owner's end of `ams shell` and `ams attach`.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::signal::unix::{SignalKind, signal};

use super::catalog::Catalog;
use crate::control::{self, Joined, Joining, Order, Shell};
use crate::enforcer::{client, protocol};
use crate::sandbox::terminal::{Console, callers_terminal, viewer};
use crate::types::record::Record;
use crate::util::runtime::block_on;
use crate::util::sys;

const MAX_MESSAGE: usize = 8192;

/// Returns the connection, and a terminal's master if one was needed.
fn join(
    catalog: &Catalog,
    record: &Record,
    joining: Joining,
) -> Result<(UnixStream, Option<OwnedFd>)> {
    let id = &record.attempt_id;
    ensure!(
        !record.status.is_final(),
        "{id} has ended: `ams continue {id} -- COMMAND` goes on from there, and `ams log {id}` has its output"
    );
    let sent = control::send(&catalog.state, id, Order::Join(joining))?;
    let supervisor = sent
        .with_context(|| {
            format!(
                "{id} does not run on this host, or has lost its supervisor: see `ams show {id}`"
            )
        })?
        .into_stream();
    while poll(&mut [PollFd::new(&supervisor, PollFlags::IN)], None) == Err(rustix::io::Errno::INTR)
    {
    }
    let mut first = protocol::receive(supervisor.as_fd(), &mut [0; MAX_MESSAGE])
        .with_context(|| format!("{id} does not let this process in"))?;
    match first.message {
        Joined::Failed(why, _) => bail!("{id} cannot be joined: {why}"),
        _ => Ok((supervisor, first.fds.pop())),
    }
}

/// Runs a second command in the attempt, and returns its exit code.
pub fn shell(
    catalog: &Catalog,
    record: &Record,
    command: Vec<OsString>,
    is_for_database: bool,
) -> Result<u8> {
    let needs_terminal = callers_terminal().is_some();
    let term = std::env::var_os("TERM").filter(|_| needs_terminal);
    let (supervisor, master) = join(
        catalog,
        record,
        Joining::Shell(Shell {
            command,
            is_for_database,
            needs_terminal,
            term,
        }),
    )?;
    let last = block_on(async {
        let mut console =
            Console::like_callers(None, || master.ok_or(io::ErrorKind::NotFound.into()))?;
        let mut resized = signal(SignalKind::window_change())?;
        let mut hung_up = signal(SignalKind::hangup())?;
        let mut terminated = signal(SignalKind::terminate())?;
        console
            .terminal
            .iter_mut()
            .try_for_each(|terminal| terminal.take_keyboard())?;
        protocol::send(supervisor.as_fd(), &true, &console.streams.fds())?;
        let (supervisor, mut buffer) = (sys::watch(supervisor.into())?, [0; MAX_MESSAGE]);
        let last = loop {
            tokio::select! {
                last = client::receive(&supervisor, &mut buffer) => break last.ok().map(|last| last.message),
                _ = resized.recv() => console.terminal.iter().for_each(|terminal| terminal.follow_size()),
                _ = hung_up.recv() => return Ok(Some(Joined::Ended(128 | libc::SIGHUP as u8))),
                _ = terminated.recv() => return Ok(Some(Joined::Ended(128 | libc::SIGTERM as u8))),
            }
        };
        console.output.drain().await;
        io::Result::Ok(last)
    })??;
    match last {
        Some(Joined::Ended(code)) => Ok(code),
        Some(Joined::Failed(why, Some(code))) => {
            log::warn!("{why}");
            Ok(code)
        }
        Some(Joined::Failed(why, None)) => bail!("{}: {why}", record.attempt_id),
        _ => bail!("{}: the attempt has ended", record.attempt_id),
    }
}

/// False once its command has ended, and true if the user has left it running.
pub fn attach(catalog: &Catalog, record: &Record) -> Result<bool> {
    let id = &record.attempt_id;
    let (supervisor, master) = join(catalog, record, Joining::Attach)?;
    ensure!(
        viewer::has_terminal(),
        "attaching needs a terminal: `ams log --follow {id}` prints its output"
    );
    log::info!("attached to {id}; {} detaches", viewer::DETACH_KEY);
    Ok(viewer::view(
        &supervisor,
        master.context("no terminal came with it")?,
    )?)
}
