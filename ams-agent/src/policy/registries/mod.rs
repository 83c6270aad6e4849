//! Follows the caller's package clients to their registries, by settings from outside the repository.

mod ask;
mod cache;
mod conda;
mod crates;
mod go;
mod learn;
mod maven;
mod npm;
mod pypi;
mod rustup;
mod search;
mod ssh;

use std::collections::BTreeSet;

use self::search::Search;
use super::checkout::Checkout;
use super::environment::{Environment, Followed, Registry};
use super::options::Options;
use super::remote::{Remote, SshAlias};
use crate::store::layout::StateDir;

/// The caller's package clients and repository.
pub(super) struct Machine<'a> {
    pub options: &'a Options,
    pub checkout: &'a Checkout,
    pub state: &'a StateDir,
}

impl<'a> Machine<'a> {
    fn search(&self, proxy: Option<&'a str>) -> Search<'a> {
        Search {
            checkout: self.checkout,
            state: self.state,
            offline: self.options.offline,
            is_for_tenant: self.options.tenant.is_some(),
            proxy,
            found: Followed::default(),
        }
    }
}

impl Environment for Machine<'_> {
    fn follow(&self, registry: Registry, proxy: Option<&str>) -> Followed {
        let mut search = self.search(proxy);
        let (follow, fix): (fn(&mut Search), _) = match registry {
            Registry::Npm => (npm::follow, Some(npm::FIX)),
            Registry::Pypi => (pypi::follow, Some(pypi::FIX)),
            Registry::Crates => (crates::follow, Some(crates::FIX)),
            Registry::Conda => (conda::follow, Some(conda::FIX)),
            // Their presets list the default hosts.
            Registry::Go => (go::follow, None),
            Registry::Maven => (maven::follow, None),
            Registry::Rustup => (rustup::follow, None),
        };
        follow(&mut search);
        if let Some(fix) = fix.filter(|_| search.found.indexes.is_empty()) {
            search.notice(format!(
                "preset {registry} found no registry on the network, so it allows nothing: {fix}"
            ));
        }
        search.found
    }

    fn ssh_alias(&self, remote: &Remote) -> Option<SshAlias> {
        // The operator's ssh settings are not a tenant's.
        let remote = Some(remote).filter(|_| self.options.tenant.is_none())?;
        ssh::alias(&mut self.search(None), remote)
    }

    fn file_names(&self) -> Option<BTreeSet<String>> {
        self.checkout.file_names(self.options.base.as_deref())
    }
}
