//! Real package clients, through their presets, against the lab's mirrors.

use lab::Lab;
use serde_json::json;

use crate::support::{allows, rules};

const PIP_CONF: &str = "home/.config/pip/pip.conf";

fn sha256(lab: &Lab, file: &std::path::Path) -> String {
    lab.cmd("sha256sum").arg(file).run().ok().stdout[..64].to_owned()
}

#[test]
fn npm_installs_from_the_callers_registry_without_the_callers_token() {
    let lab = Lab::new();
    lab.npm_package("tiny");
    lab.write("home/.npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=hunter2\n@corp:registry=https://dl.test/\n");
    lab.write("work/package.json", "{}");
    let install = "npm install --no-audit --fetch-retries 0 tiny && node -p 'require(\"tiny\")' && cat ~/.npmrc";

    lab.attempt("", "curl -fsS https://npm.test/tiny/")
        .run()
        .fails()
        .denied("npm.test");
    assert!(lab.hits("npm.test").is_empty());
    lab.attempt("--preset npm", install)
        .run()
        .ok()
        .prints("tiny\n")
        .never("hunter2")
        .nothing_denied();
    assert_eq!(
        rules(&lab, "--preset npm"),
        ["allow dl.test", "allow npm.test"]
    );
}

#[test]
fn without_settings_the_client_is_asked_once_for_its_default() {
    let lab = Lab::new();
    let asked = lab.path("asked");
    let script = format!(
        "#!/bin/sh\necho \"$PWD $*\" >> {}\necho https://npm.test/\n",
        asked.display()
    );
    lab.write("opt/bin/npm", script);
    lab.write("opt/bin/yarn", "#!/bin/sh\necho https://dl.test\n");
    let channels = json!({"channels": ["https://api.test/t/hunter2/main/linux-64", "https://api.test/t/hunter2/main/noarch"]});
    lab.write("opt/bin/conda", format!("#!/bin/sh\necho '{channels}'\n"));

    assert!(allows(&lab, "npm.test --preset npm") && allows(&lab, "dl.test --preset npm"));
    assert_eq!(lab.read(asked), "/ config get registry\n");
    lab.attempt("--preset conda", "cat ~/.condarc")
        .run()
        .ok()
        .prints("https://api.test/main")
        .never("hunter2");
}

#[test]
fn pip_installs_from_the_file_host_that_its_index_names() {
    let lab = Lab::new();
    lab.python_package("tiny");
    lab.publish(
        "pypi.test",
        "simple/index.html",
        "<a href=\"tiny/\">tiny</a>",
    );
    lab.write(PIP_CONF, "[global]\nindex-url = https://pypi.test/simple\n");

    lab.ams("check files.pypi.test --preset pypi")
        .run()
        .exits(1)
        .says("cache is empty");
    assert!(lab.hits("pypi.test").is_empty());
    let install = "python3 -m pip install -q --target lib tiny && cd lib && python3 -c 'import tiny; print(tiny.NAME)'";
    lab.attempt("--preset pypi", install)
        .run()
        .ok()
        .prints("tiny")
        .nothing_denied();

    let asked = lab.hits("pypi.test").len();
    lab.attempt("--preset pypi", "true").run().ok();
    assert_eq!(
        rules(&lab, "--preset pypi"),
        ["allow files.pypi.test", "allow pypi.test"]
    );
    assert_eq!(lab.hits("pypi.test").len(), asked);
}

fn cargo_mirror(lab: &Lab, download: &str) {
    lab.web();
    lab.publish(
        "api.test",
        "config.json",
        json!({"dl": download, "api": "https://other.test"}).to_string(),
    );
    let config = "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+https://api.test/'\n";
    lab.write("home/.cargo/config.toml", config);
}

