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

const PIP_KEYS: [&str; 4] = ["index-url", "extra-index-url", "trusted-host", "cert"];

pub fn follow(search: &mut Search) -> &'static str {
    let pip = pip_settings(search);
    let (uv_main, uv_extra) = uv_indexes(search);
    let main = pip
        .get("index-url")
        .cloned()
        .or(uv_main.clone())
        .or_else(|| {
            let mut ask = |command: &[&str]| search.ask(command, "", index_in_help)?.pop();
            ask(&["pip3", "install", "--help"])
                .or_else(|| ask(&["pip", "install", "--help"]))
                .or_else(|| ask(&["uv", "pip", "install", "--help"]))
        });
    let mut allow = |urls: &mut dyn Iterator<Item = &str>| -> Vec<String> {
        urls.filter_map(|url| search.index(url))
            .map(String::from)
            .collect()
    };
    let pip_main = allow(&mut main.as_deref().into_iter());
    let pip_extra = allow(
        &mut pip
            .get("extra-index-url")
            .into_iter()
            .flat_map(|urls| urls.split_whitespace()),
    );
    let uv_main = allow(&mut uv_main.or(main).as_deref().into_iter());
    let uv_extra = allow(&mut uv_extra.iter().map(String::as_str));

    let trusted = pip.get("trusted-host").cloned();
    let cert = pip
        .get("cert")
        .and_then(|path| search.certificate(path))
        .map(str::to_owned);
    let values = [
        Some(pip_main.join(" ")),
        Some(pip_extra.join(" ")),
        trusted,
        cert,
    ];
    let lines = PIP_KEYS.iter().zip(values).filter_map(|(key, value)| {
        value
            .filter(|value| !value.is_empty())
            .map(|value| format!("{key} = {value}\n"))
    });
    search.home_file(
        ".config/pip/pip.conf",
        format!("[global]\n{}", lines.collect::<String>()),
    );
    let extra = uv_extra.iter().map(|url| json!({"url": url}));
    let main = uv_main
        .iter()
        .map(|url| json!({"url": url, "default": true}));
    let indexes: Value = extra.chain(main).collect();
    search.toml_home_file(".config/uv/uv.toml", &json!({"index": indexes}));

    for index in search.found.indexes.clone() {
        search.learn(&index, file_links);
    }
    "pypi"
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
    let texts = files.map(|path| search.read(path));
    let mut settings = BTreeMap::new();
    for section in ["[global]", "[install]"] {
        settings.extend(texts.iter().flat_map(|text| ini_section(text, section)));
    }
    for key in PIP_KEYS {
        let name = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
        settings.extend(variable(&name).map(|value| (key.to_owned(), value)));
    }
    settings
}

/// An indented line continues the value above it.
fn ini_section(text: &str, section: &str) -> Vec<(String, String)> {
    let lines = text
        .lines()
        .skip_while(|line| line.trim() != section)
        .skip(1);
    let mut settings = Vec::<(String, String)>::new();
    for line in lines.take_while(|line| !line.starts_with('[')) {
        match (settings.last_mut(), line.split_once(['=', ':'])) {
            _ if line.trim_start().starts_with(['#', ';']) => {}
            (Some((_, value)), _) if line.starts_with([' ', '\t']) && !line.contains(" = ") => {
                *value = format!("{value} {}", line.trim()).trim().to_owned();
            }
            (_, Some((key, value))) => {
                settings.push((key.trim().replace('_', "-"), value.trim().to_owned()))
            }
            _ => {}
        }
    }
    settings
}

/// The default index, and the others.
fn uv_indexes(search: &mut Search) -> (Option<String>, Vec<String>) {
    let (mut main, mut extra) = (None, Vec::new());
    let text = |value: &Value| value.as_str().map(str::to_owned);
    for path in [
        Some("/etc/uv/uv.toml".into()),
        config_home().map(|home| home.join("uv/uv.toml")),
    ] {
        let file: Value = toml::from_str(&search.read(path)).unwrap_or_default();
        for table in [&file, &file["pip"]] {
            main = text(&table["index-url"]).or(main);
            extra.extend(
                table["extra-index-url"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(text),
            );
        }
        for index in file["index"].as_array().into_iter().flatten() {
            match index["default"].as_bool() {
                Some(true) => main = text(&index["url"]),
                _ => extra.extend(text(&index["url"])),
            }
        }
    }
    for urls in ["UV_INDEX", "UV_EXTRA_INDEX_URL"]
        .into_iter()
        .filter_map(variable)
    {
        // Each may be `name=URL`.
        extra.extend(
            urls.split_whitespace()
                .map(|url| url[url.find("http").unwrap_or(0)..].to_owned()),
        );
    }
    (
        variable("UV_DEFAULT_INDEX")
            .or_else(|| variable("UV_INDEX_URL"))
            .or(main),
        extra,
    )
}

/// pip and uv name their default index in their help.
fn index_in_help(help: &str) -> Vec<String> {
    let mut words = help.split([' ', '\n', '(', ')', '<', '>']);
    let url = words.find(|word| word.starts_with("https://") && word.contains("/simple"));
    url.and_then(public_url)
        .map(String::from)
        .into_iter()
        .collect()
}

/// The links on one project's page: pip's own, else the first that the index lists.
async fn file_links(client: &Client, index: Url) -> anyhow::Result<Vec<Url>> {
    let mut page = fetch(client, index.join("pip/")?).await?;
    if page.is_none() {
        let listing = fetch(client, index.clone())
            .await?
            .context("it has no list of projects")?;
        let below = |link: &Url| {
            link.as_str()
                .strip_prefix(index.as_str())
                .is_some_and(|rest| !rest.is_empty())
        };
        page = fetch(
            client,
            links(&listing).find(below).context("it lists no project")?,
        )
        .await?;
    }
    let page = page.context("it has no page for its first project")?;
    let is_file = |link: &Url| {
        [".whl", ".tar.gz", ".zip"]
            .iter()
            .any(|end| link.path().ends_with(end))
    };
    Ok(links(&page)
        .filter(is_file)
        .chain([page.url.clone()])
        .collect())
}

fn links(page: &Page) -> impl Iterator<Item = Url> {
    let targets = page.text.split("href=").skip(1);
    targets.filter_map(|rest| page.url.join(rest.split(['"', '\'']).nth(1)?).ok())
}
