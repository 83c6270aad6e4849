//! A tool's settings file, with only the keys that its profile lists.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{matches, xml};
use crate::util::credentials::cleaned;

type Table = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub path: String,
    /// Another place where the caller may keep it.
    pub also: Option<String>,
    /// Default: the path's extension.
    format: Option<String>,
    keep: Vec<String>,
    pub set: BTreeMap<String, String>,
    /// Without the caller's file, not even `set` is written.
    if_present: bool,
}

impl Settings {
    /// The attempt's file, if it has any: the caller's, under a preset's, under the profile's own
    /// values, whose placeholders `fill` fills in.
    pub fn render(
        &self,
        callers: Option<&str>,
        presets: Option<&str>,
        fill: impl Fn(&str) -> String,
    ) -> Result<Option<String>> {
        let format = self.format.as_deref().or(self.path.rsplit('.').next());
        let kept = |way: &[&str]| self.keep.iter().any(|pattern| leads_into(pattern, way));
        if format == Some("xml") {
            return Ok(callers.map(|text| xml::filter(text, &kept)).transpose()?);
        }
        let (parse, write): (fn(&str) -> Result<Table>, fn(&Table) -> Result<String>) = match format
        {
            Some("toml") => (
                |text| Ok(toml::from_str(text)?),
                |table| Ok(toml::to_string(table)?),
            ),
            Some("yaml" | "yml") => (
                |text| Ok(serde_saphyr::from_str::<Option<_>>(text)?.unwrap_or_default()),
                |table| Ok(serde_saphyr::to_string(table)?),
            ),
            Some("ini") => (
                |text| Ok(read_lines(text, '=')),
                |table| Ok(write_ini(table)),
            ),
            Some("yarnrc") => (
                |text| Ok(read_lines(text, ' ')),
                |table| Ok(write_yarnrc(table)),
            ),
            _ => bail!("its format is not known"),
        };
        let mut table = filter_table(
            &callers.map(parse).transpose()?.unwrap_or_default(),
            &[],
            &kept,
        );
        merge(
            &mut table,
            presets.map(parse).transpose()?.unwrap_or_default(),
        );
        if callers.is_some() || !self.if_present {
            table.extend(
                self.set
                    .iter()
                    .map(|(key, value)| (key.clone(), fill(value).into())),
            );
        }
        (!table.is_empty()).then(|| write(&table)).transpose()
    }
}

/// Whether `way` is the key that `pattern` names, or lies beneath it.
fn leads_into(pattern: &str, way: &[&str]) -> bool {
    let mut keys = way.iter();
    let mut wanted = pattern.split(" > ");
    wanted.all(|wanted| keys.next().is_some_and(|key| matches(wanted, key)))
}

fn filter_table(table: &Table, way: &[&str], kept: &dyn Fn(&[&str]) -> bool) -> Table {
    let entry = |(key, value): (&String, &Value)| {
        let value = filter(value, &[way, &[key]].concat(), kept)?;
        Some((cleaned("", key)?, value))
    };
    table.iter().filter_map(entry).collect()
}

fn filter(value: &Value, way: &[&str], kept: &dyn Fn(&[&str]) -> bool) -> Option<Value> {
    let key = way.last()?;
    match value {
        Value::Object(table) => Some(filter_table(table, way, kept))
            .filter(|table| !table.is_empty())
            .map(Value::Object),
        _ if !kept(way) || way.iter().any(|key| names_credential(key)) => None,
        Value::Array(items) => Some(
            items
                .iter()
                .filter_map(|item| filter(item, way, kept))
                .collect(),
        ),
        Value::String(text) => cleaned(key, text).map(Value::String),
        Value::Null => None,
        plain => Some(plain.clone()),
    }
}

/// For one beneath a table that is kept whole, whatever its value looks like.
fn names_credential(key: &str) -> bool {
    let key = key.to_lowercase();
    [
        "token",
        "password",
        "passphrase",
        "secret",
        "_auth",
        "apikey",
        "api_key",
        "install_env",
    ]
    .iter()
    .any(|ending| key.ends_with(ending))
}

