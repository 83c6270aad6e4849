//! The names of tables and columns, as `mask` and `empty` give them.

/// Its last part, and all before that.
pub fn split(name: &str) -> (Option<&str>, &str) {
    let is_outside_quotes = |at: &usize| name[..*at].matches('"').count().is_multiple_of(2);
    match name
        .rmatch_indices('.')
        .map(|(at, _)| at)
        .find(is_outside_quotes)
    {
        Some(at) => (Some(&name[..at]), &name[at + 1..]),
        None => (None, name),
    }
}

/// The one that `part` spells exactly, or else in other case. Quotes are optional.
pub fn find<'a, T>(
    part: &str,
    mut all: impl Iterator<Item = &'a T> + Clone,
    name: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    let part = part.trim_matches('"');
    (all.clone().find(|one| name(one) == part))
        .or_else(|| all.find(|one| name(one).eq_ignore_ascii_case(part)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_in_quotes_splits_nothing_and_the_exact_case_wins() {
        assert_eq!(split(r#"a."b.c"."d.e""#), (Some(r#"a."b.c""#), r#""d.e""#));
        assert_eq!(split("a"), (None, "a"));
        let all = ["user", "User"];
        for (part, found) in [
            ("User", Some(&"User")),
            ("\"user\"", Some(&"user")),
            ("USER", Some(&"user")),
            ("x", None),
        ] {
            assert_eq!(find(part, all.iter(), |name| name), found);
        }
    }
}
