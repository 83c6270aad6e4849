//! Policies as people save and type them.

use lab::Lab;

use crate::support::rules;

const CLEAN: &str = "\
# café
network:
  presets: [maven]
  allow:
    - api.test
    - xn--bcher-kva.test
    - db.test:5432
  deny: [other.test]
  name_check: false
";

fn utf16(unit: fn(u16) -> [u8; 2], text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn an_untidy_policy_means_the_same_as_a_clean_one() {
    let lab = Lab::new();
    let digest = |bytes: &[u8]| {
        lab.write("work/policy.yaml", bytes);
        lab.ams("policy show --json --policy policy.yaml")
            .run()
            .ok()
            .json()["digest"]
            .clone()
    };
    let clean = digest(CLEAN.as_bytes());
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let changed = |from: &str, to: &str| {
        assert!(CLEAN.contains(from));
        CLEAN.replace(from, to).into_bytes()
    };
    for (form, bytes) in [
        ("BOM and CRLF", windows.clone().into_bytes()),
        ("UTF-16LE", utf16(u16::to_le_bytes, &windows)),
        ("UTF-16BE", utf16(u16::to_be_bytes, &windows)),
        ("Latin-1", CLEAN.chars().map(|c| c as u8).collect()),
        ("capitals", CLEAN.to_uppercase().into_bytes()),
        ("a trailing dot", changed("api.test", "api.test.")),
        (
            "a pasted URL",
            changed("api.test", "https://api.test/v1/users?page=2"),
        ),
        (
            "an international name",
            changed("xn--bcher-kva.test", "Bücher.test"),
        ),
        (
            "empty entries",
            changed(
                "    - api.test\n",
                "    -\n    - ''\n    - api.test\n    - api.test\n",
            ),
        ),
        (
            "empty sections",
            format!("---\n{CLEAN}env:\nfiles: {{read: }}\n---\n").into_bytes(),
        ),
        (
            "one value for a list",
            CLEAN.replace(['[', ']'], "").into_bytes(),
        ),
        ("no-break spaces", changed("  ", "\u{a0}\u{a0}")),
        ("curly quotes", changed("api.test", "“api.test”")),
        ("another word for false", changed("false", "No")),
    ] {
        assert_eq!(digest(&bytes), clean, "{form}");
    }
    assert_ne!(digest(&changed("5432", "5433")), clean);
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn bytes_that_are_no_text_get_file_line_and_cause() {
    let lab = Lab::new();
    let setup =
        |command: &str| format!("# café\nworkspace:\n  setup: |\n    true\n    {command}\n");
    for (bytes, line, cause) in [
        (utf16(u16::to_be_bytes, CLEAN), 1, "UTF-16 without"),
        (utf16(u16::to_le_bytes, CLEAN), 1, "UTF-16 without"),
        (latin1(&setup("echo café")), 5, "not UTF-8"),
        (setup("npm\u{a0}ci").into(), 5, "no-break space"),
        (setup("npm\u{200b} ci").into(), 5, "zero-width space"),
        ("env: {}\nfiles:\u{a0}{}\nlimits: {}".into(), 2, "no-break"),
        ("env: {}\n\u{feff}files: {}".into(), 2, "byte-order mark"),
        ("env: {}\r\n\u{1a}".into(), 2, "Ctrl-Z"),
    ] {
        lab.write("work/policy.yaml", bytes);
        lab.ams("policy validate policy.yaml")
            .run()
            .exits(2)
            .says(&format!("policy.yaml:{line}: "))
            .says(cause);
    }
}

#[test]
fn a_clients_settings_are_read_as_a_policy_is() {
    let lab = Lab::new();
    let npmrc = "; café\r\nregistry=https://npm.test/\r\n";
    for bytes in [
        latin1(npmrc),
        utf16(u16::to_le_bytes, &format!("\u{feff}{npmrc}")),
    ] {
        lab.write("home/.npmrc", bytes);
        assert_eq!(rules(&lab, "--preset npm"), ["allow npm.test"]);
    }
    lab.write("home/.npmrc", latin1("\nregistry=https://café.test/"));
    lab.set_env("NPM_CONFIG_REGISTRY", "https://npm.test/");
    lab.attempt("--preset npm", "true")
        .run()
        .ok()
        .says(".npmrc:2: this line is not UTF-8");
}

#[test]
fn a_fault_gets_file_line_and_fix_and_the_command_does_not_run() {
    let lab = Lab::new();
    for (from, to, line, fix) in [
        ("  allow:", "  alow:", 4, "did you mean `allow`?"),
        ("network:", "netwrok:", 2, "did you mean `network`?"),
        ("  deny:", "  allow:", 8, "merge it with the one on line 4"),
        ("  deny:", "  Allow:", 8, "merge it with the one on line 4"),
        (
            "- api.test",
            "- *.api.test",
            5,
            "write \"*.api.test\" in quotes",
        ),
        ("- api.test", "- *", 5, "in quotes"),
        (
            "[other.test]",
            "[a.test, *.other.test]",
            8,
            "write \"*.other.test\" in quotes",
        ),
        ("- api.test", "- '*.co.uk'", 5, "public suffix"),
        ("- api.test", "- [2001:db8::1]:443", 5, "in quotes"),
        (":5432", ": 5432", 7, "without a space"),
        (":5432", ":65536", 7, "from 1 to 65535"),
        (
            "- api.test",
            "- {host: api.test, methods: []}",
            5,
            "is empty",
        ),
        ("maven", "mavn", 3, "did you mean `maven`?"),
        ("false", "maybe", 9, "write true or false"),
        ("  deny", "\tdeny", 8, "use spaces"),
    ] {
        let place = format!(
            "{}:{line}: ",
            lab.policy(&CLEAN.replacen(from, to, 1)).display()
        );
        lab.ams("check api.test")
            .run()
            .exits(2)
            .says(&place)
            .says(fix);
        lab.ams("run -- touch ran")
            .run()
            .exits(125)
            .says(&place)
            .says(fix);
    }
    lab.ams("policy validate --json")
        .run()
        .exits(2)
        .prints("\"valid\": false");
    lab.policy("");
    lab.ams("run --allow a..test -- touch ran")
        .run()
        .exits(125)
        .says("--allow a..test: \"a..test\" is not a host name");
    lab.ams("run --preset nmp -- touch ran")
        .run()
        .exits(125)
        .says("did you mean `npm`?");
    lab.ams("run --policy missing.yaml -- touch ran")
        .run()
        .exits(125)
        .says("missing.yaml cannot be read");
    assert!(!lab.work().join("ran").exists());
    lab.ams("run -- touch ran").run().ok();
    assert!(lab.work().join("ran").exists());
}

#[test]
fn a_policy_past_a_limit_is_refused_with_that_limit() {
    let lab = Lab::new();
    let hosts = |count: usize| {
        (0..count)
            .map(|n| format!("  - h{n}.test\n"))
            .collect::<String>()
    };
    let laughs = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    for (policy, limit) in [
        ("#".repeat(5 << 20), "limited to 4 MiB"),
        (
            format!("network: {}", "[".repeat(100_000)),
            "limited to 32 levels",
        ),
        (
            format!("network:\n{}x", "- ".repeat(100_000)),
            "limited to 32 levels",
        ),
        (
            format!("a0: &a0 x\n{}", laughs.collect::<String>()),
            "limited to 500000 values",
        ),
        (
            format!("a: &a x\nb: [{}]", "*a,".repeat(1001)),
            "1000 aliases",
        ),
        (
            format!("network:\n allow:\n{}", hosts(50_001)),
            "over 50000 rules",
        ),
    ] {
        lab.policy(&policy);
        lab.ams("policy validate")
            .run()
            .exits(2)
            .says("policy.yaml:")
            .says(limit);
    }
    lab.ams("check h1.test")
        .run()
        .exits(2)
        .says("over 50000 rules");
    lab.ams("policy validate /dev/zero")
        .run()
        .exits(2)
        .says("limited to 4 MiB");
    lab.policy(&format!("network:\n allow:\n{}", hosts(10_000)));
    lab.ams("check h9999.test").run().ok();
}
