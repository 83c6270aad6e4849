use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::types::event::{Event, Protocol, Verdict};
use crate::types::secret::SecretSource;
use crate::types::settings::Provider;

const EXAMPLE: &str = include_str!("../../../policies/example.yaml");

struct Nowhere;

impl Environment for Nowhere {
    fn follow(&self, _: Registry, _: Option<&str>) -> Followed {
        Followed::default()
    }

    fn ssh_alias(&self, _: &Remote) -> Option<SshAlias> {
        None
    }

    fn file_names(&self) -> Option<BTreeSet<String>> {
        None
    }
}

fn parse(text: &str) -> Result<Policy, PolicyError> {
    Policy::parse(Some("/etc/ams/policy.yaml".into()), text)
}

fn effective(text: &str, remote: &str, tenant: Option<&str>) -> Effective {
    let options = Options {
        tenant: tenant.map(str::to_owned),
        ..Options::default()
    };
    let context = Context {
        remote: Remote::parse(remote),
        ..Context::default()
    };
    parse(text)
        .unwrap()
        .effective(&options, &context, &Nowhere)
        .unwrap()
}

fn rules_from(effective: &Effective, source: &str) -> Vec<String> {
    let listed = effective
        .listed
        .iter()
        .filter(|sourced| sourced.source.contains(source));
    listed.map(|sourced| sourced.rule.to_string()).collect()
}

#[test]
fn the_example_gives_its_values() {
    let policy = effective(EXAMPLE, "https://git.example.com/acme/shop", None);
    assert_eq!(policy.limits.timeout, Some(Duration::from_secs(7200)));
    assert_eq!(
        (policy.limits.memory, policy.limits.cpus),
        (Some(4 << 30), Some(2.0))
    );
    assert_eq!(rules_from(&policy, "repository"), ["payments.example.com"]);
    assert_eq!(
        rules_from(&policy, "git_remote"),
        [
            "GET git.example.com:443 /acme/shop.git/info/refs /acme/shop/info/refs",
            "POST git.example.com:443 /acme/shop.git/git-upload-pack /acme/shop/git-upload-pack",
        ]
    );
    assert_eq!(
        policy.secret_files,
        [PathBuf::from("/etc/ams/acme-database-url")].into()
    );
    for name in [
        "ACME_TOKEN",
        "AMS_LEDGER_URL",
        "GITHUB_TOKEN",
        "PARENT_DATABASE_URL",
    ] {
        assert!(policy.secret_variables.contains(name), "{name}");
    }
}

/// The digests are those of the first release. If a new key fails this, give its field
/// `skip_serializing_if`.
#[test]
fn an_unchanged_policy_keeps_its_digest() {
    let full = "
network: {os_packages: false, allow: [b.test, 'GET a.test /v1/**'], deny: 203.0.113.0/24, name_check: false, proxy: 'http://me:hunter2@proxy.test:3128'}
secrets: {A: {hosts: a.test}, B: {value_file: /run/b, hosts: b.test}}
env: {pass: CI, set: {V: 1.10}}
files: {read: /srv/a, write: /srv/b, unix_sockets: /run/s, any_unix_socket: true}
limits: {timeout: 90m, concurrent_attempts: 2, memory: 1G, processes: 9, cpus: 2}
workspace: {copy: .env, setup: make, validate: make test, health: ./ok}
database: {url_env: PARENT, aliases: db.test, hyperdrive: {}}";
    for (text, digest) in [
        (
            "network: {os_packages: false}",
            "8f39889f7e8fbd6484e5e7d08a84ee57209d2cbd2e39aa27dec88fbd2bf8786a",
        ),
        (
            full,
            "85e5f17cfcd7cd6c2bd59178ea7b99d4cafe4e665e3e502c3f673981fd83a7f3",
        ),
        (
            "{network: {os_packages: false}, database: {project_id: p1, parent_branch: main}}",
            "5831bbf255d0e2932e25ab133ec7d739658a607155ee8d5b56331758587307de",
        ),
    ] {
        let policy = effective(text, "", None);
        assert_eq!(policy.digest, format!("sha256:{digest}"), "{text}");
        assert!(!policy.settings().to_string().contains("hunter2"));
    }
}

