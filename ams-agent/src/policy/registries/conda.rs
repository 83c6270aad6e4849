//! The channels of conda, mamba and micromamba.

use serde_json::{Value, json};

use super::search::{Search, public_url};
use crate::policy::caller::{absolute_path_in, in_home, variable};

pub const FIX: &str = "install conda or micromamba, and give it a channel";

pub fn follow(search: &mut Search) {
    // The client would read such a file, wherever it lies.
    let named = ["CONDARC", "MAMBARC", "CONDA_PREFIX"].map(absolute_path_in);
    if named.iter().flatten().any(|p| search.checkout.controls(p)) {
        search.notice("conda's settings lie in the repository, so they are not followed: run `conda deactivate`".to_owned());
        return;
    }
    let condarc = search.read(in_home(".condarc"));
    let others = [in_home(".mambarc"), absolute_path_in("CONDARC")].map(|path| search.read(path));
    let settings = format!("{condarc} {others:?} {:?}", variable("CONDA_CHANNELS"));
    let mut clients = ["conda", "micromamba", "mamba"].into_iter();
    let found =
        clients.find_map(|client| search.ask(&[client, "info", "--json"], &settings, channels));
    let channels = Vec::from_iter(found.iter().flatten().filter_map(|url| search.index(url)));

    let mut settings = json!({"channels": channels});
    let own: Value = serde_saphyr::from_str(&condarc).unwrap_or_default();
    let (alias, bundle) = (own["channel_alias"].as_str(), own["ssl_verify"].as_str());
    if let Some(alias) = alias.and_then(|url| search.index(&without_token(url))) {
        settings["channel_alias"] = alias.into();
    }
    if let Some(path) = bundle.and_then(|path| search.certificate(path)) {
        settings["ssl_verify"] = path.into();
    }
    search.home_file(".condarc", settings.to_string());
}

/// The client lists each channel once for each platform, and every channel has `noarch`.
fn channels(info: &str) -> Vec<String> {
    let info: Value = serde_json::from_str(info).unwrap_or_default();
    let urls = info["channels"].as_array().into_iter().flatten();
    let bases = urls.filter_map(|url| url.as_str()?.strip_suffix("/noarch"));
    bases
        .filter_map(|url| public_url(&without_token(url)))
        .map(String::from)
        .collect()
}

/// A private channel's URL holds `/t/TOKEN`.
fn without_token(url: &str) -> String {
    match url.split_once("/t/") {
        Some((host, rest)) => format!("{host}/{}", rest.split_once('/').unwrap_or_default().1),
        None => url.to_owned(),
    }
}
