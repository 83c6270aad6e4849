//! The text of the functions that an attempt wrote. One that it only altered may hold the parent's keys.

use tokio_postgres::Client;

use super::object::{Kind, Object};
use crate::database::{Error, sql};
use crate::types::review::SchemaChange;
use crate::util::credentials::{is_credential, looks_random};
use crate::util::literals::{WITHHELD, without_literals};
use crate::util::text::shortened;

/// So many functions have their text in a record, each up to so many characters.
const MAX_TEXTS: usize = 50;
const MAX_TEXT: usize = 4000;
/// How many words before a string can be its name, as in `api_key constant text := `.
const NAME_WITHIN: usize = 3;

pub async fn add_texts(
    changes: &mut [SchemaChange],
    objects: &[Object],
    client: &Client,
) -> Result<(), Error> {
    let query =
        "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid = $1::oid AND prokind <> 'a'";
    let written = changes.iter_mut().filter_map(|change| {
        let name = change.object.strip_prefix("function ")?;
        let is_written = ["created", "altered"]
            .iter()
            .any(|verb| change.change.starts_with(verb));
        let function = objects
            .iter()
            .find(|object| is_written && object.kind == Kind::Function && object.name == name)?;
        Some((change, function))
    });
    for (change, function) in written.take(MAX_TEXTS) {
        change.text = sql::texts(client, query, &[&function.id])
            .await?
            .pop()
            .map(|text| {
                let text = without_secrets(&text);
                shortened(&text, MAX_TEXT).unwrap_or_else(|| text.trim_end().to_owned())
            });
    }
    Ok(())
}

/// A comment may hold a lone quote, so every stretch between two is judged.
fn without_secrets(text: &str) -> String {
    let (mut parts, mut words) = (Vec::new(), Vec::new());
    for part in text.split('\'') {
        let is_word = part.len() >= 6
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-+=/.!@#".contains(&byte));
        let is_named = || {
            words
                .iter()
                .rev()
                .take(NAME_WITHIN)
                .any(|name: &&str| is_credential(name, part))
        };
        let is_plain = part
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        parts.push(
            if looks_random(part) || is_word && !is_plain && is_named() {
                WITHHELD
            } else {
                part
            },
        );
        words.extend(
            part.split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|word| !word.is_empty()),
        );
    }
    let text = parts.join("'");
    without_literals(&text).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_are_named_as_credentials_are_withheld() {
        for text in [
            "-- it's ours\napi_key constant text := 'hunter2';",
            "jsonb_build_object('apikey', 'sb_secret_hunter2')",
            "ALTER ROLE a PASSWORD 'hunter2'",
            "f('hunter2Aa0123456789Bb0123456789')",
        ] {
            assert!(!without_secrets(text).contains("hunter2"), "{text}");
        }
        let harmless = "SELECT claims ->> 'token', 'user_role' FROM t WHERE day > '2020-01-01'";
        assert_eq!(without_secrets(harmless), harmless);
    }
}