#[test]
fn every_key_of_a_section_reaches_the_digest() {
    // The first two count by the rules that they give, which depend on the machine. The first
    // release left the others out.
    const EXEMPT: &str = "network.ask_timeout network.os_packages network.narrow_to_manifests database.api_key_env \
        database.api_key_file database.api_url database.direct_url_env database.direct_url_file \
        database.expires_after database.name database.ready_timeout database.role \
        database.snapshot_max_age";
    let samples = json!([true, false, 7, "2h", "2G", "NAME", "go", "none", "deny", "private", "ask", "read-only", "http://a.test", {"binding": "B"}, {"users.email": "NULL"}]);
    let digest = |policy: &Value| {
        let context = Context {
            remote: Remote::parse("https://git.test/x"),
            ..Context::default()
        };
        let policy = parse(&policy.to_string()).ok()?;
        Some(
            policy
                .effective(&Options::default(), &context, &Nowhere)
                .ok()?
                .digest,
        )
    };
    let bases = [
        json!({"url_env": "p"}),
        json!({"url_file": "p"}),
        json!({"project_id": "p"}),
        json!({"path": "p"}),
        json!({"url_env": "p", "provider": "local"}),
    ]
    .map(|parent| json!({"database": parent}));
    let counts = |section: &str, key: &str| {
        bases.iter().any(|base| {
            samples.as_array().unwrap().iter().any(|sample| {
                let mut changed = base.clone();
                changed[section][key] = sample.clone();
                digest(&changed).is_some_and(|changed| changed != digest(base).unwrap())
            })
        })
    };
    let schema = json_schema();
    for section in schema::SECTION_KEYS
        .into_iter()
        .filter(|name| *name != "secrets")
    {
        let mut types = schema["definitions"].as_object().unwrap().iter();
        let (_, keys) = types
            .find(|(name, _)| name.to_lowercase() == section)
            .unwrap();
        for key in keys["properties"].as_object().unwrap().keys() {
            let name = format!("{section}.{key}");
            let exempt = EXEMPT.split(' ').any(|exempt| exempt == name);
            assert!(
                exempt || counts(section, key),
                "no sample value of {name} changes the digest"
            );
        }
    }
}

#[test]
fn lists_add_and_other_values_replace() {
    let text = "
network: {allow: a.test}
limits: {timeout: 1h, processes: 9}
env: {set: {A: 1, B: no}}
database: {url_env: TOP, direct_url_env: TOP_DIRECT, mode: read-only}
repos:
  git.test/acme/shop: {network: {allow: b.test}, limits: {timeout: 2h}, env: {set: {A: 2}}}
server:
  tenants:
    acme: {token_env: T, policy: {database: {url_file: acme.url}}}
    bare: {token_env: U, policy: {inherit: false}}
";
    let policy = effective(text, "git@git.test:acme/shop.git", Some("acme"));
    assert_eq!(rules_from(&policy, "policy.yaml"), ["a.test", "b.test"]);
    assert_eq!(policy.settings()["limits"]["timeout"], "2h");
    assert_eq!(policy.settings()["limits"]["processes"], 9);
    assert_eq!(
        policy.settings()["env"]["set"],
        json!({"A": "2", "B": "no"})
    );
    let Provider::Postgres(parent) = policy.database.unwrap().provider else {
        panic!("not postgres");
    };
    assert_eq!(
        (parent.url, parent.direct_url),
        (SecretSource::File("/etc/ams/acme.url".into()), None)
    );

    let bare = effective(text, "git@git.test:acme/shop.git", Some("bare"));
    assert!(bare.listed.is_empty() && bare.database.is_none());
}

#[test]
fn a_value_keeps_its_spelling() {
    let long = "9".repeat(50);
    for written in [
        "1.10", "0755", "0x1F", "1_000", "+1", "1e999", ".Inf", "no", "TRUE", "nULL", &long,
    ] {
        let text = format!("# café\r\nenv: {{set: {{A: &a {written}, B: *a, C: \"é\\u00a0\"}}}}");
        let set = effective(&text, "", None).env.set;
        let values: Vec<_> = set.values().collect();
        assert_eq!(values, [written, written, "é\u{a0}"]);
    }
}

