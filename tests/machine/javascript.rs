//! npm, pnpm and yarn.

use lab::{CA_BUNDLE, Lab, tools};

use crate::{as_outside, changed, downloads, inside, lab, outside};

fn lab_with_packages(tool: &tools::Tool) -> Lab {
    let lab = lab();
    lab.tool(tool);
    for name in ["one", "two", "three", "four"] {
        lab.npm_package(name);
    }
    lab.write(
        "home/.npmrc",
        "registry=https://npm.test/\nupdate-notifier=false\n",
    );
    lab.commit(&[(".gitignore", "node_modules\n"), ("package.json", "{}\n")]);
    lab
}

#[test]
fn pnpm_takes_the_users_modules_leaves_them_usable_and_downloads_once() {
    for pnpm in [tools::PNPM, tools::PNPM_10] {
        let lab = lab_with_packages(&pnpm);
        outside(&lab, "pnpm add one; git add -A; git commit -qm one");
        for _ in 0..2 {
            let run = inside(
                &lab,
                "--preset npm",
                r#"pnpm add two; node -p 'require("one") + require("two")'"#,
            );
            assert_eq!(
                changed(&lab, &run.prints("onetwo")),
                "package.json\npnpm-lock.yaml"
            );
        }
        assert_eq!(downloads(&lab, "npm.test", "two/-/package-1.0.0.tgz"), 1);

        inside(&lab, "--here --preset npm", "pnpm add three");
        let used = outside(
            &lab,
            r#"pnpm add four > /dev/null; node -p 'require("three") + require("four")'; ls -A"#,
        );
        assert!(
            used.starts_with("threefour") && !used.contains("store"),
            "{used}"
        );
    }
}

#[test]
fn pnpms_own_registries_are_followed_and_its_global_programs_run() {
    let lab = lab_with_packages(&tools::PNPM);
    lab.write("home/.npmrc", "registry=https://other.test/\n");
    for config in [
        "registry: https://npm.test/",
        "registries: {default: 'https://npm.test/'}",
    ] {
        lab.write("home/.config/pnpm/config.yaml", config);
        inside(
            &lab,
            "--preset npm",
            r#"pnpm add one; node -p 'require("one")'"#,
        )
        .prints("one\n")
        .nothing_denied();
    }
    lab.write(
        "home/tool/package.json",
        r#"{"name": "tool", "version": "1.0.0", "bin": "cli"}"#,
    );
    lab.write(
        "home/tool/cli",
        "#!/usr/bin/env node\nconsole.log('global')\n",
    );
    lab.set_env(
        "PNPM_HOME",
        lab.path("home/.local/share/pnpm").to_str().unwrap(),
    );
    lab.add_to_path(lab.path("home/.local/share/pnpm/bin"));
    outside(&lab, "cd ~/tool; pnpm pack; pnpm add -g ./tool-1.0.0.tgz");
    as_outside(&lab, "", "tool", "global");
}

#[test]
fn yarn_uses_the_registry_of_the_npmrc_and_its_own_is_open_too() {
    let lab = lab_with_packages(&tools::YARN);
    as_outside(
        &lab,
        "--preset npm",
        r#"yarn -s add one 2> /dev/null; node -p 'require("one")'"#,
        "one",
    );
    // ams asks no program in a node_modules/.bin, which may be a repository's.
    let own = outside(
        &lab,
        "cd /; ln -s $(command -v yarn) $(dirname $(command -v ams)); yarn config get registry",
    );
    lab.ams(&format!("check --preset npm {own}")).run().ok();
}

#[test]
fn a_cafile_in_the_npmrc_does_not_break_an_inspected_registry() {
    let lab = lab_with_packages(&tools::YARN);
    let bundle = lab.write(
        "home/company.pem",
        lab.sh(&format!("cat {CA_BUNDLE}")).run().stdout,
    );
    // Nothing else trusts the company's CA.
    lab.write_system(CA_BUNDLE, "");
    lab.write(
        "home/.npmrc",
        format!(
            "registry=https://npm.test/\ncafile={}\nsave-exact=true\n",
            bundle.display()
        ),
    );
    let script = r#"npm install --silent --no-audit one; node -p 'require("./package.json").dependencies.one'"#;
    as_outside(&lab, "--preset npm:read", script, "1.0.0");
}
