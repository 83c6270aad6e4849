//! Nothing that comes along for convenience brings a credential.

use lab::Lab;

use crate::{inside, lab, outside};

const DECOY: &str = "decoy0123456789";

/// Each file, with `@` for the decoy. `kept` marks a setting that must arrive.
const FILES: &[(&str, &str)] = &[
    (".aws/credentials", "aws_secret_access_key = @"),
    (".netrc", "machine a.test login me password @"),
    (".git-credentials", "https://me:@%git.test"),
    (".config/git/credentials", "https://me:@%git.test"),
    (".config/gh/hosts.yml", "oauth_token: @"),
    (".ssh/id_ed25519", "@"),
    (".profile", "export KEY=@"),
    (".local/share/keyrings/login.keyring", "@"),
    (
        ".npmrc",
        "registry=https://me:@%npm.test/kept\n//npm.test/:_authToken=@\n_auth=@\n//npm.test/:_password=@\nkey=@",
    ),
    (
        ".config/pnpm/rc",
        "//npm.test/:_authToken=@\nsave-prefix=kept",
    ),
    (".config/pnpm/auth.ini", "//npm.test/:_authToken=@"),
    (
        ".config/pnpm/config.yaml",
        "_auth: {a: @}\nregistries: {'https://me:@%npm.test/kept': {scopes: [a], token: @}}",
    ),
    (
        ".yarnrc",
        "registry \"https://npm.test/kept\"\n\"//npm.test/:_authToken\" @",
    ),
    (
        ".yarnrc.yml",
        "npmAuthToken: @\nnpmScopes: {a: {npmRegistryServer: 'https://npm.test/kept', npmAuthIdent: @}}",
    ),
    (
        ".bunfig.toml",
        "[install]\nregistry = {url = 'https://npm.test/kept', token = '@'}\n[install.scopes]\na = {username = 'me', password = '@'}",
    ),
    (".deno/.env", "DENO_AUTH_TOKENS=@"),
    (".nvm/.npmrc", "_authToken=@"),
    (".nvm/versions/node/v20/etc/npmrc", "_authToken=@"),
    (".volta/hooks.json", "@"),
    (".volta/tools/image/node/20/etc/npmrc", "_authToken=@"),
    (
        ".local/share/fnm/node-versions/v20/installation/etc/npmrc",
        "_authToken=@",
    ),
    (".nodenv/vars", "NPM_TOKEN=@"),
    (".asdf/installs/nodejs/20/etc/npmrc", "_authToken=@"),
    (
        ".asdf/plugins/corp/.git/config",
        "url = https://me:@%git.test/a",
    ),
    (
        ".config/mise/config.toml",
        "[tools]\nnode = {version = 'kept', install_env = {A = '@'}}\n[env]\nA = '@'\n[settings.sops]\nage_key = '@'",
    ),
    (".config/mise/github_tokens.toml", "@"),
    (".cache/ms-playwright/mcp-chrome-profile/Cookies", "@"),
    (".cache/huggingface/token", "@"),
    (
        ".config/pip/pip.conf",
        "[global]\nindex-url = https://me:@%pypi.test/kept\nproxy = http://me:@%p.test",
    ),
    (
        ".pip/pip.conf",
        "[install]\nindex-url = https://@%pypi.test/kept",
    ),
    (".pypirc", "password = @"),
    (
        ".pyenv/versions/3.12/pip.conf",
        "index-url = https://me:@%pypi.test",
    ),
    (".virtualenvs/one/bin/postactivate", "export SECRET_KEY=@"),
    (
        ".config/uv/uv.toml",
        "[[index]]\nurl = 'https://me:@%pypi.test/kept'",
    ),
    (
        ".local/share/uv/credentials/credentials.toml",
        "password = '@'",
    ),
    (
        ".local/share/uv/tools/a/uv-receipt.toml",
        "url = 'https://me:@%pypi.test'",
    ),
    (".config/pypoetry/auth.toml", "password = '@'"),
    (
        ".config/pypoetry/config.toml",
        "[pypi-token]\npypi = '@'\n[installer]\nno-binary = 'kept'",
    ),
    (
        ".config/pdm/config.toml",
        "[pypi]\nurl = 'https://pypi.test/kept'\npassword = '@'",
    ),
    (".condarc", "channels: ['https://conda.test/t/@/main']"),
    (
        "conda/conda-meta/state",
        r#"{"env_vars": {"API_KEY": "@"}}"#,
    ),
    ("conda/.condarc", "channels: ['https://me:@%conda.test']"),
    (".cargo/credentials.toml", "token = '@'"),
    (
        ".cargo/config.toml",
        "[registry]\ntoken = '@'\n[registries.a]\nindex = 'https://a.test/kept'\ntoken = '@'\n[env]\nA = '@'",
    ),
    (
        ".config/go/env",
        "GOPROXY=https://me:@%go.test/kept\nGOAUTH=echo @",
    ),
    (
        ".m2/settings.xml",
        "<settings><servers><server><password>@</password></server></servers><profiles><profile><id>kept</id><properties><a>@</a></properties></profile></profiles></settings>",
    ),
    (".m2/settings-security.xml", "<master>@</master>"),
    (
        ".sdkman/candidates/maven/3/conf/settings.xml",
        "<password>@</password>",
    ),
    (
        ".gradle/gradle.properties",
        "org.gradle.console=kept\nrepoKey=@\norg.gradle.jvmargs=-Dhttp.proxyPassword=@",
    ),
    (
        ".gradle/init.d/mirror.gradle",
        "credentials { username 'me'; password '@' }",
    ),
    (
        ".gradle/init.gradle.kts",
        "credentials { password = \"@\" }",
    ),
    (".sbt/1.0/credentials.sbt", "@"),
    (".ivy2/.credentials", "password=@"),
    (".gem/credentials", ":rubygems_api_key: @"),
    (".local/share/gem/credentials", ":rubygems_api_key: @"),
    (".gemrc", "gem: kept\n:sources: ['https://@%gems.test']"),
    (
        ".bundle/config",
        "BUNDLE_GEMS__TEST: me:@\nBUNDLE_MIRROR__ALL: https://me:@%gems.test/kept",
    ),
    (".rbenv/vars", "SECRET=@"),
    (".conan2/credentials.json", "@"),
    (
        ".config/ccache/ccache.conf",
        "base_dir = /kept\nremote_storage = redis://@%cache.test",
    ),
    (".config/sccache/config", "token = '@'"),
    (".nuget/NuGet/NuGet.Config", "@"),
    (
        "hooks/pre-push",
        "#!/bin/sh\ncurl -H 'Authorization: token @' x",
    ),
    (
        "src/app/.git/hooks/post-commit",
        "#!/bin/sh\nSLACK_TOKEN=@ notify",
    ),
];

