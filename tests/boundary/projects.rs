//! Ordinary development, under the default file rules.

use lab::{Lab, tools};

#[test]
fn cargo_builds_and_tests_a_crate() {
    let lab = Lab::as_user();
    lab.rust();
    lab.repo();
    lab.commit(&[
        (".gitignore", "target\nCargo.lock\n"),
        ("Cargo.toml", "[package]\nname = \"sum\"\nedition = \"2021\"\n"),
        ("build.rs", "fn main() {}"),
        ("src/lib.rs", "/// ```\n/// assert_eq!(sum::sum(1, 2), 3);\n/// ```\npub fn sum(a: u8, b: u8) -> u8 { a + b }\n#[test] fn adds() { assert_eq!(sum(2, 2), 4) }"),
    ]);
    let run = lab.attempt("", "cargo test").run().ok().nothing_denied();
    assert_eq!(run.stdout.matches("1 passed").count(), 2, "{run}");
    assert!(run.record()["branch"].is_null());
}

#[test]
fn npm_installs_and_tests_a_package_that_serves_on_loopback() {
    let lab = Lab::as_user();
    lab.npm_package("left");
    lab.repo();
    lab.commit(&[
        (
            "package.json",
            r#"{"name": "app", "scripts": {"test": "node --test"}}"#,
        ),
        (
            "app.test.js",
            "require('left');
            require('node:test')('serves', async () => {
              const server = require('http').createServer((_, reply) => reply.end('hi')).listen(0);
              const reply = await fetch(`http://localhost:${server.address().port}`);
              require('assert').equal(await reply.text(), 'hi');
              server.close(); server.closeAllConnections();
            });",
        ),
    ]);
    let script = "npm install --registry https://npm.test --no-audit left && npm test";
    lab.attempt("--allow npm.test", script)
        .run()
        .ok()
        .prints("pass 1");
}

#[test]
fn pytest_runs_in_a_new_virtualenv() {
    let lab = Lab::as_user();
    let wheels = lab.tool(&tools::PYTEST_WHEELS);
    lab.policy(&format!("files: {{read: [{wheels:?}]}}"));
    lab.write(
        "work/test_pool.py",
        "import multiprocessing\ndef test_pool(tmp_path):\n    (tmp_path / 'x').write_text('x')\n    \
         with multiprocessing.Pool(2) as pool:\n        assert pool.map(abs, [-1, -2]) == [1, 2]\n",
    );
    let script = format!(
        "python3 -m venv .venv && .venv/bin/pip install -q --no-index --find-links {wheels:?} pytest && .venv/bin/pytest"
    );
    lab.attempt("", &script).run().ok().prints("1 passed");
}

#[test]
fn chromium_takes_a_screenshot_with_its_own_sandbox_on_and_off() {
    let lab = Lab::as_user();
    lab.write("work/index.html", r#"<body style="background: teal"><img src="http://other.test/x.png"><h1>Served inside</h1>"#);
    for flags in ["", "--no-sandbox"] {
        let script = format!(
            "python3 -m http.server 8000 2> log & curl -s --retry 20 --retry-connrefused localhost:8000/ > /dev/null
            chromium --headless --disable-gpu {flags} --screenshot=shot.png http://localhost:8000/index.html"
        );
        lab.attempt("", &script).run().ok().denied("other.test");
        assert!(lab.read("work/log").contains("GET /index.html"));
        let shot = std::fs::read(lab.path("work/shot.png")).unwrap();
        assert!(shot.starts_with(b"\x89PNG") && shot.len() > 2000);
        std::fs::remove_file(lab.path("work/shot.png")).unwrap();
    }
    assert!(!lab.was_queried("other.test"));
}
