//! The module proxies and the checksum database of Go. Its profile gives the attempt the settings.

use super::search::Search;
use crate::policy::caller::{config_home, variable};

pub fn follow(search: &mut Search) {
    let text = search.read(config_home().map(|home| home.join("go/env")));
    let setting = |name: &str| {
        let written = || {
            text.lines()
                .rev()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        };
        variable(name)
            .or_else(|| written().map(str::to_owned))
            .unwrap_or_default()
    };
    // The database is written `NAME+KEY URL`.
    let (proxies, database) = (setting("GOPROXY"), setting("GOSUMDB"));
    for place in proxies
        .split([',', '|'])
        .chain(database.split_whitespace().nth(1))
    {
        match place.trim() {
            "" | "direct" | "off" => None,
            url if url.contains("://") => search.index(url),
            host => search.index(&format!("https://{host}")),
        };
    }
}
