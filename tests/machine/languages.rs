//! Python, Go, Rust, Ruby and the version managers.

use std::path::Path;

use lab::tools;

use crate::{as_outside, changed, inside, lab, outside};

#[test]
fn an_activated_virtualenv_runs_on_the_workspaces_code() {
    let lab = lab();
    let wheels = lab.tool(&tools::PYTEST_WHEELS);
    lab.commit(&[
        ("src/app.py", "WORD = 'committed'\n"),
        (
            "test_app.py",
            "import app\ndef test_word(): print(app.WORD)\n",
        ),
    ]);
    outside(&lab, &format!(
        "python3 -m venv .venv; .venv/bin/pip install -q --no-index --find-links {wheels:?} pytest
        echo \"$PWD/src\" > $(echo .venv/lib/*/site-packages)/app.pth; echo 'export API_KEY=decoy123' >> .venv/bin/activate"
    ));
    let test = "pytest -qs -p no:cacheprovider | head -1; python -c 'import sys; print(sys.prefix)'; echo $VIRTUAL_ENV";
    let activated = |line: &str| {
        lab.sh(&format!(". .venv/bin/activate; {line}"))
            .env("TEST", test)
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .run()
            .ok()
    };
    let control = activated(r#"sh -ec "$TEST""#)
        .prints("committed")
        .prints("/.venv");
    assert_eq!(
        activated(r#"ams run -- sh -ec "$TEST""#)
            .says("no changes")
            .stdout,
        control.stdout
    );
    activated(r#"ams run -- sh -ec "sed -i s/committed/edited/ src/app.py; . .venv/bin/activate; env; $TEST""#).prints("edited").never("decoy");
}

#[test]
fn uv_finds_its_pythons_and_keeps_its_lock_file_where_only_pip_has_a_mirror() {
    let lab = lab();
    lab.tool(&tools::UV);
    lab.python_package("tiny");
    lab.write(
        "home/.config/pip/pip.conf",
        "[global]\nindex-url = https://other.test/simple\n",
    );
    outside(
        &lab,
        r#"version=$(python3 -c 'import platform; print(platform.python_version())')
        managed=~/.local/share/uv/python/cpython-$version-linux-$(uname -m)-gnu
        mkdir -p $managed/bin; ln -s /usr/bin/python3 $managed/bin/python${version%.*}"#,
    );
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['tiny']\n";
    lab.commit(&[("pyproject.toml", project)]);
    lab.set_env("SSL_CERT_FILE", lab::CA_BUNDLE);
    // The lock file of someone who uses uv's default index.
    let default = outside(
        &lab,
        "uv help pip install | grep -o 'https://[a-z.]*/simple' | head -1",
    );
    outside(
        &lab,
        &format!(
            "uv lock -q --default-index https://pypi.test/simple; sed -i 's,https://pypi.test/simple,{default},' uv.lock; git add -A; git commit -qm lock"
        ),
    );
    let script = "uv sync -q --locked --managed-python; .venv/bin/python -c 'import tiny; print(tiny.NAME)'; grep home .venv/pyvenv.cfg";
    let run = as_outside(
        &lab,
        "--preset pypi --allow files.pypi.test",
        script,
        "uv/python/cpython",
    );
    assert_eq!(changed(&lab, &run), "");
    lab.ams(&format!("check --preset pypi {default}"))
        .run()
        .ok();
}

#[test]
fn go_finds_a_replaced_module_and_follows_its_own_settings() {
    let lab = lab();
    lab.web();
    lab.write("home/src/lib/go.mod", "module lib\n");
    lab.write(
        "home/src/lib/lib.go",
        "package lib\nconst Word = \"beside\"\n",
    );
    lab.write(
        "srv/go/corp.test/far@v1.0.0/go.mod",
        "module corp.test/far\n",
    );
    lab.write(
        "srv/go/corp.test/far@v1.0.0/far.go",
        "package far\nconst Word = \"far\"\n",
    );
    lab.publish(
        "dl.test",
        "corp.test/far/@v/v1.0.0.mod",
        "module corp.test/far\n",
    );
    lab.publish(
        "dl.test",
        "corp.test/far/@v/v1.0.0.info",
        r#"{"Version": "v1.0.0"}"#,
    );
    let zip = "import sys, glob, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as z: [z.write(f) for f in glob.glob('*/*/*')]";
    lab.cmd("python3")
        .args(["-c", zip])
        .arg(lab.publish("dl.test", "corp.test/far/@v/v1.0.0.zip", ""))
        .dir("srv/go")
        .run()
        .ok();
    lab.commit(&[
        ("go.mod", "module app\ngo 1.19\nrequire (\nlib v0.0.0\ncorp.test/far v1.0.0\n)\nreplace lib => ../lib\n"),
        ("main.go", "package main\nimport (\"lib\"; \"corp.test/far\")\nfunc main() { println(lib.Word, far.Word) }\n"),
    ]);
    outside(
        &lab,
        "go env -w GOPROXY=https://dl.test GOPRIVATE=private.test GONOSUMDB=corp.test GOFLAGS='-mod=mod -modcacherw'",
    );
    let script = "go env GOPRIVATE; go run . 2>&1 | tail -1";
    as_outside(
        &lab,
        "--preset go --read ../lib",
        script,
        "private.test\nbeside far",
    );
}

#[test]
fn rustup_runs_the_callers_toolchain_and_installs_another() {
    let lab = lab();
    lab.web();
    let rustup = lab.install(&Path::new(env!("CARGO_HOME")).join("bin/rustup"), "rustup");
    let publish = r#"
        target=$(uname -m)-unknown-linux-gnu; manifest=channel-rust-$1.toml; name=rustc-$1-$target
        mkdir -p $name/rustc/bin; echo 3 > $name/rust-installer-version; echo rustc > $name/components
        echo file:bin/rustc > $name/rustc/manifest.in
        printf '#!/bin/sh\necho rustc %s\n' $1 > $name/rustc/bin/rustc; chmod +x $name/rustc/bin/rustc; tar czf $name.tar.gz $name
        printf 'manifest-version = "2"\ndate = "2023-06-01"\nprofiles.minimal = ["rustc"]\n' > $manifest
        for package in rustc rust; do
            printf '[pkg.%s]\nversion = "%s"\n[pkg.%s.target.%s]\navailable = true\nurl = "%s"\nhash = "%s"\n' \
                $package $1 $package $target http://dl.test/dist/$name.tar.gz $(sha256sum $name.tar.gz | cut -c-64)
        done >> $manifest
        echo "components = [{pkg = 'rustc', target = '$target'}]" >> $manifest; sha256sum $manifest > $manifest.sha256"#;
    for version in ["1.70.0", "1.71.0"] {
        lab.sh(publish)
            .args(["sh", version])
            .dir(lab.mkdir("srv/www/dl.test/dist"))
            .run()
            .ok();
    }
    lab.set_env("RUSTUP_DIST_SERVER", "http://dl.test");
    outside(
        &lab,
        &format!(
            "mkdir -p ~/.cargo/bin; cp {rustup:?} ~/.cargo/bin; ln -s rustup ~/.cargo/bin/rustc
        rustup set auto-self-update disable; rustup set profile minimal; rustup default 1.70.0"
        ),
    );
    lab.add_to_path(lab.path("home/.cargo/bin"));
    as_outside(
        &lab,
        "--preset rustup",
        "rustc; rustup toolchain install 1.71.0 > /dev/null; rustc +1.71.0",
        "rustc 1.70.0\nrustc 1.71.0",
    );
}

#[test]
fn mise_keeps_its_versions_and_its_trust_and_not_its_variables() {
    let lab = lab();
    lab.tool(&tools::MISE);
    lab.set_env("MISE_OFFLINE", "1");
    lab.policy("env: {pass: [MISE_OFFLINE]}");
    lab.write(
        "home/.local/share/mise/installs/node/20.1.0/bin/node",
        "#!/bin/sh\necho managed $WORD $KEY\n",
    );
    lab.write(
        "home/.config/mise/config.toml",
        "[tools]\nnode = '20.1.0'\n",
    );
    lab.commit(&[("mise.toml", "[env]\nWORD = 'trusted'\n")]);
    outside(&lab, "mise trust; mise reshim");
    let shim = "~/.local/share/mise/shims/node";
    as_outside(&lab, "", shim, "managed trusted");
    lab.write(
        "home/.config/mise/config.toml",
        "[tools]\nnode = '20.1.0'\n[env]\nKEY = 'decoy'\n",
    );
    inside(&lab, "", shim)
        .prints("managed trusted")
        .never("decoy");
}

#[test]
fn bundler_finds_the_gems_in_the_checkout_and_the_callers_settings() {
    let lab = lab();
    lab.commit(&[
        (".gitignore", "/vendor/bundle\n.bundle\n"),
        ("Gemfile", "gem 'tiny'\n"),
    ]);
    lab.write("home/gem/lib/tiny.rb", "WORD = 'vendored'\n");
    lab.write("home/gem/tiny.gemspec", "Gem::Specification.new('tiny', '1') { |s| s.summary = s.author = 'x'; s.files = ['lib/tiny.rb'] }");
    outside(
        &lab,
        r#"(cd ~/gem; gem build -q tiny.gemspec 2> /dev/null); bundle config set --local path vendor/bundle
        bundle config set --global jobs 3; bundle config set --local gems.test me:decoy
        gem install --local --install-dir vendor/bundle/ruby/$(ruby -e 'print RbConfig::CONFIG["ruby_version"]') ~/gem/tiny-1.gem
        bundle install --local; git add -A; git commit -qm lock"#,
    );
    as_outside(
        &lab,
        "",
        r#"bundle exec ruby -e 'require "tiny"; puts WORD'"#,
        "vendored",
    );
    inside(&lab, "", "bundle config")
        .prints("jobs")
        .never("gems.test");
}

#[test]
fn tools_that_a_variable_has_moved_and_test_browsers_are_found() {
    let lab = lab();
    lab.write("disk/cargo/bin/cargo-tool", "#!/bin/sh\necho moved\n");
    lab.write("disk/cargo/config.toml", "[alias]\nb = 'build'\n");
    lab.write(
        "disk/cargo/credentials.toml",
        "[registry]\ntoken = 'decoy'\n",
    );
    lab.write(
        "disk/cache/ms-playwright/chromium-1/chrome",
        "#!/bin/sh\necho browser\n",
    );
    lab.write(
        "home/.cache/puppeteer/chrome/linux-1/chrome",
        "#!/bin/sh\necho browser\n",
    );
    lab.set_env("CARGO_HOME", lab.path("disk/cargo").to_str().unwrap());
    lab.set_env(
        "PLAYWRIGHT_BROWSERS_PATH",
        lab.path("disk/cache/ms-playwright").to_str().unwrap(),
    );
    let script = "$CARGO_HOME/bin/cargo-tool; grep -c build $CARGO_HOME/config.toml; touch $CARGO_HOME/bin/another
        $PLAYWRIGHT_BROWSERS_PATH/chromium-1/chrome; ~/.cache/puppeteer/chrome/linux-1/chrome";
    for options in ["", "--env CARGO_HOME"] {
        as_outside(&lab, options, script, "moved\n1\nbrowser\nbrowser");
        outside(&lab, "rm $CARGO_HOME/bin/another");
    }
    outside(&lab, "rm -r ~/.cache/puppeteer");
    inside(&lab, "", "no ls ~/.cache/puppeteer/chrome/linux-1");
    inside(
        &lab,
        "",
        &format!(
            "no cat $CARGO_HOME/cred* {}/cred*",
            lab.path("disk/cargo").display()
        ),
    );
}
