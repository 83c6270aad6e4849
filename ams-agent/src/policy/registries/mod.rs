//! Follows the caller's package clients to their registries, by settings from outside the repository.

mod ask;
mod cache;
mod conda;
mod crates;
mod learn;
mod npm;
mod pypi;
mod search;

pub(super) use self::search::Search;
use super::environment::{Followed, Registry};

pub(super) fn follow(registry: Registry, mut search: Search) -> Followed {
    let (name, fix) = match registry {
        Registry::Npm => (
            npm::follow(&mut search),
            "install npm, or set `registry` in ~/.npmrc",
        ),
        Registry::Pypi => (
            pypi::follow(&mut search),
            "install pip, or set `index-url` in ~/.config/pip/pip.conf",
        ),
        Registry::Crates => (
            crates::follow(&mut search),
            "check the source replacement in ~/.cargo/config.toml",
        ),
        Registry::Conda => (
            conda::follow(&mut search),
            "install conda or micromamba, and give it a channel",
        ),
    };
    if search.found.indexes.is_empty() {
        search.found.notices.push(format!(
            "preset {name} found no registry on the network, so it allows nothing: {fix}"
        ));
    }
    search.found
}
