//! The registries of npm, pnpm, yarn and bun.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::search::{Search, public_url};
use crate::policy::caller::{absolute_path_in, config_home, in_home, variable};
use crate::policy::schema::VariableName;
use crate::profiles::read_lines;
use crate::util::credentials::has_token_in_path;

pub const FIX: &str = "install npm, or set `registry` in ~/.npmrc";

pub fn follow(search: &mut Search) {
    // `npm run` exports the repository's settings, in lower case where nothing was set before.
    let callers_own =
        variable("npm_lifecycle_event").is_none() && variable("npm_command").is_none();
    let npmrc = absolute_path_in("NPM_CONFIG_USERCONFIG")
        .filter(|_| callers_own)
        .or_else(|| in_home(".npmrc"));
    let pnpms = |name| config_home().map(|home| home.join("pnpm").join(name));
    let mut settings = read_npmrc(search, pnpms("rc"));
    settings.extend(read_npmrc(search, npmrc));
    let exported = variable("NPM_CONFIG_REGISTRY").filter(|_| callers_own);
    settings.extend(exported.map(|url| ("registry".to_owned(), url)));
    let mut ask = |client| {
        search
            .ask(&[client, "config", "get", "registry"], "", urls)?
            .pop()
    };
    if !settings.contains_key("registry") {
        let default = ask("npm").or_else(|| ask("pnpm"));
        settings.extend(default.map(|url| ("registry".to_owned(), url)));
    }
    // Yarn has a default of its own, which its lock files name whatever an npmrc says.
    ask("yarn").map(|url| search.index(&url));

    let mut npmrc = String::new();
    for (key, value) in &settings {
        let kept = match key.as_str() {
            _ if key == "registry" || key.ends_with(":registry") => registry(search, value),
            "cafile" => search.certificate(value).map(str::to_owned),
            _ if is_token_reference(search, key, value) => Some(value.clone()),
            _ => None,
        };
        npmrc.extend(kept.map(|value| format!("{key}={value}\n")));
    }
    search.home_file(".npmrc", npmrc);
    follow_pnpm(search, pnpms("config.yaml"), pnpms("auth.ini"));
    follow_yarn(search);
    follow_bun(search);
}

/// Allows a registry, and returns its text for the attempt. A variable in the path may hold a
/// token, so its value goes neither there nor into a rule.
fn registry(search: &mut Search, value: &str) -> Option<String> {
    let url = public_url(&expand(value))?;
    let origin = url.origin().ascii_serialization();
    let written = value.split(['?', '#']).next()?;
    let (copy, path) = match written.split_once("://") {
        Some((_, rest)) => match rest.find('/').map(|slash| rest.split_at(slash)) {
            Some((_, path)) if path.contains("${") => (format!("{origin}{path}"), path),
            // Only a variable before the path can have made it differ.
            Some((_, path)) if !rest.contains("${") || path == url.path() => {
                return search.index(url.as_str());
            }
            _ => (
                format!("{}://{}", url.scheme(), rest.rsplit('@').next()?),
                "",
            ),
        },
        None => (written.to_owned(), ""),
    };
    if url.path() == "/" {
        return search.index(url.as_str());
    }
    let fixed = path.split("${").next()?.rsplit_once('/');
    let fixed = fixed.map_or("", |(directory, _)| directory);
    search.index(&format!("{origin}{fixed}/**/"))?;
    let (_, written) = copy
        .rsplit("://")
        .next()?
        .split_once('/')
        .unwrap_or_default();
    search.may_copy_path(&url, written).then_some(copy)
}

/// The values come without their quotes and comments.
fn read_npmrc(search: &mut Search, path: Option<PathBuf>) -> BTreeMap<String, String> {
    let plain = |(key, value): (String, Value)| {
        let value = value.as_str()?.split(" ;").next()?.split(" #").next()?;
        Some((key, value.trim().trim_matches(['"', '\'']).to_owned()))
    };
    let written = read_lines(&search.read(path), '=');
    written.into_iter().filter_map(plain).collect()
}

fn urls(output: &str) -> Vec<String> {
    let urls = output.split_whitespace().filter_map(public_url);
    urls.map(String::from).collect()
}

/// A token that is only named can be one of the policy's secrets. pnpm's `${NAME:-TOKEN}` holds one.
fn is_token_reference(search: &Search, key: &str, value: &str) -> bool {
    let name = value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    let (Some(registry), Some(name)) = (key.strip_suffix(":_authToken"), name) else {
        return false;
    };
    let name = name.trim_end_matches(['?', ':', '-']);
    // The key repeats the registry's path.
    let is_withheld = search.is_for_tenant && has_token_in_path(&format!("https:{registry}"));
    name.parse::<VariableName>().is_ok() && !is_withheld
}

/// Puts the caller's variables in place of `${NAME}`.
fn expand(value: &str) -> String {
    let mut pieces = value.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (name, rest) = piece.split_once('}').unwrap_or(("", piece));
        text + &variable(name).unwrap_or_default() + rest
    })
}

/// From version 11 on. Its profile gives the attempt these files.
fn follow_pnpm(search: &mut Search, config: Option<PathBuf>, auth: Option<PathBuf>) {
    let config: Value = serde_saphyr::from_str(&search.read(config)).unwrap_or_default();
    // A registry's URL is the value of its scope, or the key of its scopes.
    let registries = config["registries"].as_object().into_iter().flatten();
    let registries = registries.map(|(key, value)| value.as_str().unwrap_or(key));
    let mut urls = Vec::from_iter(
        registries
            .chain(config["registry"].as_str())
            .map(str::to_owned),
    );
    let mut listed = read_npmrc(search, auth);
    listed.retain(|key, _| key.ends_with("registry"));
    urls.extend(listed.into_values().chain(variable("PNPM_CONFIG_REGISTRY")));
    urls.iter().for_each(|url| drop(registry(search, url)));
}

fn follow_yarn(search: &mut Search) {
    let classic = read_lines(&search.read(in_home(".yarnrc")), ' ');
    let registry = classic.get("registry").and_then(Value::as_str);
    if let Some(url) = registry.and_then(|url| search.index(url.trim_matches('"'))) {
        search.home_file(".yarnrc", format!("registry \"{url}\"\n"));
    }
    let Ok(own @ Value::Object(_)) = serde_saphyr::from_str(&search.read(in_home(".yarnrc.yml")))
    else {
        return;
    };
    let mut server = |holder: &Value| {
        const KEY: &str = "npmRegistryServer";
        let url = holder[KEY].as_str().and_then(|url| search.index(url));
        Value::from_iter(url.map(|url| (KEY, url)))
    };
    let mut copy = server(&own);
    let scopes = own["npmScopes"].as_object().into_iter().flatten();
    copy["npmScopes"] = scopes.map(|(name, scope)| (name, server(scope))).collect();
    search.home_file(".yarnrc.yml", copy.to_string());
}

fn follow_bun(search: &mut Search) {
    let own: Value = toml::from_str(&search.read(in_home(".bunfig.toml"))).unwrap_or_default();
    let mut url = |registry: &Value| search.index(registry.as_str().or(registry["url"].as_str())?);
    let scopes = own["install"]["scopes"].as_object().into_iter().flatten();
    let mut install = json!({"scopes": Value::from_iter(scopes.filter_map(|(name, scope)| Some((name, url(scope)?))))});
    if let Some(url) = url(&own["install"]["registry"]) {
        install["registry"] = url.into();
    }
    if !own["install"].is_null() {
        search.toml_home_file(".bunfig.toml", &json!({"install": install}));
    }
}
