//! The indexes of pip and uv.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context;
use reqwest::Client;
use serde_json::{Value, json};
use url::Url;

use super::learn::{Page, fetch};
use super::search::{Search, public_url};
use crate::policy::caller::{absolute_path_in, config_home, in_home, variable};
use crate::profiles::read_lines;

const PIP_KEYS: [&str; 4] = ["index-url", "extra-index-url", "trusted-host", "cert"];
const UV_HELP: [&str; 4] = ["uv", "help", "pip", "install"];
const FILE_ENDINGS: [&str; 3] = [".whl", ".tar.gz", ".zip"];

pub const FIX: &str = "install pip, or set `index-url` in ~/.config/pip/pip.conf";

pub fn follow(search: &mut Search) {
    let pip = pip_settings(search);
    let (uv_main, uv_extra) = uv_indexes(search);
    let stated = pip.get("index-url").or(uv_main.as_ref());
    let main = stated.cloned().or_else(|| default_index(search));
    let own = |key: &str| pip.get(key).map_or("", String::as_str);

    let pip_main = main.as_ref().and_then(|url| search.index(url));
    let pip_extra = own("extra-index-url").split_whitespace();
    let pip_extra: Vec<_> = pip_extra.filter_map(|url| search.index(url)).collect();
    let values = [
        &pip_main.unwrap_or_default(),
        &pip_extra.join(" "),
        own("trusted-host"),
        search.certificate(own("cert")).unwrap_or_default(),
    ];
    let mut conf = "[global]\n".to_owned();
    for (key, value) in PIP_KEYS.iter().zip(values).filter(|(_, v)| !v.is_empty()) {
        conf += &format!("{key} = {value}\n");
    }
    search.home_file(".config/pip/pip.conf", conf);

    // uv does not read pip's settings, and would rewrite uv.lock for another index than outside.
    if uv_main.is_none() {
        let default = search.ask(&UV_HELP, "", index_in_help);
        default
            .iter()
            .flatten()
            .for_each(|url| drop(search.index(url)));
    }
    let uv_main = uv_main.and_then(|url| search.index(&url));
    let extra = uv_extra.iter().filter_map(|url| search.index(url));
    let extra = extra.map(|url| json!({"url": url}));
    let main = uv_main.map(|url| json!({"url": url, "default": true}));
    let indexes: Value = extra.chain(main).collect();
    if indexes != json!([]) {
        search.toml_home_file(".config/uv/uv.toml", &json!({"index": indexes}));
    }

    for index in search.found.indexes.clone() {
        search.learn(&index, file_links);
    }
}

fn default_index(search: &mut Search) -> Option<String> {
    let mut ask = |command: &[&str]| search.ask(command, "", index_in_help)?.pop();
    ask(&["pip3", "install", "--help"])
        .or_else(|| ask(&["pip", "install", "--help"]))
        .or_else(|| ask(&UV_HELP))
}

/// From pip's files, the last first, and its variables. A virtualenv's file may be the repository's.
fn pip_settings(search: &mut Search) -> BTreeMap<String, String> {
    let files = [
        Some(PathBuf::from("/etc/xdg/pip/pip.conf")),
        Some(PathBuf::from("/etc/pip.conf")),
        in_home(".pip/pip.conf"),
        config_home().map(|home| home.join("pip/pip.conf")),
        absolute_path_in("PIP_CONFIG_FILE"),
    ];
    let tables = files.map(|path| read_lines(&search.read(path), '='));
    let mut settings = BTreeMap::new();
    for section in ["global", "install"] {
        let sections = tables
            .iter()
            .filter_map(|table| table.get(section)?.as_object());
        for (key, value) in sections.flatten() {
            settings.extend(
                value
                    .as_str()
                    .map(|value| (key.clone(), value.trim().to_owned())),
            );
        }
    }
    for key in PIP_KEYS {
        let name = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
        settings.extend(variable(&name).map(|value| (key.to_owned(), value)));
    }
    settings
}

/// The default index, and the others.
fn uv_indexes(search: &mut Search) -> (Option<String>, Vec<String>) {
    let (mut main, mut extra) = (None, Vec::new());
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let own = config_home().map(|home| home.join("uv/uv.toml"));
    for path in [Some("/etc/uv/uv.toml".into()), own] {
        let file: Value = toml::from_str(&search.read(path)).unwrap_or_default();
        for table in [&file, &file["pip"]] {
            main = text(&table["index-url"]).or(main);
            let urls = table["extra-index-url"].as_array().into_iter().flatten();
            extra.extend(urls.filter_map(text));
        }
        for index in file["index"].as_array().into_iter().flatten() {
            match index["default"].as_bool() {
                Some(true) => main = text(&index["url"]),
                _ => extra.extend(text(&index["url"])),
            }
        }
    }
    let listed = ["UV_INDEX", "UV_EXTRA_INDEX_URL"].map(variable);
    for url in listed.iter().flatten().flat_map(|v| v.split_whitespace()) {
        // It may be `name=URL`.
        extra.push(url[url.find("http").unwrap_or(0)..].to_owned());
    }
    let exported = variable("UV_DEFAULT_INDEX").or_else(|| variable("UV_INDEX_URL"));
    (exported.or(main), extra)
}

/// pip and uv name their default index in their help.
fn index_in_help(help: &str) -> Vec<String> {
    let mut words = help.split([' ', '\n', '(', ')', '<', '>']);
    let url = words.find(|word| word.starts_with("https://") && word.contains("/simple"));
    Vec::from_iter(url.and_then(public_url).map(String::from))
}

/// The links on one project's page: pip's own, else the first that the index lists.
async fn file_links(client: &Client, index: Url) -> anyhow::Result<Vec<Url>> {
    let mut page = fetch(client, index.join("pip/")?).await?;
    if page.is_none() {
        let listing = fetch(client, index.clone()).await?;
        let listing = listing.context("it has no list of projects")?;
        let below = |link: &Url| *link != index && link.as_str().starts_with(index.as_str());
        let first = links(&listing).find(below).context("it lists no project")?;
        page = fetch(client, first).await?;
    }
    let page = page.context("it has no page for its first project")?;
    let is_file = |link: &Url| FILE_ENDINGS.iter().any(|end| link.path().ends_with(end));
    let files = links(&page).filter(is_file);
    Ok(files.chain([page.url.clone()]).collect())
}

fn links(page: &Page) -> impl Iterator<Item = Url> {
    let targets = page.text.split("href=").skip(1);
    targets.filter_map(|rest| page.url.join(rest.split(['"', '\'']).nth(1)?).ok())
}