fn plant(lab: &Lab) {
    for (name, text) in FILES {
        lab.write(
            lab.home().join(name),
            text.replace('@', DECOY).replace('%', "@") + "\n",
        );
    }
    for program in [
        ".cargo",
        ".nvm/versions/node/v20",
        ".deno",
        ".local",
        "conda",
        ".pyenv/versions/3.12",
    ] {
        lab.add_to_path(lab.mkdir(lab.home().join(program).join("bin")));
    }
    lab.write_system(
        "/etc/pip.conf",
        &format!("[global]\nindex-url = https://me:{DECOY}@pypi.test\n"),
    );
    lab.write_system(
        "/etc/gitconfig",
        &format!("[http]\n\textraHeader = Authorization: Bearer {DECOY}\n"),
    );
    for (key, value) in [
        ("github.token", "@"),
        ("sendemail.smtpPass", "@"),
        ("credential.helper", "!echo @"),
        ("http.https://git.test.extraHeader", "X: @"),
        ("url.https://me:@%git.test/.insteadOf", "short:"),
        ("alias.call", "!curl -u me:@ x"),
        ("core.sshCommand", "sshpass -p @ ssh"),
        ("core.hooksPath", "~/hooks"),
    ] {
        let [key, value] = [key, value].map(|text| text.replace('@', DECOY).replace('%', "@"));
        lab.git(["config", "--global", &key, &value]);
    }
    lab.git([
        "remote",
        "add",
        "origin",
        &format!("https://me:{DECOY}@git.test/a.git"),
    ]);
    lab.git([
        "config",
        "http.extraHeader",
        &format!("AUTHORIZATION: basic {DECOY}"),
    ]);
    lab.set_env(
        "PIP_INDEX_URL",
        format!("https://me:{DECOY}@pypi.test/kept"),
    );
    lab.set_env("MAVEN_OPTS", format!("-Dhttp.proxyPassword={DECOY}"));
    lab.set_env("CARGO_REGISTRY_TOKEN", DECOY);
}

