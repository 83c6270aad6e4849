//! The one spelling of a URL's path that rules are matched on, and that the server is sent.

use std::fmt::Write;

use super::ParseError;

/// Decodes what needs no encoding, resolves dot segments and merges slashes.
///
/// Servers differ on whether `%2F` separates. Where `paths_matter` it is refused, except in npm's
/// `/@scope%2fname`, which registries also serve as `/@scope/name`.
pub fn normalise(path: &str, paths_matter: bool) -> Result<String, ParseError> {
    let relative = ParseError::Malformed("its path does not start with /");
    let decoded = decode_unreserved(path.strip_prefix('/').ok_or(relative)?)?;
    let mut kept = Vec::new();
    let mut is_directory = false;
    for segment in decoded.split('/') {
        is_directory = matches!(segment, "" | "." | "..");
        match segment {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(plain(segment, paths_matter)?),
        }
    }
    if is_directory {
        kept.push(String::new());
    }
    Ok(format!("/{}", kept.join("/")))
}

fn plain(segment: &str, paths_matter: bool) -> Result<String, ParseError> {
    // What a server that decodes twice, or takes a backslash for a slash, would see.
    let lenient = segment.replace("%25", "%").to_ascii_uppercase();
    let lenient = lenient.replace("%2E", ".").replace("%3B", ";");
    let lenient = lenient.replace("%2F", "/").replace("%5C", "/");
    // Java servers drop what follows a semicolon before they resolve dots.
    let mut parts = lenient.split('/').filter_map(|part| part.split(';').next());
    if parts.any(|part| matches!(part, "." | "..")) || segment.contains("%00") {
        return Err(ParseError::Malformed(
            "its path hides a dot segment or a NUL",
        ));
    }
    if !paths_matter || !lenient.contains(['/', ';']) {
        return Ok(segment.to_owned());
    }
    match segment.split_once("%2F") {
        Some((scope, name))
            if scope.starts_with('@')
                && !name.is_empty()
                && lenient.matches(['/', ';']).count() == 1 =>
        {
            Ok(format!("{scope}/{name}"))
        }
        _ => Err(ParseError::Malformed(
            "its path has an encoded separator or a semicolon, which path rules cannot judge",
        )),
    }
}

fn decode_unreserved(path: &str) -> Result<String, ParseError> {
    let mut bytes = path.bytes();
    let mut decoded = String::with_capacity(path.len());
    while let Some(first) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        let byte = match first {
            b'%' => (digit().zip(digit()))
                .map(|(high, low)| (high * 16 + low) as u8)
                .ok_or(ParseError::Malformed("its path has a stray %"))?,
            _ => first,
        };
        let unreserved = byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        if unreserved || (first != b'%' && byte.is_ascii_graphic() && byte != b'\\') {
            decoded.push(char::from(byte));
        } else {
            let _ = write!(decoded, "%{byte:02X}");
        }
    }
    Ok(decoded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn paths_get_one_spelling() {
        for (path, expected) in [
            ("/", "/"),
            ("/a/b/", "/a/b/"),
            ("//a/./b/../c", "/a/c"),
            ("/a/%2e%2E/%62", "/b"),
            ("/../../a/..", "/"),
            ("/caf%c3%a9/é", "/caf%C3%A9/%C3%A9"),
            ("/@scope%2fname", "/@scope/name"),
        ] {
            assert_eq!(normalise(path, true).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn hidden_dots_are_refused_everywhere_and_separators_under_path_rules() {
        for path in [
            "a",
            "/%",
            "/a%2f..%2fb",
            "/..;/b",
            "/%252e%252e/",
            "/a\\..",
            "/%00",
        ] {
            assert!(normalise(path, false).is_err(), "{path}");
        }
        for path in ["/a%2Fb", "/a%5Cb", "/a%252Fb", "/a;b", "/@a%2Fb%2Fc"] {
            assert!(normalise(path, true).is_err(), "{path}");
            assert_eq!(normalise(path, false).as_deref(), Ok(path));
        }
    }

    proptest! {
        #![proptest_config(crate::gateway::parse::seeded())]

        #[test]
        fn normalising_twice_changes_nothing(path in "/(a|@|/|;|\\.|%2e|%2f|%25|2e){0,12}") {
            if let Ok(once) = normalise(&path, true) {
                prop_assert_eq!(normalise(&once, true), Ok(once));
            }
        }
    }
}
