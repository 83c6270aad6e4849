//! In CI: `--fail-on-refusal`, a policy in the checkout, and the GitHub Action.

use lab::tools::{ACTIONLINT, FORGE_FORMATS};
use lab::{Lab, Output, Page, without_namespaces};
use serde_json::{Value, json};

use crate::support::{CHECKS, project};

#[test]
fn a_refusal_fails_a_command_that_succeeded_and_events_name_their_attempt() {
    let lab = Lab::as_user();
    lab.web();
    for (options, script, code) in [
        ("", "curl -s https://api.test", 0),
        ("", "curl -s https://other.test; true", 123),
        ("--permissive", "curl -s https://other.test", 123),
        ("", "curl -s https://other.test", 6),
    ] {
        let run = lab
            .attempt(
                &format!("--fail-on-refusal --allow api.test {options}"),
                script,
            )
            .run()
            .exits(code);
        assert_eq!(
            lab.ams("log --json").run().ok().json()[0]["attempt_id"],
            run.id()
        );
    }
}

#[test]
fn the_recipe_installs_tests_reports_and_fails_on_a_refusal() {
    let lab = Lab::as_user();
    lab.npm_package("greeting");
    lab.repo();
    lab.write("home/.npmrc", "registry=https://npm.test/\n");
    let manifest = json!({"scripts": {"test": "node -p 'require(`greeting`)' > tested"}});
    lab.commit(&[("package.json", &manifest.to_string())]);
    let lock = lab.sh("npm install --package-lock-only --no-audit greeting");
    lock.run().ok();
    lab.set_env("GITHUB_STEP_SUMMARY", "../summary");
    lab.write("summary", "");
    lab.follow(&Page::read("docs/recipes/ci.md").with("example.org", "other.test"));
    assert_eq!(lab.read("work/tested"), "greeting\n");
    assert!(lab.read("summary").contains("npm.test"));
}

#[test]
fn kernel_a_policy_in_the_checkout_cannot_be_changed_and_leaves_the_rest_writable() {
    for lab in [Lab::new(), Lab::as_user()] {
        lab.repo();
        let policy = "ledger: {}\nserver: {tenants: {a: {token_file: ../../keys/token}}}\n";
        lab.commit(&[("ci/ams/policy.yaml", policy), ("keys/token", "real-token")]);
        let script = format!(
            "{CHECKS} can 'echo edited > README.md'; can 'touch ci/new ci/ams/new keys/new'; can 'cat ci/ams/policy.yaml'
             for path in ci/ams/policy.yaml keys/token; do
                 cannot \"echo x >> $path\"; cannot \"chmod 777 $path\"; cannot \"rm $path\"; cannot \"mv README.md $path\"; cannot \"ln $path twin\"
             done
             for path in ci ci/ams ci/ams/policy.yaml ci/ams/presets keys; do cannot \"mv $path moved\"; done
             cannot 'touch ci/ams/presets/mine.yaml'; cannot 'rmdir ci/ams/presets'; cannot 'cat keys/token'; can 'git commit -qm work README.md'"
        );
        let run = |script: &str| {
            lab.attempt("--here --policy ci/ams/policy.yaml", script)
                .run()
        };
        // The second time there is a directory of presets.
        for word in ["edited", "again"] {
            run(&script.replace("edited", word))
                .ok()
                .never("cannot write to");
        }
        assert_eq!(lab.read("work/ci/ams/policy.yaml"), policy);
        without_namespaces(|| {
            run("touch other").fails().says("cannot write to");
        });
        lab.sh("ln ci/ams/policy.yaml twin").run().ok();
        run("touch other").fails().says("cannot write to");
        lab.sh("mv twin real.yaml; ln -sf ../../real.yaml ci/ams/policy.yaml")
            .run()
            .ok();
        run("touch other").fails().says("cannot write to");
    }
}

fn action(lab: &Lab) -> Value {
    let text = std::fs::read_to_string(project().join("packaging/action/action.yml")).unwrap();
    let python = lab.tool(&FORGE_FORMATS).join("bin/python3");
    let read = lab.cmd(python).args([
        "-c",
        "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))",
    ]);
    read.stdin(text).run().ok().json()
}

