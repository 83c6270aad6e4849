//! The indexes of cargo.

use anyhow::Context;
use cargo_config2::de::Config;
use reqwest::Client;
use serde_json::json;
use url::Url;

use super::learn::fetch;
use super::search::Search;
use crate::policy::caller::{absolute_path_in, in_home};

/// cargo's name for its default source.
const DEFAULT_SOURCE: &str = "crates-io";
const MAX_REPLACEMENTS: usize = 8;

pub const FIX: &str = "check the source replacement in ~/.cargo/config.toml";

pub fn follow(search: &mut Search) {
    let home = absolute_path_in("CARGO_HOME").or_else(|| in_home(".cargo"));
    let text = ["config", "config.toml"]
        .map(|name| search.read(home.as_ref().map(|home| home.join(name))));
    let text = text.into_iter().find(|text| !text.is_empty());
    let Ok(config) = toml::from_str::<Config>(&text.unwrap_or_default()) else {
        return;
    };

    let mut copy = json!({});
    if let Some(path) = &config.http.cainfo
        && let Some(path) = search.certificate(&path.val)
    {
        copy["http"]["cainfo"] = path.into();
    }
    // cargo has no stable way to tell its default index, and no file of its own names it.
    let default = tame_index::CRATES_IO_HTTP_INDEX;
    if let Some((name, index)) = default_source(&config, default)
        && let Some(index) = allow(search, index).filter(|index| index != default)
    {
        // Under the caller's own name: cargo refuses two sources with one index.
        copy["source"][DEFAULT_SOURCE]["replace-with"] = name.into();
        if config.source.contains_key(name) {
            copy["source"][name]["registry"] = index.into();
        }
    }
    for (name, registry) in &config.registries {
        if let Some(index) = &registry.index
            && let Some(index) = allow(search, &index.val)
        {
            copy["registries"][name]["index"] = index.into();
        }
    }
    search.toml_home_file(".cargo/config.toml", &copy);
}

/// Its name and its index. `None` if the default source is replaced by something that is not a registry.
fn default_source<'a>(config: &'a Config, default: &'a str) -> Option<(&'a str, &'a str)> {
    let replacement = |name: &&str| {
        let source = config.source.get(*name)?;
        Some(source.replace_with.as_ref()?.val.as_str())
    };
    let name = std::iter::successors(Some(DEFAULT_SOURCE), replacement)
        .take(MAX_REPLACEMENTS)
        .last()?;
    if name == DEFAULT_SOURCE {
        return Some((name, default));
    }
    let source = config.source.get(name).and_then(|s| s.registry.as_ref());
    let index = source.or_else(|| config.registries.get(name)?.index.as_ref());
    index.map(|index| (name, index.val.as_str()))
}

/// Allows an index and its download host, and returns it without credentials.
fn allow(search: &mut Search, index: &str) -> Option<String> {
    let Some(sparse) = index.strip_prefix("sparse+") else {
        return search.index(index);
    };
    let url = search.index(sparse)?;
    search.learn(&url.parse().ok()?, download_link);
    Some(format!("sparse+{url}"))
}

/// Only `dl`: the `api` beside it is where packages are published.
async fn download_link(client: &Client, index: Url) -> anyhow::Result<Vec<Url>> {
    let page = fetch(client, index.join("config.json")?).await?;
    let page = page.context("it has no config.json")?;
    let config: serde_json::Value = serde_json::from_str(&page.text)?;
    let link = config["dl"].as_str().context("its config.json has no `dl`");
    Ok(vec![link?.parse()?, page.url])
}