fn merge(table: &mut Table, over: Table) {
    for (key, value) in over {
        match (table.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge(inner, over),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}

/// The common ground of npm's, pip's, Go's and Java's files, which no one parser covers. Values stay
/// as they are written. In a section, an indented line continues the one above.
fn read_lines(text: &str, separator: char) -> Table {
    let (mut table, mut section, mut last) = (Table::new(), None, String::new());
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some(name) = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            section = Some(name);
            continue;
        }
        let inner = section.map(|name| table.entry(name).or_insert(Table::new().into()));
        let keys = match inner {
            Some(Value::Object(keys)) => keys,
            Some(_) => continue,
            None => &mut table,
        };
        let continues = section.is_some() && line.starts_with([' ', '\t']) && !line.contains(" = ");
        match (keys.get_mut(&last), line.trim().split_once(separator)) {
            (Some(Value::String(value)), _) if continues => {
                *value = format!("{value} {}", line.trim())
            }
            (_, Some((key, value))) => {
                last = key.trim().trim_matches('"').to_owned();
                let value = Value::from(value.trim());
                match keys.get_mut(&last) {
                    Some(Value::Array(values)) => values.push(value),
                    _ if last.ends_with("[]") => drop(keys.insert(last.clone(), [value].into())),
                    _ => drop(keys.insert(last.clone(), value)),
                }
            }
            _ => {}
        }
    }
    table
}

fn write_ini(table: &Table) -> String {
    let (mut keys, mut sections) = (String::new(), String::new());
    for (key, value) in table {
        let values = match value {
            Value::Object(inner) => {
                sections += &format!("[{key}]\n{}", write_ini(inner));
                continue;
            }
            Value::Array(values) => &values[..],
            value => std::slice::from_ref(value),
        };
        keys.extend(
            values
                .iter()
                .filter_map(Value::as_str)
                .map(|value| format!("{key}={value}\n")),
        );
    }
    keys + &sections
}

fn write_yarnrc(table: &Table) -> String {
    let line = |(key, value): (&String, &Value)| Some(format!("\"{key}\" {}\n", value.as_str()?));
    table.iter().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    fn render(profile: &str, callers: &str, presets: Option<&str>) -> String {
        let settings = &super::super::named()[profile].settings[0];
        settings
            .render(Some(callers), presets, str::to_owned)
            .unwrap()
            .unwrap()
    }

    #[test]
    fn listed_keys_stay_without_their_logins_and_a_presets_win() {
        let npmrc = "registry=https://a.test/\n@x:registry = https://u:p@b.test/\n//b.test/:_authToken=t\nomit[]=dev\nomit[]=peer\nemail=me\n";
        assert_eq!(
            render("npm", npmrc, Some("registry=https://c.test/\n")),
            "@x:registry=https://b.test/\nomit[]=dev\nomit[]=peer\nregistry=https://c.test/\n"
        );
        let pip = "[global]\nextra-index-url =\n  https://u:p@a.test/\n  https://b.test/\nproxy = http://p.test\n";
        assert_eq!(
            render("pip", pip, Some("[global]\nindex-url = https://c.test/\n")),
            "[global]\nextra-index-url= https://a.test/ https://b.test/\nindex-url=https://c.test/\n"
        );
        let cargo = "[registries.a]\nindex = 'https://a.test'\ntoken = 't'\n[env]\nA = 'b'\n";
        assert_eq!(
            render("cargo", cargo, None),
            "[registries.a]\nindex = \"https://a.test\"\n"
        );
        let maven = "<settings><servers><server><id>a</id></server></servers><mirrors><mirror><url>https://u:p@a.test/?a&amp;b</url></mirror></mirrors></settings>";
        assert_eq!(
            render("maven", maven, None),
            "<settings><mirrors><mirror><url>https://a.test/?a&amp;b</url></mirror></mirrors></settings>\n"
        );
    }
}
