//! Recognises credentials in settings, scripts and variables. It is the second line of defence:
//! what enters an attempt is first chosen from a list.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the unit tests use every pattern")
}

/// The scheme, the user and the password of a URL.
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([\w+]+)://([^/\s"':]*)(:[^/\s"']*)?@"#));

/// A value that starts with `$` only names a credential, and matches none of these.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) PRIVATE\x20KEY [A-Z\x20]* ----- (?: \s | \\n )+ [\w+/-]{8}
        | (?i: token | passw(?:or)?d | passphrase | secret | _auth | _pass | [-_.]key | apikey )
            ["']? \s* [=:>] \s* ["']? [A-Za-z0-9!@\#&^+] [^\s"'<(]{3}
        | (?i: token | password | passphrase | secret ) [\x20(] ["'] [A-Za-z0-9] [^\s"']{3}
        | (?i: authorization ["']? \s* [=:] \s* ["']? \w+ \x20+ [a-z0-9] )
        | \s (?: -u | --user ) \x20 ["']? [\w.@-]+ : [A-Za-z]
        | \b (?: gh[pousr]_ | github_pat_ | glpat- | xox[abp]- | sk- | pypi- | AKIA ) [\w-]{16}
        | \b npm_ [A-Za-z0-9]{30}"#,
    )
});

/// A header carries a credential if its name, without `-` and `_`, ends in one of these.
const CREDENTIAL_HEADERS: [&str; 13] = [
    "authorization",
    "cookie",
    "apikey",
    "apitoken",
    "authkey",
    "authtoken",
    "accesstoken",
    "privatetoken",
    "jobtoken",
    "deploytoken",
    "vaulttoken",
    "securitytoken",
    "subscriptionkey",
];

/// Shorter user names are taken for what they seem.
const TOKEN_BYTES: usize = 16;

/// Over HTTP the user name may itself be the token; over SSH it is needed.
pub fn without_logins(text: &str) -> Cow<'_, str> {
    if !text.contains('@') {
        return text.into();
    }
    LOGIN.replace_all(text, |found: &Captures| match &found[1] {
        scheme if scheme.contains("ssh") => format!("{scheme}://{}@", &found[2]),
        scheme => format!("{scheme}://"),
    })
}

/// Whether a URL in `text` has a password, or a token for its user name.
pub fn has_login(text: &str) -> bool {
    let is_literal = |part: &str| !part.trim_start_matches(':').starts_with(['$', '{']);
    let mut lines = text
        .lines()
        .filter(|line| line.contains("://") && line.contains('@'));
    lines.any(|line| {
        LOGIN.captures_iter(line).any(|found| match found.get(3) {
            Some(password) => is_literal(password.as_str()),
            None => is_literal(&found[2]) && found[2].len() >= TOKEN_BYTES,
        })
    })
}

pub fn is_credential_header(name: &str) -> bool {
    let name = squeezed(name);
    CREDENTIAL_HEADERS.iter().any(|end| name.ends_with(end))
}

pub fn squeezed(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

pub fn holds_credential(text: &str) -> bool {
    has_login(text) || LITERAL.is_match(text)
}

/// The value of a setting or a variable as an attempt may have it, if at all.
pub fn cleaned(name: &str, value: &str) -> Option<String> {
    let value = without_logins(value);
    let is_secret = holds_credential(&format!("{name}={value}")) || has_token_in_path(&value);
    (!is_secret).then(|| value.into_owned())
}

/// Whether a variable, header or option called `name` is a credential with this `value`, and does
/// not only say where one is.
pub fn is_credential(name: &str, value: &str) -> bool {
    let is_reference = value.is_empty()
        || value.starts_with('$')
        || ["${", "{env:", "{file:", "{ams: "]
            .iter()
            .any(|mark| value.contains(mark));
    let is_in_query = || {
        let (_, query) = value.split_once('?').filter(|_| value.contains("://"))?;
        query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .find(|(name, value)| is_credential(name, value))
    };
    // As in `--sort-key name` and `USE_AUTH=true`.
    let is_word = value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_alphabetic())
        || ["0", "1"].contains(&value);
    is_in_query().is_some()
        || !is_reference
            && (names_credential(name)
                && !(is_word
                    && ["key", "auth"]
                        .iter()
                        .any(|end| squeezed(name).ends_with(end)))
                || cleaned("", value).as_deref() != Some(value))
}

fn names_credential(name: &str) -> bool {
    let last = name
        .rsplit(['_', '-'])
        .next()
        .unwrap_or(name)
        .to_ascii_lowercase();
    ["key", "pat", "pass", "pw", "auth", "dsn"].contains(&&*last)
        || [
            "token",
            "secret",
            "password",
            "passwd",
            "passphrase",
            "credentials",
            "accesskey",
            "secretkey",
            "privatekey",
        ]
        .iter()
        .any(|end| last.ends_with(end))
        || is_credential_header(name)
}

/// Like a token that has no known prefix.
pub fn looks_random(text: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| text.as_bytes().iter().any(kind);
    let is_mixed =
        has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    let all = |kind: fn(&u8) -> bool| text.as_bytes().iter().all(kind);
    text.len() >= 24
        && is_mixed
        && all(|byte| byte.is_ascii_alphanumeric() || b"_-+=".contains(byte))
        || text.len() >= 32 && all(u8::is_ascii_hexdigit)
}

/// Some registries take a token as a part of the path.
pub fn has_token_in_path(text: &str) -> bool {
    let is_token = |segment: &str| {
        let count = |kind: fn(&u8) -> bool| segment.bytes().filter(kind).count();
        let (digits, letters) = (count(u8::is_ascii_digit), count(u8::is_ascii_alphabetic));
        let is_mixed = count(u8::is_ascii_uppercase) > 2 && count(u8::is_ascii_lowercase) > 2;
        match digits + letters == segment.len() {
            true => {
                letters > 0
                    && (segment.len() >= 12 && digits > 2
                        || segment.len() >= TOKEN_BYTES && (digits > 0 || is_mixed))
            }
            false => segment.len() >= 20 && digits > 1 && is_mixed && !segment.contains('.'),
        }
    };
    let urls = text
        .split([' ', ',', '|'])
        .filter_map(|word| word.split_once("://"));
    // A UUID alone is mostly a project's or a feed's id.
    let is_named = |pair: &[&str]| {
        names_credential(pair[0])
            && pair[1].len() >= TOKEN_BYTES
            && pair[1]
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    };
    urls.map(|(_, rest)| Vec::from_iter(rest.split('/').skip(1)))
        .any(|path| path.iter().copied().any(is_token) || path.windows(2).any(is_named))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_logins_and_nothing_else() {
        for (url, expected) in [
            (
                "https://me:p@ss@git.test/a@b.git",
                "https://git.test/a@b.git",
            ),
            ("https://token@git.test/a.git", "https://git.test/a.git"),
            (
                "ssh://git:pass@git.test:2222/a",
                "ssh://git@git.test:2222/a",
            ),
            ("git@git.test:a.git", "git@git.test:a.git"),
            (
                "https://a.test,https://u:p@b.test/x",
                "https://a.test,https://b.test/x",
            ),
        ] {
            assert_eq!(without_logins(url), expected);
        }
    }

    #[test]
    fn a_credential_is_told_from_the_mention_of_one() {
        for text in [
            "//npm.test/:_authToken=0a1b2c3d",
            "export STRIPE_KEY='live0123'",
            "<password>hunter22</password>",
            "curl -H 'Authorization: Bearer abc' x",
            "credentials { password 'hunter22' }",
            "curl -u me:hunter22 x",
            "url = https://me:pw@git.test/a",
            "https://git.test/a?private_token=abcd1234",
            "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1r",
            "https://me:pa$$word@git.test",
            "password = !hunter2",
            "ghp_0123456789abcdefghij",
        ] {
            assert!(holds_credential(text), "{text}");
        }
        for text in [
            "//npm.test/:_authToken=${NPM_TOKEN}",
            "curl -H \"Authorization: Bearer $TOKEN\" x",
            "grep -E 'password|secret' && echo 'found a token'",
            "url = https://me@git.test/a",
            "grep 'BEGIN RSA PRIVATE KEY-----' && exit 1",
            "https://me:$TOKEN@git.test",
            "docker run -u 1000:1000 x",
            "npm_config_update_notifier=false",
        ] {
            assert!(!holds_credential(text), "{text}");
        }
        for (segment, is_token) in [
            ("Zx81kQ0pLm42", true),
            ("1a2B3c-4d5E6f7G8h9I0jK1lM2nO3", true),
            ("maven2releases", false),
            ("0b5c7e2a-1f3d-4c8e-9a6b-2d4f6e8a0c1e", false),
            ("feed/auth/0b5c7e2a-1f3d-4c8e-9a6b-2d4f6e8a0c1e", true),
            ("auth/packages-of-the-platform-team", false),
        ] {
            assert_eq!(
                cleaned("registry", &format!("https://a.test/{segment}/npm/")).is_none(),
                is_token,
                "{segment}"
            );
        }
    }
}
