//! A repository's origin, remembered at first sight. An attempt may be able to edit the
//! repository's own setting, so a change counts only once the operator accepts it.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::checkout::Checkout;
use super::file::Policy;
use super::options::Options;
use super::remote::Remote;
use super::risk::Risk;
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, Request, RequestStatus};
use crate::util::fs::{create_once, entries, if_present, is_older};

const AREA: &str = "remotes";
/// The extension of a link beside each note, to the directory that the note is about.
const PLACE: &str = "place";

/// The origin in force, and a notice if the repository names another.
pub fn accepted(
    checkout: &Checkout,
    state: &StateDir,
    policy: &Policy,
    options: &Options,
) -> anyhow::Result<(Option<Remote>, Option<String>)> {
    let tenants = &policy.server.tenants;
    let tenant = options.tenant.as_ref().and_then(|name| tenants.get(name));
    // Anywhere else, the tenant may have made the repository itself.
    let vouched = tenant.is_none_or(|t| t.repos.values().any(|repo| checkout.is_around(repo)));
    let current = checkout.origin().filter(|_| vouched);
    let first = first_sight(checkout, state, &current, !options.offline).with_context(|| {
        let area = state.root().join(AREA);
        format!("the origin cannot be noted in {}", area.display())
    })?;
    if !vouched {
        let why = "is not trusted, since this is none of the tenant's `repos`";
        let notice = checkout
            .origin()
            .map(|url| format!("the origin {url} {why}"));
        return Ok((None, notice));
    }
    let changed = current.filter(|now| !first.as_ref().is_some_and(|first| first.same(now)));
    let Some(current) = changed else {
        return Ok((first, None));
    };

    let ledger = Ledger::open(state, policy.ledger.url.as_ref())?;
    let asker = checkout.asker();
    let was = first.as_ref().map_or("nothing".into(), Remote::to_string);
    let change = format!("the repository's origin changed from {was} to {current}");
    let about_it = |request: &Request| {
        let remote = request.remote.as_deref().and_then(Remote::parse);
        remote.is_some_and(|remote| remote.same(&current))
    };
    let request = match ledger.requests_of(&asker)?.into_iter().rfind(about_it) {
        Some(request) => Ok(request),
        None => {
            let risk = Risk::of(&current.rule()).to_string();
            ledger.file_request(Request {
                remote: Some(current.to_string()),
                ..Request::new(asker, current.rule(), &change, risk)
            })
        }
    };
    let next = match request {
        Ok(request) if request.status == RequestStatus::Approved => {
            return Ok((Some(current), None));
        }
        Ok(request) => format!("`ams approve {}` accepts it", request.id),
        Err(error) => error.to_string(),
    };
    let notice = format!("{change}, and the new one is not trusted: {next}");
    Ok((first, Some(notice)))
}

/// The origin that was noted for the checkout, else `current`, which is noted now.
///
/// With `attempt_follows`, having no origin is noted too, since the attempt could add one. So is
/// the directory that it starts in, which it could turn into a repository.
fn first_sight(
    checkout: &Checkout,
    state: &StateDir,
    current: &Option<Remote>,
    attempt_follows: bool,
) -> io::Result<Option<Remote>> {
    let mut places = checkout.paths();
    // The nearest note wins: whoever can edit `.git` chooses the places after it.
    let earlier = places.iter().find_map(|at| noted(state, at).transpose());
    let first = earlier.transpose()?.unwrap_or_else(|| current.clone());
    if first.is_none() && !attempt_follows {
        return Ok(None);
    }
    if attempt_follows && !places.iter().any(|place| place == checkout.start()) {
        places.push(checkout.start().to_owned());
    }
    for place in &places {
        if noted(state, place)?.is_none() {
            note(state, place, &first)?;
        }
        // A note without this link is only kept for ever.
        let _ = std::os::unix::fs::symlink(place, file_for(state, place).with_extension(PLACE));
    }
    Ok(first)
}

/// The files that remember the origins of directories which are gone, and were noted over `age` ago.
/// Age alone would not do: a forgotten origin lets a changed one be trusted at first sight.
pub fn unused_origins(state: &StateDir, age: Duration) -> io::Result<Vec<PathBuf>> {
    let mut links = entries(&state.root().join(AREA))?;
    let is_gone = |link: &PathBuf| matches!(if_present(link.metadata()), Ok(None));
    links.retain(|link| {
        link.extension() == Some(PLACE.as_ref()) && is_gone(link) && is_older(link, age)
    });
    let with_note = |link: PathBuf| [link.with_extension(""), link];
    Ok(links.into_iter().flat_map(with_note).collect())
}

fn file_for(state: &StateDir, place: &Path) -> PathBuf {
    let name = hex::encode(Sha256::digest(place.as_os_str().as_bytes()));
    state.root().join(AREA).join(name)
}

/// `Some(None)` is a note that there was no origin.
fn noted(state: &StateDir, place: &Path) -> io::Result<Option<Option<Remote>>> {
    let text = if_present(fs::read_to_string(file_for(state, place)))?;
    Ok(text.map(|text| Remote::parse(&text)))
}

/// Never replaces a note.
fn note(state: &StateDir, place: &Path, remote: &Option<Remote>) -> io::Result<()> {
    let text = remote.as_ref().map(Remote::to_string).unwrap_or_default();
    state.area(AREA)?;
    create_once(&file_for(state, place), &text)
}
