//! The lab of a stress run: servers, a repository and ams's state on a small disk, and the taps.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use lab::postgres::{self, Postgres};
use lab::{Lab, Side, USER_ID, Wire};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub struct Stage {
    pub lab: Lab,
    pub server: Postgres,
    pub wire: Wire,
    /// A file system that only the lab's processes see.
    pub disk: PathBuf,
    /// The server's databases and roles, and the parent's dump, before any attempt.
    pub inventory: String,
    pub parent: String,
    /// The ids of the kernel programs that were seen on the lab's cgroups. Others may use ams on
    /// this machine meanwhile, so counting all of the kernel's would prove nothing.
    pub programs: Mutex<BTreeSet<u32>>,
    /// Faults that can interrupt any attempt.
    pub upsets: Spells,
    /// Of PostgreSQL, which may keep an attempt from starting.
    pub stalls: Spells,
}

/// Tells whether a fault fell within some span of time.
#[derive(Default)]
pub struct Spells(AtomicU64);

impl Spells {
    pub fn during(&self, fault: impl FnOnce()) {
        self.0.fetch_add(1, Ordering::SeqCst);
        fault();
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub fn mark(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    /// The mark is odd while a fault lasts.
    pub fn any_since(&self, mark: u64) -> bool {
        mark % 2 == 1 || self.mark() != mark
    }
}

impl Stage {
    pub fn new() -> Self {
        let lab = Lab::as_user();
        lab.web();
        let server = lab.postgres();
        server.sql(
            "shop",
            "SET ROLE app; CREATE TABLE orders AS SELECT generate_series(1, 100) id",
        );
        lab.add_to_path(postgres::programs());
        lab.set_env("PARENT_URL", postgres::url("app", "db.test"));
        let disk = lab.mkdir("disk");
        let options = format!("size=96m,mode=755,uid={USER_ID},gid={USER_ID}");
        lab.daemon(Side::Client, "mount")
            .args(["-t", "tmpfs", "-o", &options, "none"])
            .arg(&disk)
            .run()
            .ok();
        lab.set_env("AMS_STATE_DIR", disk.join("state").display().to_string());
        lab.cmd("git")
            .args(["clone", "--quiet"])
            .args([lab.repo(), disk.join("shop")])
            .run()
            .ok();
        let witness = lab.mkdir("witness");
        lab.write("witness/work.bash", include_str!("work.bash"));
        lab.policy(&format!(
            "network: {{allow: [api.test], os_packages: false, git_remote: false}}\n\
             files: {{write: [{witness:?}]}}\n\
             database: {{provider: postgres, url_env: PARENT_URL}}\n\
             server: {{socket_group: {USER_ID}}}\n"
        ));
        Self {
            wire: lab.wire(),
            inventory: server.inventory(),
            parent: server.dump(),
            programs: Mutex::default(),
            upsets: Spells::default(),
            stalls: Spells::default(),
            lab,
            server,
            disk,
        }
    }

    /// What git prints, or `None` if it fails.
    pub fn git(&self, words: &str) -> Option<String> {
        let output = self
            .lab
            .cmd("git")
            .arg("-C")
            .arg(self.disk.join("shop"))
            .words(words)
            .run();
        (output.code == 0).then_some(output.stdout)
    }

    pub fn note_programs(&self) {
        let cgroup = self.lab.cgroup().display().to_string();
        let attached = self.program_ids(&["cgroup", "tree", &cgroup]);
        self.programs.lock().unwrap().extend(attached);
    }

    /// bpftool starts each program's line with its id. It gives up when a cgroup vanishes.
    pub fn program_ids(&self, words: &[&str]) -> BTreeSet<u32> {
        let mut bpftool = std::process::Command::new("bpftool");
        let output = bpftool
            .env("PATH", lab::SYSTEM_PATH)
            .args(words)
            .output()
            .expect("bpftool");
        let text = String::from_utf8_lossy(&output.stdout);
        text.lines()
            .filter_map(|line| line.trim_start().split([' ', ':']).next()?.parse().ok())
            .collect()
    }
}

pub fn children(pid: u32) -> Vec<u32> {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    list.unwrap_or_default()
        .split_whitespace()
        .flat_map(str::parse)
        .collect()
}

/// For processes of the lab only. One that has just ended is no fault.
pub fn signal(pids: &[u32], signal: Signal) {
    for pid in pids {
        let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
    }
}
