//! The part of `ams serve` that stays root. It is a fresh image of ams with an empty environment,
//! so no policy, token or key is in its memory, or in that of the enforcers that it forks.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Gid;
use rustix::net::{SendFlags, Shutdown, send, shutdown};
use rustix::process::{Pid, WaitOptions, waitpid};

use super::account::Account;
use super::serve::Agent;
use crate::util::sys;

/// The one variable that the enforcer reads.
const DEBUGGING: &str = "AMS_DEBUG";
/// The command that reads the API's tokens and key again.
pub const RELOAD: &str = "read-credentials";

#[derive(clap::Args)]
pub struct Args {
    socket: PathBuf,
    #[arg(long)]
    group: Option<u32>,
    /// A child. stdin is its lifeline: a byte tells it to start, and the end to stop.
    #[arg(long)]
    api: Option<i32>,
    /// For a reload: the API's policy, and the home that its paths may name.
    #[arg(long)]
    policy: Option<PathBuf>,
    #[arg(long)]
    home: Option<PathBuf>,
}

pub fn replace_this_process(
    socket: &Path,
    group: Option<Gid>,
    api: Option<(Pid, UnixStream, Option<&Path>)>,
) -> anyhow::Error {
    let exec = || -> io::Result<std::convert::Infallible> {
        let mut agent = Command::new(std::env::current_exe()?);
        // So that `ps` still shows what was typed.
        agent.arg0("ams serve");
        agent.arg("agent").arg(socket).env_clear();
        agent.args(group.map(|group| format!("--group={group}")));
        agent.envs(std::env::var_os(DEBUGGING).map(|value| (DEBUGGING, value)));
        if let Some((pid, lifeline, policy)) = api {
            for (option, path) in [
                ("--policy", policy),
                ("--home", std::env::home_dir().as_deref()),
            ] {
                agent.args(path.iter().flat_map(|path| [option.as_ref(), *path]));
            }
            agent.arg(format!("--api={}", pid.as_raw_pid()));
            agent.stdin(OwnedFd::from(lifeline));
        }
        Err(agent.exec())
    };
    let Err(error) = exec();
    anyhow::Error::new(error).context("cannot start the host agent")
}

/// This process becomes the agent, and returns only in a child that has become `account`. That gets
/// its lifeline once the agent listens.
pub fn leave_behind(
    socket: &Path,
    group: Gid,
    account: &Account,
    policy: Option<&Path>,
) -> Result<Option<UnixStream>> {
    let (agents_end, mut lifeline) = UnixStream::pair()?;
    if let Some(child) = sys::fork()? {
        return Err(replace_this_process(
            socket,
            Some(group),
            Some((child, agents_end, policy)),
        ));
    }
    drop(agents_end);
    rustix::thread::set_name(c"ams-api")?;
    account.assume(group).context("cannot give up root")?;
    Ok(lifeline.read_exact(&mut [0]).is_ok().then_some(lifeline))
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut agent = Agent::bind(&self.socket, self.group)?;
        let Some(api) = self.api.and_then(Pid::from_raw) else {
            log::warn!("listening on {}", self.socket.display());
            return agent.run(|| true, || {});
        };
        let lifeline = rustix::stdio::stdin();
        // If the API is gone already, its status tells below.
        let _ = send(lifeline, &[1], SendFlags::NOSIGNAL);
        // In a process of its own, which writes to the API, so that this one still holds nothing.
        let reload = || {
            let mut reader = Command::new("/proc/self/exe");
            reader
                .arg(RELOAD)
                .args(&self.policy)
                .envs(self.home.iter().map(|home| ("HOME", home)));
            if let Err(error) = lifeline
                .try_clone_to_owned()
                .and_then(|to_api| reader.stdout(to_api).status())
            {
                log::warn!("nothing is reloaded: {error}");
            }
        };
        let mut ended = None;
        let mut is_running = || {
            ended = ended.or(waitpid(Some(api), WaitOptions::NOHANG).ok().flatten());
            ended.is_none()
        };
        if is_running() {
            agent.run(&mut is_running, reload)?;
        }
        let _ = shutdown(lifeline, Shutdown::Both);
        // A request that is under way may still need an enforcer.
        if is_running() {
            agent.run(&mut is_running, || {})?;
        }
        ensure!(
            ended.is_none_or(|(_, status)| status.exit_status() == Some(0)),
            "the API has failed, so the host agent ends too; attempts run on"
        );
        Ok(())
    }
}
