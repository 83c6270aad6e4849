//! The .deb's life under a running systemd. It changes the whole system, so it runs only in the
//! guest of `cargo xtask systemd`, which has the packages in `/share`.

use std::fs;
use std::path::Path;
use std::time::Instant;

use lab::{CA_BUNDLE, Cmd, Lab, Output, Running, SYSTEM_PATH, hosts, wait_for, wait_until};

use crate::limits::TAKE_MEMORY;
use crate::server::{self, ACME_TOKEN, ADDRESS, Client};

const FILTERED: &str = "curl -fsS http://api.test/ && ! curl -s http://other.test/";
const STATE: &str = "/var/lib/ams/.local/state/ams";

#[test]
#[ignore = "needs a guest with systemd: cargo xtask systemd"]
fn the_package_is_installed_upgraded_used_and_removed() {
    let guest = Guest::new();
    let wire = guest.lab.wire();
    let start = Instant::now();
    for (name, step) in [
        ("install", install_the_first_release as fn(&Guest)),
        ("upgrade", upgrade_during_an_attempt),
        ("run", run_through_the_restarted_agent),
        ("limit", limit_a_users_attempt),
        ("serve", serve_the_api),
        ("reload", reload_during_an_attempt),
        ("restart", restart_with_limits),
        ("remove", remove_during_an_attempt),
    ] {
        println!("{name}, after {} s", start.elapsed().as_secs());
        step(&guest);
        assert!(!guest.lab.was_queried("other.test"));
        wire.assert_silent(&[hosts::OTHER, hosts::OTHER6]);
    }
    // The refusals were ams's.
    guest.root("curl -fsS http://other.test/");
    assert!(wire.packets_to(hosts::OTHER) + wire.packets_to(hosts::OTHER6) > 0);
}

fn install_the_first_release(guest: &Guest) {
    guest.root("dpkg --install /share/first.deb && systemctl is-enabled ams");
    guest.wait_for_service(1);
    guest.root("useradd --create-home dev && install -d -o dev /home/dev/work");
    let repository =
        "git config --global user.name Lab; git config --global user.email lab@example.com
        git init -q -b main; git commit -q --allow-empty -m start";
    guest.user(repository).run().ok();
    let outsider = guest.user("ams run -- echo began").run();
    outsider.exits(125).never("began");
    guest.root("usermod -aG ams dev");
}

fn upgrade_during_an_attempt(guest: &Guest) {
    let before = guest.main_process();
    let attempt = Prober::start(guest, "old");
    let requests = guest.lab.hits("api.test").len();
    guest.root("dpkg --install /share/present.deb");
    guest.wait_for_service(2);
    assert!(guest.lab.hits("api.test").len() > requests);
    let after = guest.main_process();
    assert_ne!(after, before);
    guest.root(&format!("cmp /proc/{after}/exe /share/ams"));
    attempt.finish();

    let record = guest.user("ams show old-a1 --json").run().ok().json();
    assert_eq!(record["status"], "succeeded", "{record}");
    assert!(record["denied"].to_string().contains("other.test"));
    let merge = guest.user("ams merge old-a1 >&2 && cat old.txt");
    assert_eq!(merge.run().ok().text(), "early\nlate");
}

fn run_through_the_restarted_agent(guest: &Guest) {
    let run = format!(
        "ams run --run-id new --allow api.test -- sh -c '({FILTERED}) > got' && git show ams/new-a1:got"
    );
    let out = guest.user(&run).run().ok();
    out.prints("api.test").says("other.test");
}

/// In a scope, as ams advises when it finds no delegated cgroup.
fn limit_a_users_attempt(guest: &Guest) {
    fs::write("/srv/limits.yaml", "limits: {memory: 64M}").unwrap();
    let script = format!(
        "ams run --policy /srv/limits.yaml -- sh -c '{TAKE_MEMORY}8M && exec {TAKE_MEMORY}128M'"
    );
    let run = guest.user_under("systemd-run --scope -p Delegate=yes", &script);
    run.run().exits(137).says("1+0 records out");
}

