//! The presets by name: those of `policies/presets`, built into the binary, and the operator's own.

use std::cmp::Ordering;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use super::preset::Preset;
use crate::policy::error::{Faults, PolicyError, choices};
use crate::policy::{Risk, layers, tree};
use crate::util::fs::entries;
use crate::util::small_files;
use crate::util::sync::lock;
use crate::util::text::{decode, some_of};

/// Beside a policy file.
pub const OWN_PRESETS: &str = "presets";

struct File {
    name: &'static str,
    text: &'static str,
    /// On first use, since most runs need few of them.
    parsed: OnceLock<Preset>,
}

macro_rules! presets {
    ($($name:literal)*) => {
        [$(File {
            name: $name,
            text: include_str!(concat!("../../../../policies/presets/", $name, ".yaml")),
            parsed: OnceLock::new(),
        }),*]
    };
}

static BUILT_IN: [File; 19] = presets!(
    "npm" "pypi" "crates" "conda" "go" "rubygems" "packagist" "maven" "gradle" "nuget" "rustup"
    "github" "gitlab" "bitbucket" "claude" "codex" "gemini" "opencode" "aider"
);

fn parse(text: &str, file: Option<&Path>) -> Result<Preset, PolicyError> {
    let mut faults = Faults::default();
    let root = tree::parse(text, &mut faults);
    let read = root.and_then(|root| layers::read(&[root]));
    match faults.keep(read) {
        Some(preset) if !faults.has_errors() => Ok(preset),
        _ => Err(faults.refusal(file)),
    }
}

/// Like a built-in preset, an operator's lasts as long as the process. A server reads its policy for
/// every attempt, so each text is kept only once.
fn intern(name: &str, text: &str, path: &Path) -> Result<&'static File, PolicyError> {
    static OWN: Mutex<Vec<&File>> = Mutex::new(Vec::new());
    let mut own = lock(&OWN);
    if let Some(file) = own
        .iter()
        .find(|file| file.name == name && file.text == text)
    {
        return Ok(file);
    }
    let file: &File = Box::leak(Box::new(File {
        parsed: parse(text, Some(path))?.into(),
        name: name.to_owned().leak(),
        text: text.to_owned().leak(),
    }));
    own.push(file);
    Ok(file)
}

/// Those that one policy can name. The default has only the built-in ones.
#[derive(Clone, Debug, Default)]
pub struct Presets {
    own: Vec<PresetName>,
    /// The operator's files that are no presets, by name, with the reason.
    pub unusable: Vec<(String, String)>,
    /// Whoever could change one could widen a later attempt.
    pub files: Vec<PathBuf>,
}

impl Presets {
    /// A file that cannot be used is an error only once it is named: it may never have been meant as one.
    pub fn beside(policy: &Path) -> Self {
        let (directory, mut presets) = (policy.with_file_name(OWN_PRESETS), Self::default());
        // One that cannot be listed has no preset to name, which is the error then.
        let mut paths = entries(&directory).unwrap_or_default();
        paths.retain(|path| {
            path.extension()
                .is_some_and(|end| end == "yaml" || end == "yml")
        });
        paths.sort();
        for path in &paths {
            let name = path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase();
            if let Err(why) = presets.add(&name, path) {
                presets.unusable.push((name, why));
            }
        }
        presets.files = paths;
        presets
    }

