//! The lab of a stress run: servers, a repository and ams's state on a small disk, and the taps.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use lab::postgres::{self, Postgres};
use lab::{Cmd, Disk, Filler, Lab, USER_ID, Wire};

const DISK_MEBIBYTES: u64 = 192;
/// Of the API's one tenant.
pub const TOKEN: &str = "token-of-the-stress-run";

pub struct Stage {
    pub lab: Lab,
    pub server: Postgres,
    pub wire: Wire,
    pub disk: Disk,
    /// Held to fill the disk, and for a merge, whose repeats must find room.
    pub disk_turn: Mutex<()>,
    /// Held while `git gc` runs.
    pub prune_turn: Mutex<()>,
    /// The server's databases and roles, and the parent's dump, before any attempt.
    pub inventory: String,
    pub parent: String,
    /// The ids of the kernel programs that were seen on the lab's cgroups. Others may use ams on
    /// this machine meanwhile, so counting all of the kernel's would prove nothing.
    pub programs: Mutex<BTreeSet<u32>>,
    /// Faults that can interrupt any attempt.
    pub upsets: FaultCounter,
    /// Of PostgreSQL, which may keep an attempt from starting.
    pub stalls: FaultCounter,
}

/// Tells whether a fault fell within some span of time. Faults may overlap.
#[derive(Default)]
pub struct FaultCounter {
    begun: AtomicU64,
    ended: AtomicU64,
}

impl FaultCounter {
    pub fn during<T>(&self, fault: impl FnOnce() -> T) -> T {
        self.begun.fetch_add(1, Ordering::SeqCst);
        let value = fault();
        self.ended.fetch_add(1, Ordering::SeqCst);
        value
    }

    pub fn mark(&self) -> u64 {
        self.ended.load(Ordering::SeqCst)
    }

    pub fn any_since(&self, mark: u64) -> bool {
        self.begun.load(Ordering::SeqCst) > mark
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
        let disk = lab.disk("disk", DISK_MEBIBYTES);
        let shop = disk.path.join("shop");
        lab.set_env(
            "AMS_STATE_DIR",
            disk.path.join("state").display().to_string(),
        );
        lab.cmd("git")
            .words("clone --quiet")
            .args([&lab.repo(), &shop])
            .run()
            .ok();
        disk.sync(&lab);
        let token = lab.write("token", TOKEN);
        let witness = lab.mkdir("witness");
        lab.write("witness/work.bash", include_str!("work.bash"));
        lab.policy(&format!(
            "network: {{allow: [api.test], os_packages: false, git_remote: false}}\n\
             files: {{write: [{witness:?}]}}\n\
             database: {{provider: postgres, url_env: PARENT_URL}}\n\
             server: {{socket_group: {USER_ID}, tenants: {{acme: {{token_file: {token:?}, \
             repos: {{shop: {shop:?}}}, policy: {{database: {{provider: none}}}}}}}}}}\n"
        ));
        Self {
            wire: lab.wire(),
            inventory: server.inventory(),
            parent: server.dump(),
            disk_turn: Mutex::default(),
            prune_turn: Mutex::default(),
            programs: Mutex::default(),
            upsets: FaultCounter::default(),
            stalls: FaultCounter::default(),
            lab,
            server,
            disk,
        }
    }

    pub fn repository(&self) -> PathBuf {
        self.disk.path.join("shop")
    }

    /// The user's own git syncs all it writes, so that what a power cut loses is ams's doing.
    pub fn git_command(&self, words: &str) -> Cmd<'_> {
        let git = self.lab.cmd("git").words("-c core.fsync=all -C");
        git.arg(self.repository()).words(words)
    }

    /// What git prints, or `None` if it fails.
    pub fn git(&self, words: &str) -> Option<String> {
        let output = self.git_command(words).run();
        (output.code == 0).then_some(output.stdout)
    }

    /// Leaves `spare` bytes, so that writes fail at varying steps. The caller has the
    /// [`Self::disk_turn`].
    pub fn with_full_disk<T>(&self, spare: u64, work: impl FnOnce(&Filler) -> T) -> T {
        self.upsets
            .during(|| work(&self.disk.fill(&self.lab, spare)))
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
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten();
    let list = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("children"));
    let lists = String::from_iter(threads.flatten().flat_map(list));
    lists.split_whitespace().flat_map(str::parse).collect()
}
