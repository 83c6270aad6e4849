//! Settings files as tables.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

pub type Table = Map<String, Value>;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Toml,
    #[serde(alias = "yml")]
    Yaml,
    Ini,
    Yarnrc,
}

impl Format {
    pub fn read(self, text: &str) -> Result<Table> {
        Ok(match self {
            Self::Json => serde_json::from_str(text)?,
            Self::Toml => toml::from_str(text)?,
            Self::Yaml => serde_saphyr::from_str::<Option<_>>(text)?.unwrap_or_default(),
            Self::Ini => read_lines(text, '='),
            Self::Yarnrc => read_lines(text, ' '),
        })
    }

    pub fn write(self, table: &Table) -> Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string(table)?,
            Self::Toml => toml::to_string(table)?,
            Self::Yaml => serde_saphyr::to_string(table)?,
            Self::Ini => write_ini(table),
            Self::Yarnrc => write_yarnrc(table),
        })
    }
}

/// The values of `over` win, at any depth.
pub fn merge(table: &mut Table, over: Table) {
    for (key, value) in over {
        match (table.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge(inner, over),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}

/// The common ground of npm's, pip's, Go's and Java's files, which no one parser covers. Values stay
/// as they are written. In a section, a line that is indented further continues the one above.
pub fn read_lines(text: &str, separator: char) -> Table {
    let (mut table, mut section, mut last) = (Table::new(), None, String::new());
    let mut last_depth = 0;
    for line in text
        .split(['\r', '\n'])
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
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
        let depth = line.len() - line.trim_start().len();
        let continues = section.is_some() && depth > last_depth;
        let separates = |letter| letter == separator || section.is_some() && letter == ':';
        match (keys.get_mut(&last), line.trim().split_once(separates)) {
            (Some(Value::String(value)), _) if continues => {
                *value = format!("{value} {}", line.trim())
            }
            (_, Some((key, value))) => {
                (last, last_depth) = (key.trim().trim_matches('"').to_owned(), depth);
                if section.is_some() {
                    // As pip reads them.
                    last = last.to_lowercase().replace('_', "-");
                }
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