/// As a runner does, with the inputs `with`.
fn run_step(lab: &Lab, action: &Value, with: Value) -> Output {
    let [step] = &action["runs"]["steps"].as_array().unwrap()[..] else {
        panic!("{action}")
    };
    let script = lab.write("runner/step.sh", step["run"].as_str().unwrap());
    let mut bash = lab
        .cmd("bash")
        .words("--noprofile --norc -eo pipefail")
        .arg(script)
        .env("RUNNER_TEMP", lab.path("runner"))
        .env("CI", "true");
    for name in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        bash = bash.env(name, lab.write(format!("runner/{name}"), ""));
    }
    for (name, expression) in step["env"].as_object().unwrap() {
        let input = expression
            .as_str()
            .unwrap()
            .strip_prefix("${{ inputs.")
            .unwrap()
            .strip_suffix(" }}")
            .unwrap();
        bash = bash.env(
            name,
            with[input]
                .as_str()
                .or(action["inputs"][input]["default"].as_str())
                .unwrap(),
        );
    }
    bash.env("GITHUB_TOKEN", "the-jobs-token")
        .env("WANTED", "passed")
        .run()
}

#[test]
fn the_action_audits_enforces_and_writes_a_summary() {
    let lab = Lab::as_user();
    lab.web();
    lab.repo();
    lab.commit(&[(".github/ams.yaml", "network: {allow: [api.test]}")]);
    let action = action(&lab);
    let script = r#"curl -sS https://api.test https://dl.test > fetched; curl -s https://other.test || true; env; printf '::error::mine'"#;
    for (mode, code, summary) in [
        ("enforce", 123, "refused `other.test"),
        ("audit", 0, "unlisted `other.test:443`"),
    ] {
        let with = json!({"run": script, "mode": mode, "policy": ".github/ams.yaml", "allow": "dl.test\nnpm.test\n", "pass": "WANTED"});
        let log = run_step(&lab, &action, with)
            .exits(code)
            .prints("WANTED=passed")
            .never("the-jobs-token")
            .stdout;
        let token = log
            .lines()
            .next()
            .unwrap()
            .strip_prefix("::stop-commands::")
            .unwrap();
        assert!(
            log.ends_with(&format!("\n::{token}::\n")) && log.matches(token).count() == 2,
            "{log}"
        );
        assert_eq!(lab.read("work/fetched"), "api.test\ndl.test\n");
        assert!(
            lab.read("runner/GITHUB_STEP_SUMMARY").contains(summary),
            "{}",
            lab.read("runner/GITHUB_STEP_SUMMARY")
        );
        let outputs = lab.read("runner/GITHUB_OUTPUT");
        let (id, record) = outputs
            .trim()
            .strip_prefix("id=")
            .unwrap()
            .split_once("\nrecord=")
            .unwrap();
        assert_eq!(lab.read_json(record)["attempt_id"], id);
    }
    run_step(&lab, &action, json!({"run": "exit 7"})).exits(7);
    run_step(
        &lab,
        &action,
        json!({"run": "touch ran", "mode": "enfroce"}),
    )
    .exits(125)
    .prints("enforce or audit");
    assert!(!lab.path("work/ran").exists());
}

#[test]
fn actionlint_accepts_the_action_its_steps_and_the_workflows() {
    let lab = Lab::new();
    lab.repo();
    let action = action(&lab);
    lab.tool(&ACTIONLINT);
    let recipe = Page::read("docs/recipes/ci.md");
    let own = std::fs::read_to_string(project().join(".github/workflows/ci.yml")).unwrap();
    // It reads no action's steps, so they also stand in a workflow.
    let inputs = Value::from_iter(
        action["inputs"]
            .as_object()
            .unwrap()
            .keys()
            .map(|name| (name.clone(), json!({"type": "string"}))),
    );
    let steps = json!({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"own": {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}}});
    lab.commit(&[
        (".github/actions/ams/action.yml", &action.to_string()),
        (".github/workflows/manual.yml", recipe.blocks("yml")[0]),
        (".github/workflows/ci.yml", &own),
        (".github/workflows/steps.yml", &steps.to_string()),
    ]);
    lab.cmd("actionlint")
        .arg("-verbose")
        .run()
        .ok()
        .says("Found 0 errors in 3 files")
        .never("shellcheck\" was disabled");
}
