//! Init itself. It never has a second thread, so its clones may allocate.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::sys::signal::SigSet;
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use rustix::stdio::stdin;

use super::protocol::{InitReply, Instruction, NAME, receive};
use crate::enforcer::protocol::send;
use crate::sandbox::confine::unshare;
use crate::sandbox::terminal::open_master;
use crate::util::sys;

const OUT_OF_SEQUENCE: &str = "the instructions are out of sequence";

/// stdin is the channel to the supervisor, and init ends when that closes.
pub fn main() -> ! {
    sys::live_on_with(stdin(), || {
        if let Err(error) = serve() {
            let _ = answer(&InitReply::Failed(format!("{error:#}")));
        }
    })
}

fn answer(answer: &InitReply) -> io::Result<()> {
    send(stdin(), answer, &[])
}

fn serve() -> Result<()> {
    // `pkill ams` inside the attempt must not end it.
    SigSet::all().thread_block()?;
    rustix::thread::set_name(&CString::new(NAME)?)?;
    rustix::thread::set_no_new_privs(true)?;
    let (Instruction::Begin { with_view }, _) = receive(stdin())? else {
        bail!(OUT_OF_SEQUENCE);
    };
    let mut root = None;
    if with_view {
        root = unshare().context("cannot make its namespaces")?;
        if root.is_none() {
            return Ok(answer(&InitReply::NoNamespaces)?);
        }
    }
    answer(&InitReply::Begun)?;
    let (
        Instruction::Confine {
            plan,
            directory,
            open_files,
        },
        streams,
    ) = receive(stdin())?
    else {
        bail!(OUT_OF_SEQUENCE);
    };
    // An init that is to stay in the supervisor's session was given a group of its own.
    if nix::unistd::getpgrp() != nix::unistd::getpid() {
        process::setsid()?;
    }
    plan.enter_view(root)?;
    let cannot_enter = || format!("cannot enter {}", directory.display());
    process::chdir(&directory).with_context(cannot_enter)?;
    answer(&InitReply::Confined)?;

    // Without the right to the cgroup, this process stays and the enforcer moves it.
    if let Some(cgroup) = receive(stdin())?.1.pop()
        && let Ok(1..) = clone_beside(Some(cgroup.as_fd()))
    {
        return Ok(());
    }
    let scheduling = plan.restrict(&streams)?;
    drop((plan, streams));
    let limit = process::getrlimit(Resource::Nofile);
    process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: open_files,
            ..limit
        },
    )?;
    // The attempt has the same uid and Landlock domain. Only this keeps it from tracing init, or
    // taking its channel. It comes last, since a change of credentials resets it.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    answer(&InitReply::Started(process::getpid().as_raw_pid()))?;

    let next = || {
        scheduling
            .answer_until(stdin())
            .and_then(|()| receive(stdin()))
    };
    loop {
        let (command, variables, has_own_session, streams) = match next()? {
            (
                Instruction::Spawn {
                    command,
                    variables,
                    has_own_session,
                },
                streams,
            ) => (command, variables, has_own_session, streams),
            (Instruction::OpenTerminal, _) => {
                let master = open_master().ok();
                send(
                    stdin(),
                    &InitReply::Terminal,
                    master.as_ref().map(AsFd::as_fd).as_slice(),
                )?;
                continue;
            }
            _ => bail!(OUT_OF_SEQUENCE),
        };
        // An earlier command may have replaced the directory. Root may have lost the way to it.
        match process::chdir(&directory) {
            Err(rustix::io::Errno::ACCESS) => {}
            entered => entered.with_context(cannot_enter)?,
        }
        answer(&spawn(&command, &variables, streams, has_own_session).or_else(not_run)?)?;
        sys::release_unused_memory();
    }
}

/// A limit on processes must fail this command alone.
fn not_run(error: io::Error) -> Result<InitReply> {
    error
        .raw_os_error()
        .map(InitReply::NotRun)
        .context("cannot fork")
}

fn spawn(
    command: &[OsString],
    variables: &BTreeMap<OsString, OsString>,
    streams: Vec<OwnedFd>,
    has_own_session: bool,
) -> io::Result<InitReply> {
    let (mut failure, mut tell) = io::pipe()?;
    let pid = clone_beside(None)?;
    if pid == 0 {
        let Err(error) = exec(command, variables, &streams, has_own_session);
        let _ = tell.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
        sys::exit(126);
    }
    drop(tell);
    let mut number = [0; 4];
    Ok(match failure.read_exact(&mut number) {
        Ok(()) => InitReply::NotRun(i32::from_ne_bytes(number)),
        // exec has closed the pipe.
        Err(_) => InitReply::Started(pid),
    })
}

fn exec(
    command: &[OsString],
    variables: &BTreeMap<OsString, OsString>,
    streams: &[OwnedFd],
    has_own_session: bool,
) -> io::Result<Infallible> {
    let (Some((program, arguments)), [input, output, errors]) = (command.split_first(), streams)
    else {
        return Err(ErrorKind::InvalidInput.into());
    };
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    match has_own_session {
        true => drop(process::setsid()?),
        false => process::setpgid(None, None)?,
    }
    match streams.iter().find(|stream| stream.is_terminal()) {
        Some(terminal) if has_own_session => process::ioctl_tiocsctty(terminal)?,
        Some(terminal) => rustix::termios::tcsetpgrp(terminal, process::getpid())?,
        None => leave_terminal(),
    }
    // This also replaces the channel.
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(output)?;
    rustix::stdio::dup2_stderr(errors)?;
    SigSet::empty().thread_set_mask()?;
    let error = Command::new(program).args(arguments).envs(variables).exec();
    // A directory on PATH that cannot be searched does not make a missing program unrunnable.
    let mut places = variables
        .get(OsStr::new("PATH"))
        .into_iter()
        .flat_map(std::env::split_paths);
    let is_bare = Path::new(program).file_name() == Some(program);
    match error.kind() {
        ErrorKind::PermissionDenied
            if is_bare && !places.any(|place| place.join(program).exists()) =>
        {
            Err(rustix::io::Errno::NOENT.into())
        }
        _ => Err(error),
    }
}

/// A prompt on `/dev/tty` then fails at once, and does not wait for keys that never come.
fn leave_terminal() {
    if let Ok(terminal) = File::open("/dev/tty") {
        // SAFETY: this request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}

/// Forks, but the child's parent is this process's parent. 0 in the child.
fn clone_beside(cgroup: Option<BorrowedFd>) -> io::Result<i32> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // `struct clone_args`: the flags come first, and the cgroup last.
    let mut arguments = [0_u64; 11];
    // SAFETY: without `CLONE_VM` both are plain forks, of a process with one thread, so no lock is
    // held in the child. `arguments` has the size given.
    let pid = unsafe {
        match cgroup {
            Some(cgroup) => {
                arguments[0] = libc::CLONE_PARENT as u64 | CLONE_INTO_CGROUP;
                arguments[10] = cgroup.as_raw_fd() as u64;
                libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments))
            }
            // The sandbox's seccomp filter refuses `clone3`.
            None => libc::syscall(
                libc::SYS_clone,
                libc::c_long::from(libc::CLONE_PARENT),
                0_usize,
                0_usize,
                0_usize,
                0_usize,
            ),
        }
    };
    if pid < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(pid as i32)
    }
}
