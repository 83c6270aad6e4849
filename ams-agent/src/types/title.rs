//! What an attempt is for, in its caller's words.

use std::str::FromStr;

use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};

const MAX_CHARACTERS: usize = 200;

/// One line.
#[derive(Clone, Debug, DeserializeFromStr, Display, Eq, PartialEq, SerializeDisplay)]
pub struct Title(String);

impl FromStr for Title {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let fits = (1..=MAX_CHARACTERS).contains(&text.chars().count());
        match fits && !text.contains(char::is_control) {
            true => Ok(Self(text.to_owned())),
            false => Err(format!(
                "a title is one line of 1 to {MAX_CHARACTERS} characters"
            )),
        }
    }
}