#[test]
fn anchors_share_lists_and_maps() {
    let text = "
network: {deny: &bad [a.test]}
limits: &limits {timeout: 1h, processes: 9}
repos: {git.test/x: {inherit: false, network: {deny: [*bad, b.test]}, limits: {<<: *limits, processes: 3}}}";
    let policy = effective(text, "https://git.test/x", None);
    assert_eq!(rules_from(&policy, ""), ["a.test", "b.test"]);
    assert_eq!(
        (
            policy.limits.timeout.is_some(),
            policy.limits.processes.map(u32::from)
        ),
        (true, Some(3))
    );
}

#[test]
fn every_spelling_of_a_remote_is_one_repository() {
    for (text, port) in [
        ("https://user:pw@Git.Test/Acme/Shop.git/", 443),
        ("git@git.test:acme/shop.git", 22),
        ("git.test:/acme/shop", 22),
        ("ssh://git@git.test:2222/acme/shop.git", 2222),
        ("git+ssh://git@git.test/acme/shop", 22),
        ("git://git.test./acme/shop", 9418),
    ] {
        let remote = Remote::parse(text).expect(text);
        assert_eq!(
            (remote.identity().as_str(), remote.port()),
            ("git.test/acme/shop", port)
        );
        assert!(Remote::parse(&remote.to_string()).unwrap().same(&remote));
    }
    assert_eq!(
        Remote::parse("git@[2001:db8::1]:x")
            .unwrap()
            .rule()
            .to_string(),
        "[2001:db8::1]:22"
    );
    for text in [
        "/srv/git/x",
        "../a:b",
        "file:///srv/x",
        "ext::ssh git.test",
        "https://*.test/x",
    ] {
        assert!(Remote::parse(text).is_none(), "{text}");
    }
}

#[test]
fn an_origin_that_cannot_be_held_to_its_rule_stays_closed() {
    for (policy, remote) in [
        ("", "http://169.254.169.254/x"),
        ("network: {git_remote: read}", "git@git.test:x"),
    ] {
        let policy = effective(policy, remote, None);
        assert!(rules_from(&policy, "git_remote").is_empty());
        assert!(policy.notices[0].contains("stays closed"));
    }
}

#[test]
fn faults_in_any_section_name_their_line() {
    for (text, line, fix) in [
        ("version: 2", 1, "version: 1"),
        ("limits:\n  timeout: 30", 2, "a number and a unit"),
        ("limits:\n  memory: 512", 2, "512M"),
        ("limits:\n  processes: 0", 2, "nonzero"),
        (
            "workspace:\n  copy: [../x]",
            2,
            "from the repository's root",
        ),
        ("env:\n  pass: [A=b]", 2, "the name alone"),
        ("secrets:\n  T: {value: hunter2}", 2, "value_env"),
        ("secrets:\n  T: {value_env: T}", 2, "names no host"),
        (
            "database:\n  url_env: postgres://u:hunter2@db.test/x",
            2,
            "the name alone",
        ),
        ("database:\n  url_env: A\n  url_file: b", 3, "keep one"),
        ("database:\n  provider: neon", 2, "project_id"),
        (
            "database:\n  url_env: A\n  mode: readonly",
            3,
            "`read-only`",
        ),
        ("repos:\n  shop: {}", 2, "names no repository"),
        (
            "repos:\n  a.test/x: {}\n  git@a.test:x.git: {}",
            3,
            "merge the two",
        ),
        (
            "repos:\n  a.test/x:\n    database: {mode: fork}",
            3,
            "url_env or url_file",
        ),
        (
            "server:\n  tenants:\n    acme: {repos: {}}",
            3,
            "token_env or token_file",
        ),
        ("server:\n  tls_key: k", 2, "go together"),
        ("network: [a.test]", 1, "keys and values"),
        ("limits:\n  <<: {cpus: 1, cpus: 2}", 2, "is repeated"),
        ("env: {}\nfiles: &f {read: *f}", 2, "its own anchor"),
        ("env: {}\n---\nfiles: {}", 3, "one YAML document"),
    ] {
        let error = parse(text)
            .and_then(|policy| policy.validate())
            .expect_err(text)
            .to_string();
        let placed = error.starts_with(&format!("/etc/ams/policy.yaml:{line}: "));
        assert!(
            placed && error.contains(fix) && !error.contains("hunter2"),
            "{text}: {error}"
        );
    }
}

