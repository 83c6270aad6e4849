//! The two ways to name a secret's place.

use super::values::{BaseDir, PathText, VariableName};
use crate::policy::error::Fault;
use crate::policy::layers::Located;
use crate::types::secret::SecretSource;

/// A `*_env` key and the `*_file` key that can stand in its place.
#[derive(Clone, Copy)]
pub struct SecretRef<'a> {
    stem: &'static str,
    pub env: Option<&'a Located<VariableName>>,
    pub file: Option<&'a Located<PathText>>,
}

impl<'a> SecretRef<'a> {
    pub fn new(
        stem: &'static str,
        env: &'a Option<Located<VariableName>>,
        file: &'a Option<Located<PathText>>,
    ) -> Self {
        Self {
            stem,
            env: env.as_ref(),
            file: file.as_ref(),
        }
    }

    pub fn layer(self) -> Option<usize> {
        let env = self.env.map(|env| env.layer);
        env.max(self.file.map(|file| file.layer))
    }

    /// The key of a later layer replaces the other.
    pub fn source(self, base: &BaseDir) -> Result<Option<SecretSource>, Fault> {
        let stem = self.stem;
        let env = self.env.filter(|env| Some(env.layer) == self.layer());
        let file = self.file.filter(|file| Some(file.layer) == self.layer());
        match (env, file) {
            (Some(_), Some(file)) => Err(file.fault(format!(
                "{stem}_env and {stem}_file are both given: keep one"
            ))),
            (Some(env), None) => Ok(Some(SecretSource::Env(env.0.clone()))),
            (None, file) => Ok(file.map(|file| SecretSource::File(base.join(&file.0)))),
        }
    }

    /// `line` is where the key is missing.
    pub fn required(self, base: &BaseDir, line: usize) -> Result<SecretSource, Fault> {
        let stem = self.stem;
        let problem = format!("{stem}_env or {stem}_file is missing here: add one");
        self.source(base)?.ok_or(Fault::at(line, problem))
    }
}
