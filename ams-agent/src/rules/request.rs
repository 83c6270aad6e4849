//! The methods and paths that narrow a rule to some HTTP requests.

use std::collections::BTreeSet;

use super::error::{MAX_PATH, RuleError};

const METHODS: [&str; 18] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "TRACE",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "SEARCH",
];

/// An empty set stands for any method, or any path.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Requests {
    methods: BTreeSet<&'static str>,
    paths: BTreeSet<String>,
}

impl Requests {
    pub fn new<M: AsRef<str>, P: AsRef<str>>(
        methods: impl IntoIterator<Item = M>,
        paths: impl IntoIterator<Item = P>,
    ) -> Result<Self, RuleError> {
        let methods = methods.into_iter().map(|text| method(text.as_ref()));
        let paths = paths.into_iter().map(|text| path_pattern(text.as_ref()));
        Ok(Self {
            methods: methods.collect::<Result<_, _>>()?,
            paths: paths.collect::<Result<_, _>>()?,
        })
    }

    pub fn methods(&self) -> impl Iterator<Item = &'static str> {
        self.methods.iter().copied()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn is_everything(&self) -> bool {
        self.methods.is_empty() && self.paths.is_empty()
    }

    /// Whether only methods that carry no body are named.
    pub fn only_reads(&self) -> bool {
        let reads = |method| matches!(method, "GET" | "HEAD" | "OPTIONS");
        !self.methods.is_empty() && self.methods().all(reads)
    }

    /// `path` is normalised and has no query.
    pub fn matches(&self, method: &str, path: &str) -> bool {
        self.has_method(method)
            && (self.paths.is_empty() || self.paths().any(|pattern| path_matches(pattern, path)))
    }

    /// For a denial: most servers read `%40` as `@`, and some decode twice.
    pub(super) fn may_match(&self, method: &str, path: &str) -> bool {
        let once = decoded(path);
        let spellings = [decoded(&once), once];
        let fits = |pattern: String| spellings.iter().any(|path| path_matches(&pattern, path));
        self.matches(method, path) || self.has_method(method) && self.paths().map(decoded).any(fits)
    }

    /// Some servers take `delete` for `DELETE`.
    fn has_method(&self, method: &str) -> bool {
        self.methods.is_empty() || self.methods().any(|m| m.eq_ignore_ascii_case(method))
    }
}

fn decoded(text: &str) -> String {
    let bytes = percent_encoding::percent_decode_str(text);
    bytes.decode_utf8_lossy().into_owned()
}

pub(super) fn method(text: &str) -> Result<&'static str, RuleError> {
    let known = METHODS.iter().find(|m| m.eq_ignore_ascii_case(text.trim()));
    known
        .copied()
        .ok_or_else(|| RuleError::Method(text.to_owned()))
}

/// Requests arrive percent-encoded, so a pattern is too.
fn path_pattern(text: &str) -> Result<String, RuleError> {
    const ENCODED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ');
    let text = text.trim();
    let encoded = percent_encoding::utf8_percent_encode(text, ENCODED).to_string();
    if encoded.len() > MAX_PATH {
        return Err(RuleError::PathTooLong);
    }
    let segment = |s: &str| !matches!(s, "." | "..") && (s == "**" || !s.contains("**"));
    let plain = !text.contains(['?', '#']) && !text.contains("//");
    if !text.starts_with('/') || !plain || !text.split('/').all(segment) {
        return Err(RuleError::Path(text.to_owned()));
    }
    Ok(encoded)
}

/// `*` stands for any text within a segment, `**` for any number of segments.
fn path_matches(pattern: &str, path: &str) -> bool {
    let pattern: Vec<_> = pattern.split('/').collect();
    let path: Vec<_> = path.split('/').collect();
    glob(&pattern, &path, &"**", |pattern, segment| {
        glob(pattern.as_bytes(), segment.as_bytes(), &b'*', u8::eq)
    })
}

/// Backtracks to the last star only, so hostile input costs at most `pattern × text` steps.
fn glob<T: PartialEq>(pattern: &[T], text: &[T], star: &T, same: impl Fn(&T, &T) -> bool) -> bool {
    let (mut p, mut t, mut retry) = (0, 0, None);
    while let Some(item) = text.get(t) {
        match (pattern.get(p), retry) {
            (Some(wanted), _) if wanted == star => {
                p += 1;
                retry = Some((p, t));
            }
            (Some(wanted), _) if same(wanted, item) => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, swallowed))) => {
                (p, t) = (after_star, swallowed + 1);
                retry = Some((p, t));
            }
            (_, None) => return false,
        }
    }
    pattern.iter().skip(p).all(|rest| rest == star)
}
