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
use super::effective::Effective;
use super::file::Policy;
use super::options::Options;
use super::remote::Remote;
use super::risk::Risk;
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, Request, RequestStatus};
use crate::types::settings;
use crate::util::fs::{create_once, entries, if_present, is_older};
use crate::util::text::some_of;
use crate::workspace::PushSettings;

const AREA: &str = "remotes";
/// The extension of a link beside each note, to the directory that the note is about.
const PLACE: &str = "place";

/// A line for each.
struct Note {
    origin: Option<Remote>,
    /// It may be a path. Empty if there is none, and in notes of the first release.
    pushes_to: String,
    /// The digest of the repository's settings that steer a push.
    pushes_with: String,
}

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

    let was = first.as_ref().map_or("nothing".into(), Remote::to_string);
    let change = format!("the repository's origin changed from {was} to {current}");
    Ok(
        match ask(
            checkout,
            state,
            &policy.ledger,
            &current.to_string(),
            &change,
        )? {
            None => (Some(current), None),
            Some(next) => (
                first,
                Some(format!("{change}, and the new one is not trusted: {next}")),
            ),
        },
    )
}

/// Why nothing may be pushed to `url`, if so. It must be the origin in force, or where pushes went at first sight.
pub fn doubt_about_push(
    checkout: &Checkout,
    state: &StateDir,
    policy: &Effective,
    url: &str,
) -> anyhow::Result<Option<String>> {
    // Many fetch over one of these and push over the other.
    let is_usual =
        |now: &Remote| matches!((now.scheme(), now.port()), ("ssh", 22) | ("https", 443));
    let is_origin = Remote::parse(url)
        .zip(policy.origin.as_ref())
        .is_some_and(|(now, origin)| {
            now.same(origin) || now.identity() == origin.identity() && is_usual(&now)
        });
    let (url, first) = (without_login(url), nearest_note(checkout, state)?);
    if is_origin || first.is_some_and(|first| first.pushes_to == url) {
        return Ok(None);
    }
    let change = format!("a push would go to {url}, which is not the origin that ams remembers");
    Ok(
        ask(checkout, state, &policy.ledger, &url, &change)?
            .map(|next| format!("{change}: {next}")),
    )
}

/// Why nothing may be pushed with these `settings`, if so. They must be as at first sight.
pub fn doubt_about_settings(
    checkout: &Checkout,
    state: &StateDir,
    policy: &Effective,
    settings: &PushSettings,
) -> anyhow::Result<Option<String>> {
    let (now, first) = (digest(settings), nearest_note(checkout, state)?);
    if settings.is_empty() || first.is_some_and(|first| first.pushes_with == now) {
        return Ok(None);
    }
    let change = format!(
        "the repository's own settings for a push are not those that ams remembers; look at {}",
        some_of(settings.iter().map(|(name, _)| name.clone()))
    );
    let subject = format!("as reached with the settings {now}");
    Ok(ask(checkout, state, &policy.ledger, &subject, &change)?
        .map(|next| format!("{change}: {next}")))
}

/// A value may be a credential.
fn digest(settings: &PushSettings) -> String {
    hex::encode(&Sha256::digest(serde_json::json!(settings).to_string())[..16])
}

/// The nearest wins: whoever can edit `.git` chooses the places after it.
fn nearest_note(checkout: &Checkout, state: &StateDir) -> io::Result<Option<Note>> {
    let mut places = checkout.paths().into_iter();
    places
        .find_map(|at| noted(state, &at).transpose())
        .transpose()
}

/// A path stays as it is.
fn without_login(url: &str) -> String {
    Remote::parse(url).map_or(url.to_owned(), |remote| remote.to_string())
}

/// What the operator can do to accept `url`. `None` if that has been done.
fn ask(
    checkout: &Checkout,
    state: &StateDir,
    ledger: &settings::Ledger,
    url: &str,
    change: &str,
) -> anyhow::Result<Option<String>> {
    let (ledger, asker, remote) = (
        Ledger::open(state, ledger.url.as_ref())?,
        checkout.asker(),
        Remote::parse(url),
    );
    let about_it = |request: &Request| {
        let asked = request.remote.as_deref();
        asked == Some(url)
            || asked
                .and_then(Remote::parse)
                .zip(remote.as_ref())
                .is_some_and(|(one, other)| one.same(other))
    };
    let request = match ledger.requests_of(&asker)?.into_iter().rfind(about_it) {
        Some(request) => Ok(request),
        None => {
            // It only labels the request, and opens nothing.
            let rule = remote
                .as_ref()
                .map_or_else(|| "localhost".parse(), |remote| Ok(remote.rule()))?;
            let risk = Risk::of(&rule).to_string();
            ledger.file_request(Request {
                remote: Some(url.to_owned()),
                ..Request::new(asker, rule, change, risk)
            })
        }
    };
    Ok(match request {
        Ok(request) if request.status == RequestStatus::Approved => None,
        Ok(request) => Some(format!("`ams approve {}` accepts it", request.id)),
        Err(error) => Some(error.to_string()),
    })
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
    let first = nearest_note(checkout, state)?.unwrap_or_else(|| Note {
        origin: current.clone(),
        pushes_to: checkout.push_url().map(without_login).unwrap_or_default(),
        pushes_with: digest(&checkout.push_settings),
    });
    if first.origin.is_none() && !attempt_follows {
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
    Ok(first.origin)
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

fn noted(state: &StateDir, place: &Path) -> io::Result<Option<Note>> {
    let text = if_present(fs::read_to_string(file_for(state, place)))?;
    Ok(text.map(|text| {
        let mut lines = text.lines();
        let mut next = || lines.next().unwrap_or_default();
        Note {
            origin: Remote::parse(next()),
            pushes_with: next().to_owned(),
            pushes_to: next().to_owned(),
        }
    }))
}

/// Never replaces a note.
fn note(state: &StateDir, place: &Path, first: &Note) -> io::Result<()> {
    let origin = first.origin.as_ref().map(Remote::to_string);
    let text = [
        &*origin.unwrap_or_default(),
        &first.pushes_with,
        &first.pushes_to,
    ]
    .join("\n");
    state.area(AREA)?;
    create_once(&file_for(state, place), &text)
}
