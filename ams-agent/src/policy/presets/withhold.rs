//! Takes the credentials out of an agent's settings: its hooks, MCP servers and permissions.

use serde_json::Value;

use crate::profiles::Table;
use crate::util::credentials::{is_credential, looks_random};
use crate::util::literals::{WITHHELD, without_literals};

/// Under these keys anything may be a credential, whatever it is called.
const FREE_FORM: [&str; 5] = ["env", "environment", "headers", "http_headers", "args"];
const URLS: [&str; 3] = ["url", "httpUrl", "baseURL"];

/// Adds to `withheld` where each one stood.
pub fn from_table(table: &mut Table, way: &[&str], withheld: &mut Vec<String>) {
    table.retain(|key, value| {
        let way = [way, &[key.as_str()]].concat();
        // A server is of no use without its address.
        let urls = URLS.iter().filter_map(|key| value.get(key)?.as_str());
        let is_secret = match &*value {
            Value::String(text) => {
                is_free_form(&way) && looks_random(text)
                    || is_credential(key, text) && names_value(&way)
            }
            Value::Number(number) => is_free_form(&way) && is_credential(key, &number.to_string()),
            _ => urls.into_iter().any(|url| is_credential("", url)),
        };
        match is_secret {
            true => withheld.push(way.join("/")),
            false => from_value(value, &way, withheld),
        }
        !is_secret
    });
}

fn is_free_form(way: &[&str]) -> bool {
    way.iter().any(|key| FREE_FORM.contains(key))
}

/// A command or a prompt loses only the credential in it.
fn names_value(way: &[&str]) -> bool {
    // codex names variables under `env_key` and its like, and a bare `key` is one on the keyboard.
    let is_named = way
        .last()
        .is_some_and(|key| *key != "key" && is_credential(key, "some value"));
    is_free_form(way) || is_named && !way.iter().any(|key| key.starts_with("env_"))
}

fn from_value(value: &mut Value, way: &[&str], withheld: &mut Vec<String>) {
    match value {
        Value::Object(table) => from_table(table, way, withheld),
        Value::Array(items) => {
            let (mut option, is_command) = (
                String::new(),
                is_free_form(way) || way.last() == Some(&"command"),
            );
            for item in items {
                if let Some(word) = item.as_str().filter(|_| is_command) {
                    let (name, text) = word
                        .split_once(['=', ':'])
                        .filter(|(_, rest)| !rest.starts_with("//"))
                        .unwrap_or((&option, word));
                    let is_secret = !text.starts_with('-')
                        && (is_credential(name, text.trim()) || looks_random(text));
                    let clean = is_secret.then(|| word.replace(text, WITHHELD));
                    option = if word.starts_with('-') && !word.contains('=') {
                        word.to_owned()
                    } else {
                        String::new()
                    };
                    if let Some(clean) = clean {
                        *item = clean.into();
                        withheld.push(way.join("/"));
                    }
                }
                from_value(item, way, withheld);
            }
        }
        Value::String(text) => {
            if let Some(clean) = without_literals(text) {
                *text = clean;
                withheld.push(way.join("/"));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_go_wherever_they_stand_and_references_stay() {
        let harmless = json!({
            "command": "npx",
            "args": ["-y", "server", "--port", "80", "--no-auth", "--verbose", "--sort-key", "name", "https://a.test/mcp"],
            "env": {"LEVEL": "debug", "USE_AUTH": "true", "PROJECT_KEY": "ABC", "TOKEN": "${TOKEN}", "MAX_TOKENS": "4096"},
            "headers": {"Authorization": "Bearer ${TOKEN}", "X-Team": "web"},
            "bearer_token_env_var": "TOKEN",
            "apiKey": "{env:KEY}",
        });
        let mut table = Table::from_iter([("a".to_owned(), harmless.clone())]);
        from_table(&mut table, &[], &mut Vec::new());
        assert_eq!(table["a"], harmless);
        for server in [
            json!({"env": {"KEY": "hunter2"}}),
            json!({"env": {"DB": "postgres://me:hunter2@db.test/a"}}),
            json!({"env": {"X": "hunter2Aa0123456789Bb0123456789"}}),
            json!({"args": ["--api-key", "hunter2"]}),
            json!({"args": ["--token=hunter2"]}),
            json!({"args": ["-e", "GITHUB_PAT=hunter2"]}),
            json!({"args": ["--header", "Authorization: Bearer hunter2"]}),
            json!({"command": ["server", "postgres://me:hunter2@db.test/a"]}),
            json!({"headers": {"Authorization": "Bearer hunter2"}}),
            json!({"url": "https://a.test/mcp?apiKey=hunter2"}),
            json!({"url": "https://a.test/s/hunter2Aa0123456789/mcp"}),
            json!({"url": "https://a.test/mcp?api_key=hunter2&p=${P}"}),
            json!({"env": {"PGPASSWORD": 123456}}),
            json!({"oauth": {"clientSecret": "hunter2"}}),
            json!({"hooks": [{"command": "curl -H 'Authorization: Bearer hunter2' a.test"}]}),
        ] {
            let (mut table, mut withheld) =
                (Table::from_iter([("a".to_owned(), server)]), Vec::new());
            from_table(&mut table, &[], &mut withheld);
            let text = Value::from(table).to_string();
            assert!(
                !text.contains("hunter2") && withheld[0].starts_with('a'),
                "{text}"
            );
        }
    }
}
