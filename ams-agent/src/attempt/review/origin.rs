//! A repository's origin, remembered at first sight. An attempt may be able to edit the
//! repository's own setting, so a change counts only once the operator accepts it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::{Checkout, desk};
use crate::ledger::{Ledger, Request, RequestStatus};
use crate::model::settings;
use crate::model::state::StateDir;
use crate::policy::Remote;

const AREA: &str = "remotes";

pub struct Accepted {
    pub remote: Option<Remote>,
    pub notice: Option<String>,
}

/// With `attempt_follows`, having no origin is remembered too: the attempt could add one.
pub fn accepted(
    checkout: &Checkout,
    state: &StateDir,
    ledger: &settings::Ledger,
    attempt_follows: bool,
) -> anyhow::Result<Accepted> {
    let current = checkout.origin();
    let remember = |place, remote: &Option<Remote>| {
        first_sight(state, place, remote, remote.is_some() || attempt_follows).with_context(|| {
            format!(
                "the origin cannot be noted in {}",
                state.root().join(AREA).display()
            )
        })
    };
    let first = remember(checkout.place(), &current)?;
    if checkout.root() != checkout.place() {
        // An attempt in a linked work tree could turn it into a repository of its own.
        remember(checkout.root(), &first)?;
    }
    let changed = current.filter(|now| !first.as_ref().is_some_and(|first| first.same(now)));
    let Some(current) = changed else {
        return Ok(Accepted {
            remote: first,
            notice: None,
        });
    };

    let ledger = Ledger::open(state, ledger.url.as_ref())?;
    let asker = checkout.asker();
    let was = first
        .as_ref()
        .map_or("nothing".to_owned(), Remote::to_string);
    let change = format!("the repository's origin changed from {was} to {current}");
    let about_it = |request: &Request| {
        let remote = request.remote.as_deref().and_then(Remote::parse);
        remote.is_some_and(|remote| remote.same(&current))
    };
    let request = match ledger.requests_of(&asker)?.into_iter().rfind(about_it) {
        Some(request) => Ok(request),
        None => desk::file_remote(&ledger, asker, &current, &change),
    };
    let next = match request {
        Ok(request) if request.status == RequestStatus::Approved => {
            return Ok(Accepted {
                remote: Some(current),
                notice: None,
            });
        }
        Ok(request) => format!("`ams approve {}` accepts it", request.id),
        Err(error) => error.to_string(),
    };
    let notice = format!("{change}, and the new one is not trusted: {next}");
    Ok(Accepted {
        remote: first,
        notice: Some(notice),
    })
}

/// What was noted for `place`. If nothing was, it is `remote`, which is noted if `note` says so.
fn first_sight(
    state: &StateDir,
    place: &Path,
    remote: &Option<Remote>,
    note: bool,
) -> io::Result<Option<Remote>> {
    let name = hex::encode(Sha256::digest(place.as_os_str().as_bytes()));
    let path = state.root().join(AREA).join(name);
    match fs::read_to_string(&path) {
        Ok(text) => return Ok(Remote::parse(&text)),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if !note => return Ok(remote.clone()),
        Err(_) => {}
    }
    let mut file = tempfile::NamedTempFile::new_in(state.area(AREA)?)?;
    file.write_all(
        remote
            .as_ref()
            .map(Remote::to_string)
            .unwrap_or_default()
            .as_bytes(),
    )?;
    match file.persist_noclobber(&path) {
        Err(raced) if raced.error.kind() != io::ErrorKind::AlreadyExists => Err(raced.error),
        _ => Ok(Remote::parse(&fs::read_to_string(&path)?)),
    }
}