fn serve_the_api(guest: &Guest) {
    guest.root(&format!(
        "git -c safe.directory='*' -C /home/dev/work bundle create -q /srv/shop.bundle main
        git clone -q --bare -b main /srv/shop.bundle /srv/shop.git; chown -R ams: /srv/shop.git
        mkdir /etc/ams; umask 077; echo {ACME_TOKEN} > /etc/ams/token
        echo 'AMS_SERVE_OPTIONS=--listen {ADDRESS}' > /etc/default/ams"
    ));
    let policy =
        "server: {tenants: {acme: {token_file: /etc/ams/token, repos: {shop: /srv/shop.git},
        policy: {network: {allow: [api.test]}, limits: {memory: 64M}}}}}";
    fs::write("/etc/ams/policy.yaml", policy).unwrap();
    guest.root("systemctl restart ams");
    guest.wait_for_service(3);

    let process = guest.main_process();
    guest.root(&format!(
        "cd /proc/{process}; grep -x 'Seccomp:.2' status; grep -x 'NoNewPrivs:.1' status
        test ! -e root/home/dev; ! touch root/etc/probe"
    ));
    let acme = server::acme(&guest.lab);
    let script = format!("set -e; id -un; echo work > made; {FILTERED}");
    let record = acme.complete(&acme.run_of(&[&script]));
    let attempt = server::path_of(&record);
    let output = acme.get(&format!("{attempt}/output")).body;
    assert_eq!(output, "ams\napi.test\n");
    assert_eq!(record["status"], "succeeded", "{record}");
    assert!(acme.get(&format!("{attempt}/diff")).body.contains("+work"));

    let (within, beyond) = (
        format!("{TAKE_MEMORY}8M"),
        format!("exec {TAKE_MEMORY}128M"),
    );
    let record = acme.complete(&acme.run_of(&[&within, &beyond]));
    assert_eq!(record["exit_code"], 137, "{record}");
    let output = acme.get(&(server::path_of(&record) + "/output")).body;
    assert_eq!(output.matches("1+0 records out").count(), 1, "{output}");
    assert_eq!(guest.main_process(), process);
}

fn reload_during_an_attempt(guest: &Guest) {
    let (process, old) = (guest.main_process(), server::acme(&guest.lab));
    let attempt = old.hold_between("true", FILTERED);
    let new = Client {
        token: "a-new-token",
        ..old.clone()
    };
    for (now, then) in [(&old, &new), (&new, &old)] {
        let token = then.token;
        guest.root(&format!(
            "echo {token} > /etc/ams/token; systemctl reload ams"
        ));
        wait_until("the new token", || then.get("/runs").status == 200);
        now.get("/runs").refused(401, "unauthorized");
    }
    server::release_in(STATE.as_ref(), &attempt);
    assert_eq!(old.final_record(&attempt)["status"], "succeeded");
    assert_eq!(guest.main_process(), process);
}

/// The service's cgroup now hands down a controller, which Debian 12's systemd cannot start into.
fn restart_with_limits(guest: &Guest) {
    let acme = server::acme(&guest.lab);
    let users = Prober::start(guest, "beside");
    let tenants = acme.hold_between("true", &format!("{FILTERED} && ! {TAKE_MEMORY}128M"));
    guest.root("dpkg --install /share/present.deb");
    wait_until("the reason", || {
        guest
            .log()
            .contains("starts by itself once they have ended")
    });
    server::release_in(STATE.as_ref(), &tenants);
    users.finish();
    wait_until("the service", || {
        guest.log().matches("listening").count() == 4
    });
    assert_eq!(acme.final_record(&tenants)["status"], "succeeded");
}

