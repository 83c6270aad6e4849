//! The mirrors and repositories of Maven. Its profile gives the attempt the settings.

use roxmltree::{Document, Node};

use super::search::Search;
use crate::policy::caller::in_home;

pub fn follow(search: &mut Search) {
    for path in [
        Some("/etc/maven/settings.xml".into()),
        in_home(".m2/settings.xml"),
    ] {
        let text = search.read(path);
        // Maven says itself what is wrong with such a file.
        let Ok(settings) = Document::parse(&text) else {
            continue;
        };
        let is = |node: &Node, names: &[&str]| names.contains(&node.tag_name().name());
        let places = settings
            .descendants()
            .filter(|node| is(node, &["mirror", "repository", "pluginRepository"]));
        let open = places.filter(|place| !place.children().any(|child| is(&child, &["blocked"])));
        for url in open
            .flat_map(|place| place.children())
            .filter(|child| is(child, &["url"]))
        {
            url.text().and_then(|url| search.index(url));
        }
    }
}
