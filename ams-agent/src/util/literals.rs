//! Takes the credentials out of prose and code, and leaves the rest usable.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::credentials::{holds_credential, is_credential, looks_random, pattern};

/// The last group that takes part is the credential.
static SPELLED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) \b ( (?: gh[pousr]_ | github_pat_ | glpat- | xox[abp]- | sk[-_] | AKIA | AIza | npm_[A-Za-z0-9]{14} ) [\w-]{16,} | SG\. [\w-]{16,} \. [\w-]+ | eyJ[\w-]{10,} \. [\w.-]+ )
        | :// [^/\s"':]* : (?<login> [^/\s"'$<{] [^/\s"']* ) @
        | hooks\.slack\.com/services/ ( [\w/]+ )
        | (?: (?i: (?: token | passw(?:or)?d | passphrase | secret | (?: api | access | secret | private ) [-_]? key ) ) | _KEY | _PAT )
            ["']? \]? (?: \s* [=:] \s* ["'] (?<quoted> [A-Za-z0-9!@\#&^+] [\w!@\#&^+/=~.-]{6,} ) ["']
                | (?: = | \s* : \s* ) (?<assigned> [A-Za-z0-9!@\#&^+] [\w!@\#&^+/=~-]{6,} ) (?: ["'\s,;`] | $ )
                | \s+ = \s* (?<long> [A-Za-z0-9+/=-]{16,} ) \s* $ )
        | \s (?: -u | --user ) \x20 ["']? [\w.@-]+ : (?<user> [A-Za-z] [^\s"']{2,} )
        | (?i: bearer | authorization: \x20* basic ) \x20+ (?<bearer> [A-Za-z0-9] [\w.+/=~-]{6,} )"#,
    )
});
/// In lower case. Each match of that pattern holds one.
const HINTS: [&str; 24] = [
    "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat", "glpat-", "xox", "sk-", "sk_", "akia", "aiza",
    "npm_", "eyj", "://", "token", "pass", "secret", "key", "bearer", "basic", " -u ", "--user",
    "sg.",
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

/// For a variable, whose whole value may be a credential of any shape.
pub fn seems_secret(name: &str, value: &str) -> bool {
    is_credential(name, value) || looks_random(value) || without_literals(value).is_some()
}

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
        let is_among = |groups: &[&str]| groups.iter().any(|group| found.name(group).is_some());
        let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
        let is_mixed = has(char::is_ascii_uppercase) && has(char::is_ascii_lowercase);
        let name = whole
            .split(['=', ':', '"', '\'', ' '])
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_plain_word = match name.as_str() {
            _ if is_among(&["login", "user"]) => false,
            // Such as `sk-learn-compatible-estimator`.
            _ if !is_among(&["quoted", "assigned", "long", "bearer"]) => {
                !is_mixed && !has(char::is_ascii_digit)
            }
            // A cache has keys too.
            "_key" if value.len() < 16 && value.contains(['-', '.']) => true,
            "password" | "passwd" | "passphrase" if is_among(&["quoted"]) => false,
            _ => {
                !is_mixed && !has(|c| c.is_ascii_digit() || *c == '-')
                    || value.parse::<u64>().is_ok()
                    || !is_among(&["quoted"])
                        && value.len() < 20
                        && !has(|c| !c.is_ascii_alphabetic())
            }
        };
        let is_password_word = is_among(&["login", "user", "quoted"])
            && ["pass", "password", "postgres", "secret", "Password"].contains(&value);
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
            "os.environ[\"API_KEY\"] = \"hunter2\"",
            "curl -H 'Authorization: Basic aHVu+hunter2=' x",
            "curl -u me:hunter2 x",
            "token = 'ya29.hunter2'",
            "token = hunter2hunter2hunter2",
            "SG.hunter2hunter2hunter2.abc",
        ] {
            let clean = without_literals(text).unwrap();
            assert!(
                !clean.contains("hunter2") && clean.lines().count() == text.lines().count(),
                "{clean}"
            );
        }
        assert!(without_literals("PASSWORD = 'opensesame'").is_some());
        for text in [
            "api_key = os.environ['API_KEY']",
            "token = response2.json()",
            "max_token = 1000000",
            "sort_key = 'by-name'",
            "export API_KEY=your-key-1234",
            "Send a Bearer credential, as in `Bearer $TOKEN`.",
            "postgres://user:password@localhost/app",
            "password: required",
            "token = oauth2_token",
            "token: accessToken,",
            "CACHE_KEY = \"results-v2\"",
            "a sk-learn-compatible-estimator",
            "docker run -u 1000:1000 image",
        ] {
            assert_eq!(without_literals(text), None, "{text}");
        }
    }
}
