//! An entry of `allow` or `deny`: text, or a map with methods and paths.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::policy::error::choices;
use crate::rules::{Requests, Rule, RuleError};

#[derive(JsonSchema)]
#[schemars(inline)]
pub struct Allowed(#[schemars(with = "Entry")] pub Rule);

#[derive(JsonSchema)]
#[schemars(inline)]
pub struct Denied(#[schemars(with = "Entry")] pub Rule);

#[derive(JsonSchema)]
#[schemars(untagged, rename = "Rule", deny_unknown_fields)]
enum Entry {
    /// HOST, *.DOMAIN, ADDRESS or RANGE, with an optional :PORT or :*, and udp:// before it for UDP.
    Text(String),
    /// Some requests to a host. Its TLS is opened to read them.
    Requests {
        host: String,
        /// Default: every method.
        methods: Option<Vec<String>>,
        /// `*` matches within a segment, `**` any number of segments. Default: every path.
        paths: Option<Vec<String>>,
    },
}

impl Entry {
    fn rule(self, parse: fn(&str) -> Result<Rule, RuleError>) -> Result<Rule, RuleError> {
        match self {
            Self::Text(text) => parse(&text),
            Self::Requests {
                host,
                methods,
                paths,
            } => {
                let requests =
                    Requests::new(methods.unwrap_or_default(), paths.unwrap_or_default());
                parse(&host)?.narrowed(requests?)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Allowed {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let rule = from.deserialize_any(EntryVisitor)?.rule(str::parse);
        rule.map(Self).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Denied {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let rule = from.deserialize_any(EntryVisitor)?.rule(Rule::denial);
        rule.map(Self).map_err(de::Error::custom)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a rule, such as api.example.com")
    }

    fn visit_str<E>(self, text: &str) -> Result<Entry, E> {
        Ok(Entry::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entry, A::Error> {
        let (mut host, mut methods, mut paths) = (None, None, None);
        while let Some(key) = map.next_key::<String>()? {
            let problem = match key.to_lowercase().as_str() {
                "host" if host.is_none() => {
                    host = Some(map.next_value()?);
                    continue;
                }
                name @ ("methods" | "paths") => {
                    let list: Vec<String> = map.next_value()?;
                    let slot = if name == "paths" {
                        &mut paths
                    } else {
                        &mut methods
                    };
                    // Read as "any", an empty list would open more than was meant.
                    if !list.is_empty() && slot.replace(list).is_none() {
                        continue;
                    }
                    format!(
                        "`{name}` is empty or repeated: give it once with an entry, or remove it"
                    )
                }
                _ if key.contains('.') || key == "localhost" => {
                    format!("YAML reads `{key}: ` as a key: write {key}:PORT without a space")
                }
                _ => format!(
                    "unknown key `{key}`: {}",
                    choices(&key, &["host", "methods", "paths"])
                ),
            };
            return Err(de::Error::custom(problem));
        }
        let host = host.ok_or_else(|| de::Error::missing_field("host"))?;
        Ok(Entry::Requests {
            host,
            methods,
            paths,
        })
    }
}
