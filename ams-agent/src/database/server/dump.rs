//! `pg_dump | pg_restore`, which copies a database while it is in use.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};

use crate::database::Error;
use crate::postgres::{SslMode, Url};
use crate::types::secret::Secret;

/// Statements that only some roles may run, and that a fork is complete without.
const DISPENSABLE: &[&str] = &[
    "ALTER DEFAULT PRIVILEGES ",
    "ALTER EVENT TRIGGER ",
    "COMMENT ON ",
    "CREATE EVENT TRIGGER ",
    "CREATE USER MAPPING ",
    "GRANT ",
    "REVOKE ",
    "SET SESSION AUTHORIZATION ",
    "SET transaction_timeout ",
];

const SYSTEM_ROOTS: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

pub async fn copy(parent: &Url, into: &str, version: i32, timeout: Duration) -> Result<(), Error> {
    let mut dump = program("pg_dump", version, parent)?
        .args(["--format=custom", "--compress=0", "--no-security-labels"])
        .args(["--no-publications", "--no-subscriptions"])
        .arg(format!("--lock-wait-timeout={}", timeout.as_millis()))
        .stdout(Stdio::piped())
        .spawn()?;
    let archive = dump.stdout.take().map(TryInto::try_into).transpose()?;
    let restore = program("pg_restore", version, &parent.with_database(into))?
        .args(["--no-owner", "--no-tablespaces", "--dbname", into])
        .stdin(archive.unwrap_or_else(Stdio::null))
        .spawn()?;
    // Each ends the other through the pipe. A failed dump is the cause of a failed restore,
    // unless it only found the pipe closed, which it does not report.
    match tokio::join!(outcome(dump), outcome(restore)) {
        (Err(cause), _) | (_, Err(cause)) => Err(Error::Dump(cause)),
        (Ok(true), Ok(true)) => Ok(()),
        _ => Err(Error::Dump("pg_dump or pg_restore was killed".to_owned())),
    }
}

/// Whether it succeeded, or the error that it reported.
async fn outcome(mut child: Child) -> Result<bool, String> {
    let Some(stderr) = child.stderr.take() else {
        return Ok(false);
    };
    let excused = read_errors(stderr).await?;
    let status = child.wait().await;
    Ok(status.is_ok_and(|status| status.success() || (excused && status.code() == Some(1))))
}

/// Fails at the first error that matters, with its first line: later ones may quote rows.
/// Otherwise says whether there were errors that do not matter.
async fn read_errors(stderr: impl AsyncRead + Unpin) -> Result<bool, String> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let (mut error, mut excused) = (None, false);
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        if let Some(statement) = line.strip_prefix("Command was: ") {
            if !DISPENSABLE.iter().any(|start| statement.starts_with(start)) {
                break;
            }
            (error, excused) = (None, true);
        } else if line.starts_with("pg_") && line.contains(": error: ") {
            if error.is_some() {
                break;
            }
            error = Some(line.replace("could not execute query: ERROR:  ", ""));
        }
    }
    match error {
        Some(error) if !error.contains("Broken pipe") => Err(error),
        _ => Ok(excused),
    }
}

/// The connection goes in variables, since arguments show in every user's process list.
fn program(name: &'static str, version: i32, url: &Url) -> Result<Command, Error> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut command = Command::new(find(name, version, &path).ok_or(Error::NoProgram(name))?);
    let inherited = ["HOME", "LD_LIBRARY_PATH"].map(|name| (name, env::var_os(name)));
    let binding = url.require_channel_binding.then_some("require");
    let password = url.password.as_ref().map(Secret::expose);
    let timeout = url.connect_timeout.as_secs();
    let optional = [
        ("PGPASSWORD", password.map(Into::into)),
        ("PGOPTIONS", url.options.clone().map(Into::into)),
        ("PGSSLROOTCERT", roots(url).map(Into::into)),
        ("PGSSLCERT", url.ssl_cert.clone().map(Into::into)),
        ("PGSSLKEY", url.ssl_key.clone().map(Into::into)),
        ("PGCHANNELBINDING", binding.map(Into::into)),
    ];
    let optional = optional.into_iter().chain(inherited);
    command
        .env_clear()
        .envs(optional.filter_map(|(name, value)| Some((name, value?))))
        .envs([("PGHOST", &url.host), ("PGPORT", &url.port.to_string())])
        .envs([("PGUSER", &url.user), ("PGDATABASE", &url.database)])
        .env("PGSSLMODE", url.ssl_mode.to_string())
        .env("PGCONNECT_TIMEOUT", timeout.to_string())
        .envs([("PGAPPNAME", "ams"), ("LC_ALL", "C")])
        .arg("--no-password")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    Ok(command)
}