fn remove_during_an_attempt(guest: &Guest) {
    let attempt = Prober::start(guest, "last");
    let process = guest.main_process();
    guest.root("dpkg --purge ams");
    assert!(!Path::new("/proc").join(process).exists());
    attempt.finish();
    let work = guest.user("git show ams/last-a1:last.txt");
    assert_eq!(work.run().ok().text(), "early\nlate");
    guest
        .root("find /usr/bin /usr/lib/systemd /etc/systemd -name 'ams*'")
        .never("ams");
    guest.root(&format!("test -d {STATE}"));
    let cgroup = Path::new("/sys/fs/cgroup/system.slice/ams.service");
    wait_until("the service's cgroup to go", || !cgroup.exists());
    let state = guest.root("systemctl show ams -p LoadState");
    state.prints("not-found");
}

/// An attempt of the user's that tries the allowed and the refused site over and over.
struct Prober(Running);

impl Prober {
    fn start(guest: &Guest, name: &str) -> Self {
        let script = format!(
            "echo early > {name}.txt
            probe() {{ {FILTERED} && ! curl -s http://{}/; }}
            for round in $(seq 1000); do [ ! -e /tmp/stop ] || exit 0; probe || exit 1; done &
            read -r line; touch /tmp/stop; wait $! && probe && echo late >> {name}.txt",
            hosts::OTHER
        );
        let run = format!("exec ams run --run-id {name} --allow api.test -- sh -c \"$SCRIPT\"");
        let running = guest.user(&run).env("SCRIPT", script).spawn();
        running.wait_for_stdout("api.test");
        Self(running)
    }

    fn finish(self) {
        self.0.wait().ok().never("ams gc");
    }
}

/// The guest's own files and services, with the lab's servers on its network.
struct Guest {
    lab: Lab,
}

impl Guest {
    fn new() -> Self {
        let is_ours = Path::new("/share/tests.service").exists();
        assert!(is_ours, "run `cargo xtask systemd`");
        let lab = Lab::around_guest();
        lab.web();
        for file in ["/etc/resolv.conf", "/etc/nsswitch.conf", CA_BUNDLE] {
            let text = lab.cmd("cat").arg(file).run().ok().stdout;
            fs::create_dir_all(Path::new(file).parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        Self { lab }
    }

    /// A script outside the lab's mounts, which `prefix` starts.
    fn sh(&self, prefix: &str, script: &str) -> Cmd<'_> {
        let enter = self.lab.cmd("nsenter").words("--target 1 --mount");
        (enter.words(prefix).args(["sh", "-ec", script]))
            .env("PATH", SYSTEM_PATH)
            .env_remove("AMS_STATE_DIR")
    }

    #[track_caller]
    fn root(&self, script: &str) -> Output {
        self.sh("", script).run().ok()
    }

    /// A script of an ordinary user's, who has no sudo.
    fn user(&self, script: &str) -> Cmd<'_> {
        self.user_under("", script)
    }

    fn user_under(&self, prefix: &str, script: &str) -> Cmd<'_> {
        let login = "setpriv --reuid dev --regid dev --init-groups env --chdir /home/dev/work";
        (self.sh(&format!("{prefix} {login}"), script))
            .env("HOME", "/home/dev")
            .env("USER", "dev")
    }

    fn log(&self) -> String {
        self.root("journalctl -b -u ams -o cat").stdout
    }

    fn main_process(&self) -> String {
        self.root("systemctl show ams --value -p MainPID").text()
    }

    /// Waits until the service has come up so many times, and checks that it never failed.
    #[track_caller]
    fn wait_for_service(&self, starts: usize) {
        let log = wait_for("the service to listen", || {
            let log = self.log();
            let is_up = log.matches("listening").count() >= starts;
            (is_up || log.contains("Failed"))
                .then(|| log.clone())
                .ok_or(log)
        });
        assert!(!log.contains("Failed"), "{log}");
        self.root("systemctl is-active ams");
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.sh("", "journalctl -b -u ams").run());
        }
    }
}
