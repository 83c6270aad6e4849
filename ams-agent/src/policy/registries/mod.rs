//! Follows the caller's package clients to their registries, by settings from outside the repository.

mod ask;
mod cache;
mod conda;
mod crates;
mod learn;
mod npm;
mod pypi;
mod search;

use std::collections::BTreeSet;

use self::search::Search;
use super::checkout::Checkout;
use super::environment::{Environment, Followed, Registry};
use super::options::Options;
use crate::store::layout::StateDir;

/// The caller's package clients and repository.
pub(super) struct Machine<'a> {
    pub options: &'a Options,
    pub checkout: &'a Checkout,
    pub state: &'a StateDir,
}

impl Environment for Machine<'_> {
    fn follow(&self, registry: Registry, proxy: Option<&str>) -> Followed {
        let mut search = Search {
            checkout: self.checkout,
            state: self.state,
            offline: self.options.offline,
            proxy,
            found: Followed::default(),
        };
        let (follow, fix): (fn(&mut Search), _) = match registry {
            Registry::Npm => (npm::follow, npm::FIX),
            Registry::Pypi => (pypi::follow, pypi::FIX),
            Registry::Crates => (crates::follow, crates::FIX),
            Registry::Conda => (conda::follow, conda::FIX),
        };
        follow(&mut search);
        if search.found.indexes.is_empty() {
            search.notice(format!(
                "preset {registry} found no registry on the network, so it allows nothing: {fix}"
            ));
        }
        search.found
    }

    fn file_names(&self) -> Option<BTreeSet<String>> {
        self.checkout.file_names(self.options.base.as_deref())
    }
}
