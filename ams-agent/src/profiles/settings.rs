//! A tool's settings file, with only the keys that its profile lists.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::formats::{Format, Table, merge};
use super::pattern::matches;
use super::xml;
use crate::util::credentials::{cleaned, without_logins};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub path: String,
    /// Another place where the caller may keep it.
    pub also: Option<String>,
    /// Default: the path's extension.
    format: Option<String>,
    keep: Vec<String>,
    /// Not for a tenant.
    keep_for_caller: Vec<String>,
    pub set: BTreeMap<String, String>,
    /// Without the caller's file, not even `set` is written.
    if_present: bool,
}

pub struct Rendered {
    /// `None` if nothing is left of it.
    pub text: Option<String>,
    /// The listed keys whose values seem to be credentials.
    pub withheld: Vec<String>,
}

impl Settings {
    /// The attempt's file: the caller's, under a preset's, under the profile's own values, whose
    /// placeholders `fill` fills in.
    pub fn render(
        &self,
        callers: Option<&str>,
        presets: Option<&str>,
        is_for_caller: bool,
        fill: impl Fn(&str) -> String,
    ) -> Result<Rendered> {
        let mut filter = Filter {
            keep: self
                .keep
                .iter()
                .chain(self.keep_for_caller.iter().filter(|_| is_for_caller))
                .collect(),
            withheld: Vec::new(),
        };
        let text = match self.format.as_deref().or(self.path.rsplit('.').next()) {
            Some("xml") => {
                let mut keep = |way: &[&str], text: &str| filter.text(way, text);
                callers
                    .map(|text| xml::filter(text, &mut keep))
                    .transpose()?
            }
            name => {
                let format: Format = serde_json::from_value(name.into())?;
                let read =
                    |text: Option<&str>| text.map_or(Ok(Table::new()), |text| format.read(text));
                let mut table = filter.table(&read(callers)?, &[]);
                merge(&mut table, read(presets)?);
                if callers.is_some() || !self.if_present {
                    table.extend(
                        self.set
                            .iter()
                            .map(|(key, value)| (key.clone(), fill(value).into())),
                    );
                }
                (!table.is_empty())
                    .then(|| format.write(&table))
                    .transpose()?
            }
        };
        Ok(Rendered {
            text,
            withheld: filter.withheld,
        })
    }
}

struct Filter<'a> {
    keep: Vec<&'a String>,
    withheld: Vec<String>,
}

impl Filter<'_> {
    fn keeps(&self, way: &[&str]) -> bool {
        self.keep.iter().any(|pattern| leads_into(pattern, way))
            && !way.iter().any(|key| names_credential(key))
    }

    fn text(&mut self, way: &[&str], text: &str) -> Option<String> {
        let key = way.last().filter(|_| self.keeps(way))?;
        let clean = cleaned(key, text);
        self.withheld
            .extend(clean.is_none().then(|| without_logins(key).into_owned()));
        clean
    }

    fn table(&mut self, table: &Table, way: &[&str]) -> Table {
        let entry = |(key, value): (&String, &Value)| {
            let value = self.value(value, &[way, &[key]].concat())?;
            Some((cleaned("", key)?, value))
        };
        table.iter().filter_map(entry).collect()
    }

    fn value(&mut self, value: &Value, way: &[&str]) -> Option<Value> {
        match value {
            Value::Object(table) => Some(self.table(table, way))
                .filter(|table| !table.is_empty())
                .map(Value::Object),
            Value::String(text) => self.text(way, text).map(Value::String),
            _ if !self.keeps(way) || value.is_null() => None,
            Value::Array(items) => Some(
                items
                    .iter()
                    .filter_map(|item| self.value(item, way))
                    .collect(),
            ),
            plain => Some(plain.clone()),
        }
    }
}

/// Whether `way` is the key that `pattern` names, or lies beneath it.
fn leads_into(pattern: &str, way: &[&str]) -> bool {
    let mut keys = way.iter();
    let mut wanted = pattern.split(" > ");
    wanted.all(|wanted| keys.next().is_some_and(|key| matches(wanted, key)))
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

#[cfg(test)]
mod tests {
    fn render(profile: &str, callers: &str, presets: Option<&str>) -> String {
        let settings = &super::super::named()[profile].settings[0];
        settings
            .render(Some(callers), presets, true, str::to_owned)
            .unwrap()
            .text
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
        let indented = "[global]\r  timeout=60\r\n  Index_URL: https://a.test/\n";
        assert_eq!(
            render("pip", indented, None),
            "[global]\nindex-url=https://a.test/\ntimeout=60\n"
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
