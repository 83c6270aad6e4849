//! The module proxies and the checksum database of Go. Its profile gives the attempt the settings.

use super::search::Search;
use crate::policy::caller::{config_home, variable};
use crate::profiles::read_lines;

pub fn follow(search: &mut Search) {
    let text = search.read(config_home().map(|home| home.join("go/env")));
    let written = read_lines(&text, '=');
    let setting = |name: &str| {
        variable(name)
            .or_else(|| Some(written.get(name)?.as_str()?.to_owned()))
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
