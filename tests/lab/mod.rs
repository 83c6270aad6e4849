//! The lab: hosts, servers and scratch directories that a test makes for itself.
//!
//! A [`Lab`] is two network namespaces joined by one cable and nothing else, a mount namespace
//! with its own `/etc`, `/run` and `/tmp`, a cgroup and a scratch directory. Labs share nothing,
//! so tests run in parallel. Whatever goes wrong here panics: a test never skips.

mod authority;
mod cgroup;
mod command;
mod disk;
mod dns;
mod files;
mod forge;
pub mod hosts;
mod listeners;
mod manual;
mod memory;
mod mock;
mod network;
mod output;
pub mod postgres;
mod registries;
pub mod release;
mod running;
mod signals;
mod sys;
mod system;
mod terminal;
pub mod tools;
mod wait;
mod web;
mod wire;
mod without;
mod witness;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

pub use authority::Identity;
pub use cgroup::cgroup_mount;
pub use command::Cmd;
pub use disk::{Disk, Filler, Image};
pub use listeners::Listener;
pub use manual::Page;
pub use memory::{kibibytes, remembers};
pub use mock::{Reply, Request};
pub use output::Output;
pub use running::Running;
pub use signals::{kill_together, signal, signal_all};
pub use system::{CA_BUNDLE, SYSTEM_PATH, USER, USER_ID, ams_binary};
pub use terminal::Terminal;
pub use wait::{PATIENCE, wait_for, wait_until};
pub use web::Hit;
pub use wire::Wire;
pub use without::{failing_unshare, without_namespaces};
pub use witness::{DUMP_EVERYTHING, Witness};

/// One of the lab's two machines.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Side {
    /// Where ams runs.
    Client,
    /// Answers on every lab address but the client's.
    Server,
}

pub struct Lab {
    root: PathBuf,
    cgroup: PathBuf,
    /// Who owns the scratch files and runs commands, unless a command says otherwise.
    owner: u32,
    namespaces: Arc<sys::Namespaces>,
    authority: authority::Authority,
    variables: Mutex<Vec<(String, String)>>,
    dns: Mutex<dns::Dns>,
    web: Mutex<web::Web>,
    forge: OnceLock<()>,
    repository: OnceLock<PathBuf>,
    daemons: Mutex<Vec<Running>>,
    janitor: Janitor,
}

impl Lab {
    /// A lab whose caller is root.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self::owned_by(0, sys::Namespaces::create)
    }

    /// A lab whose caller is the ordinary user [`USER`], who may use sudo.
    pub fn as_user() -> Self {
        Self::owned_by(USER_ID, sys::Namespaces::create)
    }

    /// A lab whose client's side is the guest's own network, so that its services reach the servers.
    pub fn around_guest() -> Self {
        assert!(
            std::env::var_os("AMS_GUEST").is_some(),
            "only a guest's network may be changed"
        );
        Self::owned_by(0, sys::Namespaces::create_around_own_network)
    }

    fn owned_by(owner: u32, namespaces: fn() -> sys::Namespaces) -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "the lab needs root: run `cargo xtask test`"
        );
        // Not /tmp, which ams treats specially and where no real home lies.
        let root = tempfile::Builder::new()
            .prefix("ams-lab-")
            .tempdir_in("/var/tmp")
            .expect("a scratch directory in /var/tmp")
            .keep();
        let cgroup = cgroup::own().join(root.file_name().unwrap());
        let janitor = Janitor::start(&root, &cgroup);
        cgroup::create(&cgroup);
        let lab = Self {
            root,
            cgroup,
            owner,
            namespaces: Arc::new(namespaces()),
            authority: authority::Authority::new(),
            variables: Mutex::default(),
            dns: Mutex::default(),
            web: Mutex::default(),
            forge: OnceLock::new(),
            repository: OnceLock::new(),
            daemons: Mutex::default(),
            janitor,
        };
        lab.set_up_system();
        lab.connect_sides();
        lab.start_dns();
        lab
    }

    /// Runs `work` on a thread that sees the lab's files and the network of `side`. Sockets that
    /// it makes stay on that side, whichever thread uses them later.
    pub fn on<T: Send>(&self, side: Side, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                self.namespaces.enter_from_thread(side);
                work()
            });
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Like [`Lab::on`], without waiting.
    pub fn thread<T: Send + 'static>(
        &self,
        side: Side,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> std::thread::JoinHandle<T> {
        let namespaces = Arc::clone(&self.namespaces);
        std::thread::spawn(move || {
            namespaces.enter_from_thread(side);
            work()
        })
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let daemons = self.daemons.get_mut().map(std::mem::take);
        for daemon in daemons
            .iter()
            .flatten()
            .filter(|_| std::thread::panicking())
        {
            eprintln!("{daemon}");
        }
        let swept = self.janitor.finish();
        if !std::thread::panicking() {
            assert!(swept, "could not remove {}", self.cgroup.display());
        }
    }
}

/// A process that removes the lab when its input closes, so also after the test was killed.
struct Janitor(Child);

impl Janitor {
    fn start(root: &Path, cgroup: &Path) -> Self {
        use std::os::unix::fs::PermissionsExt;
        use std::os::unix::process::CommandExt;

        const SWEEP: &str = r#"
            read -r _
            tries=0
            while [ -d "$2" ] && [ $((tries += 1)) -le 1000 ]; do
                echo 1 > "$2/cgroup.kill"
                find "$2" -depth -type d -delete 2> /dev/null || sleep 0.02
            done
            rm -rf "$1"
            [ ! -d "$2" ]"#;
        fs::set_permissions(root, fs::Permissions::from_mode(0o755)).unwrap();
        let child = Command::new("/bin/sh")
            .args(["-c", SWEEP, "janitor"])
            .args([root, cgroup])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(child.expect("/bin/sh"))
    }

    fn finish(&mut self) -> bool {
        self.0.wait().is_ok_and(|status| status.success())
    }
}