#[test]
fn cargo_fetches_through_source_replacement_and_cannot_reach_the_api() {
    let lab = Lab::new();
    cargo_mirror(&lab, "https://dl.test/crates");
    let manifest =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    lab.write("srv/tiny-1.0.0/Cargo.toml", manifest("tiny"));
    lab.write("srv/tiny-1.0.0/src/lib.rs", "");
    let archive = lab.publish("dl.test", "crates/tiny/1.0.0/download", "");
    lab.cmd("tar")
        .dir(lab.path("srv"))
        .arg("czf")
        .arg(&archive)
        .arg("tiny-1.0.0")
        .run()
        .ok();
    let entry = json!({"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(&lab, &archive)});
    lab.publish("api.test", "ti/ny/tiny", entry.to_string());
    lab.write(
        "work/Cargo.toml",
        manifest("app") + "[dependencies]\ntiny = '1'\n",
    );
    lab.write("work/src/lib.rs", "");
    lab.rust();

    lab.attempt("--preset crates", "cargo fetch")
        .run()
        .ok()
        .says("Downloaded tiny")
        .nothing_denied();
    assert_eq!(
        rules(&lab, "--preset crates"),
        ["allow api.test", "allow dl.test"]
    );
}

#[test]
fn a_public_registry_cannot_send_downloads_to_a_local_address() {
    let lab = Lab::new();
    cargo_mirror(&lab, "https://127.0.0.1:8443/crates");
    lab.attempt("--preset crates", "true")
        .run()
        .ok()
        .says("loopback address 127.0.0.1:8443, which stays closed");
    assert_eq!(rules(&lab, "--preset crates"), ["allow api.test"]);
}

#[test]
fn a_registry_whose_certificate_does_not_verify_names_no_host() {
    let lab = Lab::new();
    cargo_mirror(&lab, "https://dl.test/crates");
    let stranger = lab.certificate(&["stranger.test"]).certificate;
    let attempt = lab
        .attempt("--preset crates", "true")
        .env("SSL_CERT_FILE", stranger);
    attempt
        .env("SSL_CERT_DIR", lab.mkdir("no-roots"))
        .run()
        .ok()
        .says("download host of api.test is not known");
    assert_eq!(rules(&lab, "--preset crates"), ["allow api.test"]);
}

#[test]
fn apt_downloads_from_the_machines_mirror_by_default() {
    let lab = Lab::new();
    lab.web();
    let control = "Package: tiny\nVersion: 1.0\nArchitecture: all\nMaintainer: Lab <lab@example.com>\nDescription: tiny\n";
    lab.write("srv/tiny/DEBIAN/control", control);
    let deb = lab.publish("dl.test", "os/tiny_1.0_all.deb", "");
    lab.cmd("dpkg-deb")
        .arg("--build")
        .arg(lab.path("srv/tiny"))
        .arg(&deb)
        .run()
        .ok();
    let (size, sum) = (deb.metadata().unwrap().len(), sha256(&lab, &deb));
    lab.publish(
        "dl.test",
        "os/Packages",
        format!("{control}Filename: tiny_1.0_all.deb\nSize: {size}\nSHA256: {sum}\n"),
    );
    lab.write_system(
        "/etc/apt/sources.list.d/lab.sources",
        "Types: deb\nURIs: http://dl.test/os\nSuites: ./\nTrusted: yes\n",
    );
    let download = "mkdir -p $TMPDIR/lists/partial
        apt=\"apt-get -o Dir::State::Lists=$TMPDIR/lists -o Dir::Cache=$TMPDIR -o Dir::State::Status=/dev/null \
            -o APT::Sandbox::User=root -o Acquire::Retries=0 -o Acquire::EnableSrvRecords=false\"
        $apt update && $apt download tiny && dpkg-deb -f tiny_1.0_all.deb Package";

    lab.policy("network: {os_packages: false}");
    lab.attempt("", download).run().fails().denied("dl.test");
    assert!(lab.hits("dl.test").is_empty());
    lab.policy("");
    lab.attempt("", download)
        .run()
        .ok()
        .prints("tiny\n")
        .nothing_denied();
}

#[test]
fn a_default_rule_does_not_undo_a_read_only_preset() {
    let lab = Lab::new();
    lab.repo();
    lab.git([
        "remote",
        "add",
        "origin",
        "https://github.com/acme/shop.git",
    ]);
    lab.write("home/.npmrc", "registry=https://npm.test/repository/npm/\n");
    lab.write_system(
        "/etc/apt/sources.list",
        "deb https://npm.test/repository/apt stable main\n",
    );
    lab.policy("network: {presets: ['npm:read', 'github:read']}");
    for (request, expected) in [
        ("GET https://npm.test/repository/npm/tiny", true),
        (
            "POST https://npm.test/repository/npm/-/npm/v1/security/advisories/bulk",
            true,
        ),
        ("PUT https://npm.test/repository/npm/tiny", false),
        (
            "POST https://github.com/acme/shop.git/git-upload-pack",
            true,
        ),
        (
            "POST https://github.com/acme/shop.git/git-receive-pack",
            false,
        ),
        ("POST https://api.github.com/gists", false),
    ] {
        assert_eq!(allows(&lab, &format!("'{request}'")), expected, "{request}");
    }
    lab.ams("check npm.test --allow npm.test")
        .run()
        .ok()
        .says("another rule allows them all");
}

#[test]
fn a_variable_in_a_registry_path_stays_unexpanded() {
    let lab = Lab::new();
    lab.write(
        "home/.npmrc",
        "registry=https://u:${TOKEN}@npm.test/t/${TOKEN}/\n@a:registry=${WHOLE}\n@b:registry=https://${HOST}/npm/\n",
    );
    lab.set_env("TOKEN", "hunter2");
    lab.set_env("WHOLE", "https://dl.test/hunter2/");
    lab.set_env("HOST", "api.test");
    lab.attempt("--preset npm", "cat ~/.npmrc")
        .run()
        .ok()
        .prints("registry=https://npm.test/t/${TOKEN}/\n")
        .prints("@a:registry=${WHOLE}\n")
        .prints("@b:registry=https://api.test/npm/\n")
        .never("hunter2");
    lab.ams("policy show --preset npm:read")
        .run()
        .ok()
        .never("hunter2");
    assert!(allows(
        &lab,
        "https://npm.test/t/hunter2/tiny --preset npm:read"
    ));
}

#[test]
fn a_token_that_is_only_named_comes_in_and_a_fallback_value_does_not() {
    let lab = Lab::new();
    lab.write(
        "home/.npmrc",
        "registry=https://npm.test/\n//npm.test/:_authToken=${A}\n//dl.test/:_authToken=${B:-hunter2}\n",
    );
    lab.attempt("--preset npm", "cat ~/.npmrc")
        .run()
        .ok()
        .prints("//npm.test/:_authToken=${A}\n")
        .never("hunter2");
}

#[test]
fn settings_are_read_as_their_clients_read_them_and_a_pipe_is_not_waited_for() {
    let lab = Lab::new();
    lab.write(
        PIP_CONF,
        "[global]\n  timeout=60\n  Index_URL=http://pypi.test/simple\n",
    );
    lab.write("home/.yarnrc", "\"registry\" \"https://dl.test\"\n");
    lab.sh("mkfifo ~/.npmrc").run().ok();
    lab.set_env("NPM_CONFIG_REGISTRY", "https://npm.test/");
    let rules = rules(&lab, "--preset npm --preset pypi");
    for rule in ["allow dl.test", "allow npm.test", "allow pypi.test"] {
        assert!(rules.contains(&rule.to_owned()), "{rules:?}");
    }
}
