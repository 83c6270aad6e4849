//! ams as users get it: the static binary, the .deb and `cargo install`.
//!
//! The builds are unoptimised, and share their dependencies with the tests' own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use lab::{Lab, Side};

use crate::containers::container;
use crate::server::{self, Client, ready, start_agent};

fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// Runs a script at the top of the checkout as its owner, so that root owns nothing that it builds.
fn build(script: &str) {
    let owner = target().metadata().unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .uid(owner.uid())
        .gid(owner.gid());
    // `cargo test` sets these for us. Build scripts watch them, and would all run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            shell.env_remove(name);
        }
    }
    shell.env("CARGO", env!("CARGO")).env("BUILT", target());
    let built = shell
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
}

pub fn packages() -> &'static Path {
    static OUT: OnceLock<PathBuf> = OnceLock::new();
    OUT.get_or_init(|| {
        build(r#"rm -rf "$BUILT/tmp/package"; "$BUILT/debug/xtask" package --dev --out "$BUILT/tmp/package""#);
        target().join("tmp/package")
    })
}

/// A lab that has no ams yet.
fn lab_without_ams() -> Lab {
    let lab = Lab::as_user();
    fs::remove_file(lab.path("opt/bin/ams")).unwrap();
    lab.web();
    lab.repo();
    lab
}

fn assert_does_its_main_job(lab: &Lab) {
    let script = "curl -sf https://api.test/ > got && ! curl -s https://other.test/";
    let id = lab
        .attempt("--allow api.test", script)
        .run()
        .ok()
        .denied("other.test")
        .id();
    assert!(lab.hits("other.test").is_empty() && !lab.path("work/got").exists());
    lab.ams("merge").arg(id).run().ok();
    assert_eq!(lab.read("work/got"), "api.test\n");
}

#[test]
fn installed_from_the_deb_it_does_its_main_job() {
    let lab = lab_without_ams();
    lab.expose(packages(), "package");
    let as_root = |script: &str| lab.sh(script).user(0).dir("").run().ok();
    // These mounts are the lab's alone, as its /etc is.
    as_root(
        "set -e; for top in usr var/lib var/log; do mkdir -p layers/$top/upper layers/$top/work
           mount -t overlay -o lowerdir=/$top,upperdir=$PWD/layers/$top/upper,workdir=$PWD/layers/$top/work none /$top
         done; mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
         mkdir /run/stubs; ln -s /bin/false /run/stubs/aa-enabled # The kernel is not the lab's.
         PATH=/run/stubs:$PATH dpkg --no-triggers --install opt/package/ams_*.deb",
    );
    lab.sh("command -v ams").run().ok().prints("/usr/bin/ams");
    assert_does_its_main_job(&lab);
    as_root("cat /etc/apparmor.d/ams").prints("profile ams /usr/bin/ams");

    // The unit's command, with no more than the unit's capabilities, as the packaged user.
    let unit = as_root("cat /usr/lib/systemd/system/ams.service").stdout;
    let setting = |name| {
        unit.lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
    };
    let capabilities = setting("CapabilityBoundingSet=").to_lowercase();
    let capabilities = capabilities.replace("cap_", ",+").replace(' ', "");
    as_root(
        "git clone -q --bare -c safe.directory=* file://$PWD/work /var/lib/ams/shop.git \
             --upload-pack 'git -c safe.directory=* upload-pack'; chown -R ams: /var/lib/ams",
    );
    lab.write_system(
        "/etc/ams/policy.yaml",
        "network: {allow: [api.test]}
server: {tenants: {acme: {token_env: ACME_TOKEN, repos: {shop: /var/lib/ams/shop.git}}}}",
    );
    let start = format!(
        "exec setpriv --no-new-privs --bounding-set=-all{capabilities} {}",
        setting("ExecStart=")
    );
    let service = (lab.sh(&start).user(0).env_remove("AMS_STATE_DIR"))
        .env("AMS_SERVE_OPTIONS", format!("--listen {}", server::ADDRESS));
    let _service = ready(service.env("ACME_TOKEN", server::ACME_TOKEN));
    let acme: Client = server::acme(&lab);
    let output = acme.output_of("id -un; curl -s https://api.test/; ! curl -s https://other.test/");
    assert_eq!(output, "ams\napi.test\n");
    as_root(
        "PATH=/run/stubs:$PATH dpkg --no-triggers --purge ams && ! test -e /usr/bin/ams &&
         ! test -L /etc/apparmor.d/ams && test -d /var/lib/ams/.local/state/ams",
    );
}

