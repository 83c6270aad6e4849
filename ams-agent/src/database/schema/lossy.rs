//! Whether a column's new type holds every value of its old one.

/// In each list, a type fits into all that follow it.
const WIDENINGS: [&[&str]; 6] = [
    &["smallint", "integer", "bigint", "numeric"],
    &["smallint", "integer", "double precision"],
    &["real", "double precision"],
    &["character", "character varying"],
    &[
        "date",
        "timestamp without time zone",
        "timestamp with time zone",
    ],
    &["json", "jsonb"],
];

/// A type's name, and the numbers in its brackets.
fn split(text: &str) -> (String, Vec<i64>) {
    let parts = text
        .split_once('(')
        .and_then(|(head, rest)| Some((head, rest.split_once(')')?)));
    match parts {
        Some((head, (numbers, tail))) => (
            format!("{head}{tail}"),
            numbers
                .split(',')
                .filter_map(|number| number.parse().ok())
                .collect(),
        ),
        None => (text.to_owned(), Vec::new()),
    }
}

/// Both are as `format_type` writes them. What is not known to fit does not.
pub fn fits(old: &str, new: &str) -> bool {
    if let Some((old, new)) = old.strip_suffix("[]").zip(new.strip_suffix("[]")) {
        return fits(old, new);
    }
    let ((old, old_size), (new, new_size)) = (split(old), split(new));
    let widens = |list: &&[&str]| {
        list.iter()
            .skip_while(|name| **name != old)
            .any(|name| *name == new)
    };
    let old_size = match (&*old, &old_size[..]) {
        ("smallint", _) => vec![5, 0],
        ("integer", _) => vec![10, 0],
        ("bigint", _) => vec![19, 0],
        ("date", _) => vec![0],
        (time, []) if time.starts_with("time") => vec![6],
        _ => old_size,
    };
    // An extension takes its types along to another schema.
    let is_same = old.rsplit('.').next() == new.rsplit('.').next();
    match (&old_size[..], &new_size[..]) {
        (_, []) if ["text", "character varying"].contains(&&*new) => true,
        _ if !is_same && !WIDENINGS.iter().any(widens) => false,
        (_, []) => true,
        ([old], [new]) => old <= new,
        ([old, old_scale], [new, new_scale]) => {
            old_scale <= new_scale && old - old_scale <= new - new_scale
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wider_type_fits() {
        for (narrow, wide) in [
            ("integer", "bigint"),
            ("integer[]", "bigint[]"),
            ("uuid", "text"),
            ("integer", "numeric(20,0)"),
            ("date", "timestamp(3) without time zone"),
            ("character varying(5)", "character varying(6)"),
            ("character varying(5)", "text"),
            ("numeric(10,2)", "numeric(12,4)"),
            ("numeric(10,2)", "numeric"),
            ("timestamp(3) without time zone", "timestamp with time zone"),
        ] {
            assert!(fits(narrow, wide) && !fits(wide, narrow), "{narrow}");
        }
        assert!(!fits("numeric(10,2)", "numeric(10,4)") && !fits("bigint", "double precision"));
    }
}