    fn add(&mut self, name: &str, path: &Path) -> Result<(), String> {
        let file = path.display();
        if self.find(name).is_some() {
            return Err(format!(
                "{file} is not used, since there is a preset {name} already: rename it"
            ));
        }
        if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(format!(
                "{file} is not used: name it with letters, digits, '-' and '_'"
            ));
        }
        let bytes = small_files::read(path).map_err(|error| format!("{file}: {error}"))?;
        let bytes = bytes.ok_or_else(|| format!("{file} is no file"))?;
        let file = intern(name, &decode(&bytes), path).map_err(|error| error.to_string())?;
        self.own.push(PresetName::of(file));
        Ok(())
    }

    pub fn all(&self) -> impl Iterator<Item = PresetName> {
        PresetName::built_in().chain(self.own.iter().copied())
    }

    fn find(&self, base: &str) -> Option<PresetName> {
        self.all().find(|name| name.base() == base)
    }

    /// The coding agent whose program has this name.
    pub fn agent(&self, program: &str) -> Option<PresetName> {
        self.find(program).filter(|name| name.preset().agent)
    }

    /// The first that has `host` among its own. One that serves several providers has none.
    pub fn with_host(&self, host: &str) -> Option<PresetName> {
        self.all()
            .find(|name| !name.preset().has_providers() && name.preset().has_host(host))
    }

    pub fn each_named(&self, names: &[String]) -> anyhow::Result<Vec<PresetName>> {
        names
            .iter()
            .map(|name| self.named(name).map_err(anyhow::Error::msg))
            .collect()
    }

    /// The error says what to write instead.
    pub fn named(&self, text: &str) -> Result<PresetName, String> {
        let text = text.trim().to_lowercase();
        let base = text.strip_suffix(":read").unwrap_or(&text);
        match self.find(base) {
            Some(name) if base == text => Ok(name),
            Some(name) => name.read_form().ok_or(format!(
                "an agent must send its prompts, so {base} has no :read form: use {base}"
            )),
            None => {
                if let Some((_, why)) = self.unusable.iter().find(|(name, _)| name == base) {
                    return Err(why.clone());
                }
                let fix = match PresetName::meant_by(&text) {
                    _ if text.contains([',', ' ']) => format!(
                        "write a list, as in [{}]",
                        some_of(text.split([',', ' ']).filter(|word| !word.is_empty()))
                    ),
                    meant if meant.is_empty() => {
                        choices(base, &Vec::from_iter(self.all().map(PresetName::base)))
                    }
                    meant => format!("write {}", some_of(meant)),
                };
                Err(format!("there is no preset {text:?}: {fix}"))
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct PresetName {
    file: &'static File,
    pub read_only: bool,
}

impl PresetName {
    fn of(file: &'static File) -> Self {
        Self {
            file,
            read_only: false,
        }
    }

    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.iter().map(Self::of)
    }

    pub fn spellings() -> Vec<String> {
        let forms = Self::built_in().flat_map(|name| [Some(name), name.read_form()]);
        forms.flatten().map(|name| name.to_string()).collect()
    }

    pub fn read_form(self) -> Option<Self> {
        (!self.preset().agent).then_some(Self {
            read_only: true,
            ..self
        })
    }

    /// The presets that a word in lower case stands for, here or in another tool.
    pub(in crate::policy) fn meant_by(word: &str) -> Vec<Self> {
        let base = word.strip_suffix(":read").unwrap_or(word);
        // Not `db:5432`, for which no preset need be parsed.
        let all = Self::built_in().filter(|_| !base.contains(':'));
        let is_meant =
            |name: &Self| name.base() == base || name.preset().aliases.iter().any(|a| a == base);
        let in_form = |name: Self| name.read_form().filter(|_| base != word).unwrap_or(name);
        all.filter(is_meant).map(in_form).collect()
    }

    /// The name without `:read`.
    pub fn base(self) -> &'static str {
        self.file.name
    }

    /// What is left, in this form, of a host's risk.
    pub fn risk_of(self, host: Risk) -> Risk {
        if self.read_only {
            host.min(Risk::Signal)
        } else {
            host
        }
    }

    pub fn preset(self) -> &'static Preset {
        let parse =
            || parse(self.file.text, None).expect("the unit tests read every built-in preset");
        self.file.parsed.get_or_init(parse)
    }

    /// The built-in ones come first, as they are listed.
    fn rank(self) -> (usize, &'static str, bool) {
        let place = BUILT_IN.iter().position(|file| file.name == self.base());
        (place.unwrap_or(BUILT_IN.len()), self.base(), self.read_only)
    }
}

impl Ord for PresetName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for PresetName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for PresetName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for PresetName {}

impl fmt::Display for PresetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[self.base(), if self.read_only { ":read" } else { "" }].concat())
    }
}

impl fmt::Debug for PresetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
