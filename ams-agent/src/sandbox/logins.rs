//! Keeps an attempt's copies of the agents' logins current.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use tokio::task::{JoinSet, spawn_blocking};

use crate::policy::{Effective, Login};
use crate::util::fs::replace;

/// A login is renewed long before it ends.
const LOOK_AT_LOGIN: Duration = Duration::from_secs(8);

/// Copies each login into the scratch `home` again whenever the caller's own agent has renewed it.
pub fn follow_logins(policy: &Effective, home: &Path, tasks: &mut JoinSet<()>) -> io::Result<()> {
    for login in policy
        .set_ups
        .values()
        .filter_map(|set_up| set_up.login.clone())
    {
        let given = policy
            .home_files
            .iter()
            .find(|file| file.path == Path::new(login.name()));
        let given = given.map(|file| file.contents.clone());
        tasks.spawn(follow(login.into(), File::open(home)?.into(), given));
    }
    Ok(())
}

async fn follow(login: Arc<Login>, home: Arc<File>, mut given: Option<String>) {
    let mut failures = 0;
    loop {
        tokio::time::sleep(LOOK_AT_LOGIN).await;
        let (own, home, old) = (login.clone(), home.clone(), given.clone());
        let renewed = spawn_blocking(move || renew(&own, &home, old.as_deref())).await;
        match renewed.unwrap_or_else(|error| Err(error.into())) {
            Ok(new) => (given, failures) = (new.or(given), 0),
            Err(error) => {
                failures += 1;
                // The first may be a file that was half written.
                if failures == 2 {
                    let name = login.name();
                    log::warn!(
                        "the attempt's copy of ~/{name} is not renewed, so its login may expire: {error:#}"
                    );
                }
            }
        }
    }
}

/// Returns what it has written.
fn renew(login: &Login, home: &File, given: Option<&str>) -> Result<Option<String>> {
    let now = login.contents().map_err(Error::msg)?;
    let Some(now) = now.filter(|now| Some(now.as_str()) != given) else {
        return Ok(None);
    };
    let name = Path::new(".").join(login.name());
    let (directory, name) = name
        .parent()
        .zip(name.file_name())
        .context("it names no file")?;
    // The attempt may have put a link on the way.
    let (flags, resolve) = (
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        ResolveFlags::NO_SYMLINKS,
    );
    let directory = openat2(home, directory, flags, Mode::empty(), resolve)?;
    let path = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
    replace(&path, 0o600, |file| file.write_all(now.as_bytes()))?;
    Ok(Some(now))
}
