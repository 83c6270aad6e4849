//! What a run's attempts do: its chain of steps, and their options.

use std::collections::BTreeMap;
use std::time::Duration;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{ApiError, Code, Result};
use super::input::Object;
use crate::types::title::Title;

pub const MAX_STEPS: usize = 64;
/// These three are also in the API's description.
pub const TITLE: &str = r"^[^\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000][^\x00-\x1f\x7f-\x9f]{0,199}$";
pub const TIMEOUT: &str = r"^([1-9][0-9]{0,4}(ms|s|m|h|d) ?){1,4}$";
pub const VARIABLE: &str = r"^[A-Za-z_][A-Za-z0-9_]*$";

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    /// A program and its arguments. No shell reads them, and other tenants can see them.
    #[schemars(length(min = 1), inner(pattern(r"^[^\x00]*$")))]
    pub command: Vec<String>,
    /// Its input, which no other tenant can see. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Plan {
    pub title: Option<String>,
    pub env: BTreeMap<String, String>,
    pub timeout: Option<String>,
    #[schemars(with = "Vec<Step>")]
    pub chain: Vec<Object<Step>>,
}

fn invalid(problem: impl std::fmt::Display) -> ApiError {
    Code::InvalidRequest.because(problem)
}

impl Plan {
    /// Without options it is the bare chain, which servers of the first release read too.
    pub fn stored(&self) -> Value {
        match self.title.is_none() && self.env.is_empty() && self.timeout.is_none() {
            true => json!(self.chain),
            false => json!(self),
        }
    }

    pub fn from_stored(stored: Option<Value>) -> Result<Self> {
        let stored = stored.map(|value| {
            if value.is_array() {
                json!({"chain": value, "env": {}})
            } else {
                value
            }
        });
        Self::deserialize(stored.unwrap_or_default())
            .map_err(|error| Code::Internal.logged("the chain cannot be read", error))
    }

    pub fn check(&self) -> Result<()> {
        let form = Regex::new(VARIABLE);
        let is_name = |name: &str| form.as_ref().is_ok_and(|form| form.is_match(name));
        check_chain(&self.chain)?;
        self.parsed_title()?;
        self.parsed_timeout()?;
        match self
            .env
            .iter()
            .find(|(name, value)| !is_name(name) || value.contains('\0'))
        {
            Some((name, _)) => Err(invalid(format_args!(
                "env has {name:?}: a name is letters, digits and _, and a value has no NUL"
            ))),
            None => Ok(()),
        }
    }

    pub fn parsed_title(&self) -> Result<Option<Title>> {
        self.title
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(invalid)
    }

    pub fn parsed_timeout(&self) -> Result<Option<Duration>> {
        let parse = |text: &String| {
            let time = humantime::parse_duration(text)
                .ok()
                .filter(|_| Regex::new(TIMEOUT).is_ok_and(|form| form.is_match(text)));
            time.ok_or_else(|| invalid("`timeout` is a time such as \"90s\", \"10m\" or \"1h30m\""))
        };
        self.timeout.as_ref().map(parse).transpose()
    }
}

pub fn check_chain(chain: &[Object<Step>]) -> Result<()> {
    if !(1..=MAX_STEPS).contains(&chain.len()) {
        let problem = format!("a chain has 1 to {MAX_STEPS} steps");
        return Err(Code::InvalidRequest.because(problem));
    }
    let unfit = |Object(step): &Object<Step>| {
        step.command.is_empty() || step.command.iter().any(|word| word.contains('\0'))
    };
    match chain.iter().position(unfit) {
        None => Ok(()),
        Some(at) => Err(Code::InvalidRequest.because(format_args!(
            "chain[{at}].command must be a program and its arguments, without NUL"
        ))),
    }
}
