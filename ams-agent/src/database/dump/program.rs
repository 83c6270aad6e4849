//! Finds PostgreSQL's programs, and tells them where to connect.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::database::Error;
use crate::postgres::{SslMode, Url};
use crate::types::secret::Secret;
use crate::util::outside::Outside;
use crate::util::tls::system_bundle;

/// With none of the caller's settings.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let inherited = ["HOME", "LD_LIBRARY_PATH"].map(|name| Some((name, env::var_os(name)?)));
    command
        .env_clear()
        .envs(inherited.into_iter().flatten())
        .env("LC_ALL", "C");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// The connection goes in variables, since arguments show in every user's process list.
pub fn connected(program: &Path, url: &Url) -> Command {
    let mut command = command(program);
    let binding = url.require_channel_binding.then_some("require");
    let password = url.password.as_ref().map(Secret::expose);
    let optional: [(_, Option<OsString>); 6] = [
        ("PGPASSWORD", password.map(Into::into)),
        ("PGOPTIONS", url.options.clone().map(Into::into)),
        ("PGSSLROOTCERT", roots(url).map(Into::into)),
        ("PGSSLCERT", url.ssl_cert.clone().map(Into::into)),
        ("PGSSLKEY", url.ssl_key.clone().map(Into::into)),
        ("PGCHANNELBINDING", binding.map(Into::into)),
    ];
    command
        .envs(
            optional
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .envs([("PGHOST", &url.host), ("PGPORT", &url.port.to_string())])
        .envs([("PGUSER", &url.user), ("PGDATABASE", &url.database)])
        .env("PGSSLMODE", url.ssl_mode.to_string())
        .env(
            "PGCONNECT_TIMEOUT",
            url.connect_timeout.as_secs().to_string(),
        )
        .env("PGAPPNAME", "ams")
        .arg("--no-password");
    if url.is_unix_socket() {
        // The path of a socket has 107 bytes at most.
        command
            .current_dir(&url.host)
            .env("PGHOST", "/proc/self/cwd");
    }
    command
}

/// libpq before 16 knows only files, so the machine's roots are named by theirs.
fn roots(url: &Url) -> Option<PathBuf> {
    let verifies = matches!(url.ssl_mode, SslMode::VerifyCa | SslMode::VerifyFull);
    url.root_file().or_else(|| {
        let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
        let mut files = named.into_iter().chain(system_bundle());
        files.find(|file| verifies && file.exists())
    })
}

/// `pg_dump` and `pg_restore`, if possible of the server's own version.
pub fn clients(version: i32) -> Result<[PathBuf; 2], Error> {
    let find = |name| {
        directories(version..=version)
            .into_iter()
            .map(|directory| directory.join(name))
            .find(|file| file.is_file())
            .ok_or(Error::NoProgram(name))
    };
    Ok([find("pg_dump")?, find("pg_restore")?])
}

/// Where distributions put these versions, and then `PATH`. A program gets the parent's password, so
/// none comes from a repository.
pub fn directories(versions: impl Iterator<Item = i32>) -> Vec<PathBuf> {
    let packaged = versions.flat_map(|version| {
        [
            format!("/usr/lib/postgresql/{version}/bin"),
            format!("/usr/pgsql-{version}/bin"),
        ]
    });
    packaged
        .map(PathBuf::from)
        .chain(Outside::of_system().directories().iter().cloned())
        .collect()
}