#[test]
fn every_preset_is_read_once() {
    for name in PresetName::built_in() {
        assert!(!name.preset().description.is_empty(), "{name}");
        assert!(std::ptr::eq(name.preset(), name.preset()), "{name}");
    }
}

#[test]
fn an_own_preset_is_kept_once_until_its_file_changes() {
    let directory = tempfile::tempdir().unwrap();
    let policy = directory.path().join("policy.yaml");
    let presets = Policy::presets_beside(&policy);
    std::fs::create_dir(&presets).unwrap();
    let read = |text: &str| {
        std::fs::write(presets.join("ours.yaml"), text).unwrap();
        Presets::beside(&policy).named("ours").unwrap().preset()
    };
    assert!(std::ptr::eq(read("description: a"), read("description: a")));
    assert_eq!(read("description: b").description, "b");
}

#[test]
fn an_agent_has_no_read_form() {
    for agent in ["claude", "codex", "gemini", "opencode", "aider"] {
        let known = Presets::default();
        assert!(known.agent(agent).is_some() && known.named(&format!("{agent}:read")).is_err());
    }
}

#[test]
fn no_read_form_takes_an_upload() {
    for name in PresetName::built_in().filter_map(PresetName::read_form) {
        let hosts = name.preset().hosts.iter();
        for host in hosts.filter(|host| host.risk == Risk::Upload) {
            for rule in host.rules(true).unwrap() {
                let requests = rule.requests().unwrap();
                let fetches = requests.paths().count() > 0
                    && requests.paths().all(|p| p.ends_with("/git-upload-pack"));
                assert!(requests.only_reads() || fetches, "{name}: {rule}");
            }
        }
    }
}

#[test]
fn suggestions_leave_out_what_the_work_did_not_need() {
    let event = |host: &str, port, protocol, remedy: &str| Event {
        remedy: Some(remedy.to_owned()),
        ..Event::now(Verdict::Unlisted, host.to_owned(), port, protocol)
    };
    let events = [
        event("db.test", None, Protocol::Dns, "db.test"),
        event("db.test", Some(5432), Protocol::Tcp, "db.test:5432"),
        event("a.test", None, Protocol::Dns, "a.test"),
        event("a.test.corp.test", None, Protocol::Dns, "a.test.corp.test"),
        event("h3.test", Some(443), Protocol::Udp, "udp://h3.test:443"),
        event("h3.test", Some(443), Protocol::Tcp, "h3.test"),
        event(
            "proxy.golang.org",
            Some(443),
            Protocol::Tcp,
            "proxy.golang.org",
        ),
        event("sum.golang.org", Some(443), Protocol::Tcp, "sum.golang.org"),
        event(
            "codeload.github.com",
            Some(443),
            Protocol::Tcp,
            "codeload.github.com",
        ),
        event(
            "169.254.169.254",
            Some(80),
            Protocol::Tcp,
            "169.254.169.254",
        ),
    ];
    let suggestion = Suggestion::new(events.into_iter(), &Nowhere);
    let allow: Vec<_> = suggestion.allow.iter().map(ToString::to_string).collect();
    assert_eq!(
        allow,
        ["a.test", "codeload.github.com", "db.test:5432", "h3.test"]
    );
    assert_eq!(suggestion.presets, ["go"]);
    assert!(suggestion.left_out.contains_key("169.254.169.254"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_policy_is_read_or_refused_with_a_line(at in 0..EXAMPLE.len() - 9, cut in 0..9_usize, junk in "[-:*&!|>'\"\\[\\]{},#\n é]{0,4}") {
        let text = [&EXAMPLE[..at], &junk, &EXAMPLE[at + cut..]].concat();
        if let Err(error) = parse(&text).and_then(|policy| policy.validate()) {
            let placed = |problem: &Problem| (1..=text.lines().count() + 1).contains(&problem.line);
            prop_assert!(matches!(&error, PolicyError::Invalid(all) if all.iter().all(placed)), "{}", error);
        }
    }
}