/// libpq before 16 knows only files, so the machine's roots are named by theirs.
fn roots(url: &Url) -> Option<PathBuf> {
    let verifies = matches!(url.ssl_mode, SslMode::VerifyCa | SslMode::VerifyFull);
    url.root_file().or_else(|| {
        let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
        let mut files = named.into_iter().chain(SYSTEM_ROOTS.iter().map(Into::into));
        files.find(|file| verifies && file.exists())
    })
}

/// Prefers the server's own version. The program gets the parent's password, so it is never taken
/// from the part of `PATH` that a repository can supply.
fn find(name: &str, version: i32, path: &OsStr) -> Option<PathBuf> {
    let packaged = [
        format!("/usr/lib/postgresql/{version}/bin"),
        format!("/usr/pgsql-{version}/bin"),
    ];
    let (here, home) = (env::current_dir().ok(), env::home_dir());
    let trusted = |directory: &Path| {
        let forms = [Some(directory.to_owned()), directory.canonicalize().ok()];
        let mut above = forms.iter().flatten().flat_map(|form| form.ancestors());
        // A home, or all that holds it, may be the current directory or a repository of dotfiles.
        let is_project = |folder: &Path| {
            !home.as_ref().is_some_and(|home| home.starts_with(folder))
                && folder.parent().is_some()
                && (Some(folder) == here.as_deref()
                    || folder.ends_with("node_modules")
                    || folder.join(".git").exists())
        };
        directory.is_absolute() && !above.any(is_project)
    };
    (packaged.into_iter().map(PathBuf::from))
        .chain(env::split_paths(path).filter(|directory| trusted(directory)))
        .map(|directory| directory.join(name))
        .find(|file| file.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFUSED: &str = "pg_restore: error: could not execute query: ERROR:  denied\nHINT:  x\n";

    #[test]
    fn no_program_is_taken_from_a_repository() {
        let root = tempfile::tempdir().unwrap();
        let folders = [
            "repo/.venv/bin",
            "app/node_modules/.bin",
            "link",
            "tools/bin",
        ];
        let folders = folders.map(|folder| root.path().join(folder));
        std::fs::create_dir_all(root.path().join("repo/.git")).unwrap();
        std::os::unix::fs::symlink(&folders[0], &folders[2]).unwrap();
        for folder in &folders {
            std::fs::create_dir_all(folder).unwrap();
            std::fs::write(folder.join("pg_dump"), "").unwrap();
        }
        let found = find("pg_dump", 0, &env::join_paths(&folders).unwrap());
        assert_eq!(found, Some(folders[3].join("pg_dump")));
    }

    #[tokio::test]
    async fn only_errors_of_dispensable_statements_are_excused() {
        let grant = format!("{REFUSED}Command was: GRANT ALL ON t TO x;\n");
        assert_eq!(read_errors(grant.as_bytes()).await, Ok(true));
        for rest in ["Command was: CREATE TABLE t ();\n", "", &grant] {
            let errors = format!("{grant}{REFUSED}{rest}");
            let first = Err("pg_restore: error: denied".to_owned());
            assert_eq!(read_errors(errors.as_bytes()).await, first);
        }
    }
}
