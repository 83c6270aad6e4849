//! Takes the credentials out of prose and code, and leaves the rest usable.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::credentials::{holds_credential, pattern};

/// The last group that takes part is the credential.
static SPELLED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) \b ( (?: gh[pousr]_ | github_pat_ | glpat- | xox[abp]- | sk[-_] | AKIA | AIza | npm_[A-Za-z0-9]{14} ) [\w-]{16,} | eyJ[\w-]{10,} \. [\w.-]+ )
        | :// [^/\s"':]* : (?<login> [^/\s"'$<{] [^/\s"']* ) @
        | hooks\.slack\.com/services/ ( [\w/]+ )
        | (?: (?i: (?: token | passw(?:or)?d | passphrase | secret | (?: api | access | secret | private ) [-_]? key ) ) | _KEY | _PAT )
            ["']? \s* [=:] \s* ["']? (?<assigned> [A-Za-z0-9!@\#&^+] [\w!@\#&^+/=~-]{6,} ) (?: ["'\s,;`] | $ )
        | (?i: bearer ) \x20+ (?<bearer> [A-Za-z0-9] [\w.+/=~-]{6,} )"#,
    )
});
/// In lower case. Each match of that pattern holds one.
const HINTS: [&str; 20] = [
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat", "glpat-", "xox", "sk-", "sk_", "akia", "aiza",
    "npm_", "eyj", "://", "token", "pass", "secret", "key", "bearer",
];
/// These mark a value that only shows where one goes.
const EXAMPLES: [&str; 7] = [
    "your",
    "example",
    "xxx",
    "placeholder",
    "changeme",
    "-here",
    WITHHELD,
];
/// Stands where a credential stood.
pub const WITHHELD: &str = "withheld-by-ams";

/// For prose and code, which often speak of credentials: `text` less those that it spells out, if it
/// has any.
pub fn without_literals(text: &str) -> Option<String> {
    let lower = text.to_ascii_lowercase();
    if lower.contains("private key-----") && holds_credential(text) {
        return Some(WITHHELD.to_owned());
    }
    let replace = |found: &Captures| {
        let (whole, value) = (
            &found[0],
            found
                .iter()
                .skip(1)
                .flatten()
                .last()
                .map_or("", |value| value.as_str()),
        );
        let is_example = EXAMPLES
            .iter()
            .any(|word| value.to_ascii_lowercase().contains(word));
        let is_plain_word = found.name("assigned").or(found.name("bearer")).is_some()
            && (!value.contains(|c: char| c.is_ascii_digit() || c == '-')
                || value.parse::<u64>().is_ok());
        let is_password_word = found.name("login").is_some()
            && ["pass", "password", "postgres", "secret"].contains(&value);
        match whole.rsplit_once(value) {
            Some((before, after)) if !is_example && !is_plain_word && !is_password_word => {
                format!("{before}{WITHHELD}{after}")
            }
            _ => whole.to_owned(),
        }
    };
    // The pattern is slow, and few lines have any of these.
    let hints = HINTS
        .iter()
        .flat_map(|hint| memchr::memmem::find_iter(lower.as_bytes(), hint));
    let starts =
        BTreeSet::from_iter(hints.map(|at| lower[..at].rfind('\n').map_or(0, |end| end + 1)));
    let (mut clean, mut done) = (String::new(), 0);
    for start in starts {
        let line = text[start..].split('\n').next().unwrap_or_default();
        clean += &text[done..start];
        clean += &SPELLED_OUT.replace_all(line, replace);
        done = start + line.len();
    }
    clean += &text[done..];
    (clean != text).then_some(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_and_code_lose_only_the_credentials_that_they_spell_out() {
        for text in [
            "a\nexport API_KEY=hunter2\nb",
            "{\"token\": \"hunter2\"}",
            "curl -H 'Authorization: Bearer hunter2' x",
            "psql postgres://me:hunter2@db.test/a",
            "use ghp_hunter2hunter2hunter2 there",
        ] {
            let clean = without_literals(text).unwrap();
            assert!(
                !clean.contains("hunter2") && clean.lines().count() == text.lines().count(),
                "{clean}"
            );
        }
        for text in [
            "api_key = os.environ['API_KEY']",
            "token = response2.json()",
            "max_token = 1000000",
            "sort_key = 'by-name'",
            "export API_KEY=your-key-1234",
            "Send a Bearer credential, as in `Bearer $TOKEN`.",
            "postgres://user:password@localhost/app",
            "password: required",
        ] {
            assert_eq!(without_literals(text), None, "{text}");
        }
    }
}
