//! The mirror of rustup. Its profile passes the variables on.

use super::search::Search;
use crate::policy::caller::variable;

pub fn follow(search: &mut Search) {
    for url in ["RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT"]
        .into_iter()
        .filter_map(variable)
    {
        search.index(&url);
    }
}
