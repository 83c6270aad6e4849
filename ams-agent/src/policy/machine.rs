//! The environment of a real attempt.

use std::collections::BTreeSet;

use super::checkout::Checkout;
use super::environment::{Environment, Followed, Registry};
use super::options::Options;
use super::registries::{self, Search};
use crate::store::layout::StateDir;

/// The caller's package clients and repository.
pub(super) struct Machine<'a> {
    pub options: &'a Options,
    pub checkout: &'a Checkout,
    pub state: &'a StateDir,
}

impl Environment for Machine<'_> {
    fn follow(&self, registry: Registry, proxy: Option<&str>) -> Followed {
        let search = Search {
            checkout: self.checkout,
            state: self.state,
            offline: self.options.offline,
            proxy,
            found: Followed::default(),
        };
        registries::follow(registry, search)
    }

    fn file_names(&self) -> Option<BTreeSet<String>> {
        self.checkout.file_names(self.options.base.as_deref())
    }
}