#[test]
fn installed_by_cargo_from_a_git_url_it_does_its_main_job() {
    // Their build writes to the directories that are copied here.
    packages();
    // A repository of the files as they are now. Its commit changes only when they do.
    build(
        r#"into="$BUILT/tmp/install"; rm -rf "$into"; git init -q --bare -b main "$into/ams.git"
        (export GIT_DIR="$into/ams.git" GIT_WORK_TREE=. GIT_AUTHOR_DATE=2000-01-01T00:00Z GIT_COMMITTER_DATE=2000-01-01T00:00Z
         git add --all; git -c user.name=Lab -c user.email=lab@example.com -c commit.gpgsign=false commit -qm files)
        # Only the dependencies are taken over. Cargo would take any ams that it found for fresh.
        mkdir -p "$into/target/debug"; cd "$into/target/debug"
        cp -a "$BUILT/debug/.fingerprint" "$BUILT/debug/build" .; cp -al "$BUILT/debug/deps" .
        rm -rf .fingerprint/ams-* deps/ams[-_]* deps/libams[-_]*; cd "$into"
        CARGO_INCREMENTAL=0 "$CARGO" install --locked --debug --git "file://$into/ams.git" --root . \
            --target-dir target ams-agent 2> log || { cat log >&2; exit 1; }
        rm -rf target; grep -q 'Compiling ams-agent' log"#,
    );
    let lab = lab_without_ams();
    lab.install(&target().join("tmp/install/bin/ams"), "ams");
    assert_does_its_main_job(&lab);
}

#[test]
fn the_static_binary_runs_in_an_image_without_libc() {
    let lab = Lab::as_user();
    lab.name("cache.test", &["198.51.100.13"]);
    let echo = lab.tcp(Side::Server, "198.51.100.13:6379");
    lab.install(&packages().join("ams"), "ams");
    for directory in ["home/dev", "work", "tmp"] {
        lab.mkdir(format!("image/{directory}"));
    }
    lab.write(
        "image/etc/passwd",
        "worker:x:1000:1000::/home/dev:/bin/sh\n",
    );
    lab.write("image/etc/group", "workers:x:1000:\n");
    // Modules that a static program cannot load.
    lab.write(
        "image/etc/nsswitch.conf",
        "passwd: systemd\ngroup: systemd\nhosts: dns\n",
    );
    lab.mkdir("image/opt/bin");
    lab.sh("cp opt/bin/ams $(command -v busybox) image/opt/bin; cp /etc/resolv.conf image/etc")
        .dir("")
        .run()
        .ok();

    let agent = start_agent(&lab);
    let script = "echo hello | busybox nc cache.test 6379 && ! busybox nc 198.51.100.13 6380";
    let words = [
        "ams",
        "run",
        "--allow",
        "cache.test:6379",
        "--",
        "busybox",
        "sh",
        "-c",
        script,
    ];
    container(&lab, &words, true)
        .run()
        .ok()
        .prints("hello")
        .says("cache.test:6380");
    assert_eq!(echo.arrivals(), 1);
    drop(agent);

    // The host agent and the API there too, with the user and the group looked up by name.
    lab.write(
        "image/etc/ams/policy.yaml",
        "server: {user: worker, socket_group: workers}",
    );
    let enter = "mount --rbind /sys sys && mount --rbind /proc proc && mount --rbind /dev dev &&
        exec chroot . /opt/bin/ams serve --listen 127.0.0.1:8080";
    lab.mkdir("image/sys");
    let serve = lab
        .cmd("unshare")
        .user(0)
        .dir("image")
        .env_remove("AMS_STATE_DIR");
    let _server = ready(serve.args(["--mount", "sh", "-c", enter]));
    server::acme(&lab).get("/healthz").json(200);
    assert_eq!(
        lab.path("image/run/ams/ams.sock").metadata().unwrap().gid(),
        1000
    );
}