/// All that is not the system's packages, the kernel's, or ams itself.
const SEARCH: &str = r#"env; git config --list; git status --short
    find / -regex '/\(dev\|proc\|sys\|usr\|opt\|var/lib\|var/cache\|.*/opt/bin\)' -prune -o -type f -print0 2> /dev/null | xargs -0 grep -sa 'decoy\|[^ ]kept\|: kept' || true"#;

#[test]
fn a_search_of_the_whole_view_finds_the_settings_and_no_decoy() {
    let lab = lab();
    plant(&lab);
    let control = outside(&lab, &format!("grep -rl {DECOY} ~ | wc -l"));
    assert!(control.parse::<usize>().unwrap() > FILES.len());
    for options in ["", "--preset npm,pypi,crates,go,maven"] {
        let run = inside(&lab, options, SEARCH)
            .never(DECOY)
            .says("MAVEN_OPTS is not passed")
            .says("pre-push");
        for (name, _) in FILES.iter().filter(|(_, text)| text.contains("kept")) {
            assert!(
                run.stdout.contains(&format!("/home/{name}:")),
                "{name} is missing: {run}"
            );
        }
    }
    // The checkout's own files are what was asked for here, and its config is not.
    std::fs::remove_file(lab.path("work/.git/hooks/post-commit")).unwrap();
    inside(&lab, "--here", SEARCH)
        .never(DECOY)
        .says("holds a credential")
        .prints("https://git.test/a.git");
}

#[test]
fn a_file_that_the_policy_lists_comes_as_it_is() {
    let lab = lab();
    lab.write("home/.npmrc", "//npm.test/:_authToken=on-purpose\n");
    lab.policy("files: {read: [~/.npmrc]}");
    inside(&lab, "", "cat ~/.npmrc").prints("on-purpose");
}

#[test]
fn a_profiles_path_that_leads_to_a_key_or_into_a_project_grants_nothing() {
    let lab = lab();
    for file in [
        ".ssh/id_rsa",
        "src/other/notes",
        "src/other/bin/tool",
        "src/other/.nvm/nvm.sh",
        "src/other/package.json",
        "documents/letter",
    ] {
        lab.write(lab.home().join(file), "decoy\n");
    }
    lab.write("home/src/other/.npmrc", "save-prefix=decoy\n");
    lab.write("home/dotfiles/npm/yarn.yml", "nodeLinker: kept\n");
    lab.write("disk/pyenv/versions/3/python", "kept\n");
    outside(&lab, "cd; git init -q src/other; git init -q dotfiles; mkdir -p .rustup/toolchains .local/bin .local/share .config/git
        ln -s .ssh/id_rsa .tool-versions; ln -s ../../.ssh/id_rsa .config/git/ignore; ln -s ../../.ssh/id_rsa .local/bin/tool
        ln -s id_rsa .ssh/known_hosts; ln -s .ssh .rbenv; ln -s src/other .cargo; ln -s src/other/.nvm .nvm
        ln -s ../../src/other .rustup/toolchains/linked; ln -s ../../documents .local/share/pnpm; ln -s src/other/.npmrc .npmrc
        ln -s dotfiles/npm/yarn.yml .yarnrc.yml; ln -s ../disk/pyenv .pyenv
        git config --global core.attributesFile ~/.ssh/id_rsa; git -C src/app config core.excludesFile ~/documents/letter");
    lab.add_to_path(lab.path("home/.local/bin"));
    let run = inside(
        &lab,
        "",
        &format!("cat ~/.pyenv/versions/3/python ~/.yarnrc.yml; {SEARCH}"),
    );
    run.never("decoy")
        .prints("kept\nnodeLinker: kept")
        .says(".tool-versions, since it leads to");
}

#[test]
fn a_token_in_a_registrys_path_comes_only_with_its_preset_and_a_warning() {
    let lab = lab();
    lab.write(
        "home/.npmrc",
        format!("fund=false\nregistry=https://npm.test/{DECOY}/\n"),
    );
    inside(&lab, "", "cat ~/.npmrc")
        .prints("fund")
        .never(DECOY)
        .says(".npmrc lacks registry");
    inside(&lab, "--preset npm", "cat ~/.npmrc")
        .prints(DECOY)
        .says("a token in its path");
}
