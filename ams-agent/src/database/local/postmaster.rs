//! A confined server on one tree of files.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::installation::Installation;
use crate::database::Error;
use crate::database::deadline::Deadline;
use crate::database::files::INNER;
use crate::database::helper::{Launch, Launcher, Process, inside};
use crate::postgres::{self, Url};
use crate::util::fs::memory_file;
use crate::util::fs::{create_private, if_present};
use crate::util::text::inert;
use crate::workspace::is_plain_path;

/// The server's own superuser, which no client may be.
pub const ADMIN: &str = "ams_superuser";
pub const DATA: &str = "data";
const SOCKET: &str = ".s.PGSQL.5432";
const LOOK_AGAIN: Duration = Duration::from_millis(2);
/// How much of a helper's output is searched for the cause of its failure.
const MAX_OUTPUT: u64 = 64 << 10;

/// A power cut is the only thing that the first two guard against, and a checkpoint is synced as a whole.
const SETTINGS: &[&str] = &[
    "fsync=off",
    "full_page_writes=off",
    "listen_addresses=",
    "port=5432",
    "unix_socket_permissions=0700",
    "dynamic_shared_memory_type=mmap",
    "wal_level=minimal",
    "max_wal_senders=0",
    "wal_recycle=off",
    "wal_init_zero=off",
    "max_wal_size=256MB",
    "log_min_messages=fatal",
    "log_min_error_statement=panic",
    "log_line_prefix=",
];
/// No role's or database's setting, and no trigger, may change what the superuser's statements mean.
const ADMINS_SESSION: &str = "-c search_path=pg_catalog -c statement_timeout=0 -c default_transaction_read_only=off -c row_security=off -c session_replication_role=replica";

/// PostgreSQL refuses uid 0, and `initdb` wants an account, so it is `nobody`. The group is no
/// account's, which keeps other processes of `nobody` from tracing it.
pub fn server_user() -> Option<(u32, u32)> {
    rustix::process::geteuid()
        .is_root()
        .then_some((65534, 65523))
}

pub struct Postmaster {
    process: Process,
    directory: PathBuf,
    socket: OwnedFd,
}

impl Postmaster {
    /// Makes an empty cluster in `tree`.
    pub async fn initialise(
        tree: &Path,
        installation: &Installation,
        launcher: &dyn Launcher,
    ) -> Result<(), Error> {
        let (directory, (uid, gid)) = (tree.join(INNER), server_user().unzip());
        create_private(&directory)?;
        chown(&directory, uid, gid).map_err(Error::NoOtherUser)?;
        let arguments = [
            "--username",
            ADMIN,
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
            "--wal-segsize=1",
            "-D",
            &inside(DATA),
        ];
        let (process, output) = launch(
            "initdb",
            arguments.map(String::from).into(),
            &directory,
            installation,
            launcher,
        )
        .await?;
        match process.succeeds().await {
            true => Ok(()),
            false => Err(Error::ServerEnded(last_words(output)?)),
        }
    }

    pub async fn start(
        tree: &Path,
        installation: &Installation,
        launcher: &dyn Launcher,
        limit: Duration,
    ) -> Result<Self, Error> {
        let directory = tree.join(INNER);
        // A killed server leaves these, and their process id may be another's by now.
        for name in [
            SOCKET.into(),
            format!("{SOCKET}.lock"),
            format!("{DATA}/postmaster.pid"),
        ] {
            if is_plain_path(&directory, name.as_ref()) {
                if_present(fs::remove_file(directory.join(name)))?;
            }
        }
        let mut arguments = vec!["-D".into(), inside(DATA), "-k".into(), inside("")];
        arguments.extend(SETTINGS.iter().map(|setting| format!("--{setting}")));
        let (process, output) =
            launch("postgres", arguments, &directory, installation, launcher).await?;
        let answered = async {
            while !process.has_ended() {
                if let Some(socket) = open_socket(&directory)
                    && postgres::connect(&admin(&socket)).await.is_ok()
                {
                    return Ok(socket);
                }
                sleep(LOOK_AGAIN).await;
            }
            Err(Error::ServerEnded(last_words(output)?))
        };
        let socket = Deadline::new(limit)
            .bound("starting its server", answered)
            .await?;
        Ok(Self {
            process,
            directory,
            socket,
        })
    }

    /// The server trusts every client. With no name in any directory, its socket is this process's alone.
    pub fn hide_socket(&self) -> Result<(), Error> {
        Ok(fs::remove_file(self.directory.join(SOCKET))?)
    }

    pub fn url(&self, user: &str, database: &str) -> Url {
        url(&self.socket, user, database)
    }

    /// In a database where no client can make anything.
    pub fn admin(&self) -> Url {
        admin(&self.socket)
    }

    /// For other programs, until the socket is hidden.
    pub fn named_url(&self, database: &str) -> Url {
        Url::of_socket(
            self.directory.to_string_lossy().into_owned(),
            5432,
            ADMIN,
            database,
        )
    }

    /// Whether it ended cleanly. If not, its next start recovers from its log.
    pub async fn shut_down(&self, limit: Duration) -> bool {
        self.process.signal(Signal::INT);
        timeout(limit, self.process.succeeds()).await == Ok(true)
    }
}

fn url(socket: &OwnedFd, user: &str, database: &str) -> Url {
    Url::of_socket(
        format!("/proc/self/fd/{}", socket.as_raw_fd()),
        0,
        user,
        database,
    )
}

fn admin(socket: &OwnedFd) -> Url {
    url(socket, ADMIN, "template1").with_options(ADMINS_SESSION)
}

/// A server that an attempt has taken over could put a link to any other socket there.
fn open_socket(directory: &Path) -> Option<OwnedFd> {
    let socket = openat2(
        CWD,
        directory.join(SOCKET),
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
    .ok()?;
    (FileType::from_raw_mode(fstat(&socket).ok()?.st_mode) == FileType::Socket).then_some(socket)
}

async fn launch(
    program: &str,
    arguments: Vec<String>,
    directory: &Path,
    installation: &Installation,
    launcher: &dyn Launcher,
) -> Result<(Process, File), Error> {
    let output = memory_file("output")?;
    let launch = Launch {
        command: [installation.program(program).into()]
            .into_iter()
            .chain(arguments.into_iter().map(OsString::from))
            .collect(),
        directory,
        readable: &installation.directories(),
        user: server_user(),
        output: &output,
    };
    Ok((
        launcher.launch(launch).await.map_err(Error::Helper)?,
        output,
    ))
}

fn last_words(mut output: File) -> Result<String, Error> {
    let mut bytes = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let is_cause = |line: &&str| {
        ["FATAL", "PANIC", "error"]
            .iter()
            .any(|word| line.contains(word))
            && !line.contains("is starting up")
    };
    Ok(inert(
        text.lines()
            .find(is_cause)
            .or(text.lines().last())
            .unwrap_or("it gave no reason"),
    )
    .into_owned())
}
