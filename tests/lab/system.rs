//! The lab's own `/etc`, `/run` and `/tmp`, its users and the caller's variables.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};

use crate::hosts::RESOLVER;
use crate::{Lab, Side};

/// The ordinary user, who may use sudo without a password.
pub const USER: &str = "dev";
pub const USER_ID: u32 = 1000;
/// The system's trust store. In the lab it holds the lab's CA and nothing else.
pub const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// Where the lab finds programs, whatever the `PATH` of this machine is.
pub const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin";

/// The binary under test: `AMS_BIN`, else the one built beside this program.
pub fn ams_binary() -> PathBuf {
    std::env::var_os("AMS_BIN")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            let program = std::env::current_exe().unwrap();
            let mut beside = program
                .ancestors()
                .skip(1)
                .take(2)
                .map(|dir| dir.join("ams"));
            beside
                .find(|path| path.is_file())
                .expect("ams is not built: run `cargo build --workspace`")
        })
}

impl Lab {
    pub(crate) fn set_up_system(&self) {
        for directory in ["home", "work", "tmp", "opt/bin", "srv"] {
            self.mkdir(directory);
        }
        fs::set_permissions(self.path("tmp"), fs::Permissions::from_mode(0o1777)).unwrap();
        self.install(&ams_binary(), "ams");
        self.write(
            "home/.gitconfig",
            "[user]\n\tname = Lab\n\temail = lab@example.com\n[init]\n\tdefaultBranch = main\n",
        );
        self.on(Side::Client, || {
            self.mount_private_directories();
            self.write_configuration();
        });
        let text = |path: PathBuf| path.to_str().unwrap().to_owned();
        let user = if self.owner == 0 { "root" } else { USER };
        self.set_env(
            "PATH",
            format!("{}:{SYSTEM_PATH}", text(self.path("opt/bin"))),
        );
        self.set_env("HOME", text(self.home()));
        self.set_env("AMS_STATE_DIR", text(self.state()));
        self.set_env("USER", user);
        self.set_env("LANG", "C.UTF-8");
        self.set_env("NODE_EXTRA_CA_CERTS", CA_BUNDLE);
    }

    fn mount_private_directories(&self) {
        let none = MountFlags::empty();
        mount("tmpfs", "/run", "tmpfs", none, c"mode=755").expect("a private /run");
        for directory in ["/run/etc/upper", "/run/etc/work", "/run/sshd", "/run/lock"] {
            fs::create_dir_all(directory).unwrap();
        }
        let layers = c"lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work";
        mount("overlay", "/etc", "overlay", none, layers).expect("the lab needs overlayfs");
        mount_bind(self.path("tmp"), "/tmp").expect("a private /tmp");
    }

    fn write_configuration(&self) {
        // This machine's mirrors and policy must not decide a test.
        for file in [
            "/etc/pip.conf",
            "/etc/gitconfig",
            "/etc/npmrc",
            "/etc/ams/policy.yaml",
        ] {
            fs::remove_file(file).ok();
        }
        for file in ["/usr/etc/npmrc", "/usr/local/etc/npmrc"] {
            mount_bind("/dev/null", file).ok();
        }
        for directory in [
            "/etc/ssl/certs",
            "/etc/apt/sources.list.d",
            "/etc/apt/apt.conf.d",
        ] {
            if Path::new(directory).is_dir() {
                mount(
                    "tmpfs",
                    directory,
                    "tmpfs",
                    MountFlags::empty(),
                    c"mode=755",
                )
                .unwrap();
            }
        }
        replace("/etc/apt/sources.list", "");
        replace(CA_BUNDLE, &self.authority.pem());

        let system = rustix::system::uname();
        let machine = system.nodename().to_string_lossy();
        replace(
            "/etc/hosts",
            &format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {machine}\n"),
        );
        replace("/etc/resolv.conf", &format!("nameserver {RESOLVER}\n"));
        replace(
            "/etc/nsswitch.conf",
            "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
        );

        // ssh and sudo take the home from here, not from HOME.
        let (home, forge) = (self.home(), self.path("srv/git"));
        let (home, forge) = (home.display(), forge.display());
        let users = format!(
            "root:*:0:0::{home}:/bin/sh\n{USER}:*:{USER_ID}:{USER_ID}::{home}:/bin/sh\n\
             git:*:0:0::{forge}:/bin/sh\n"
        );
        replace("/etc/passwd", &(users + &service_accounts("/etc/passwd")));
        let groups = format!("root:x:0:\n{USER}:x:{USER_ID}:\n");
        replace("/etc/group", &(groups + &service_accounts("/etc/group")));
        replace("/etc/shadow", "");
        let bin = self.path("opt/bin");
        let sudoers = format!(
            "Defaults env_reset, !fqdn, use_pty, secure_path=\"{}:{SYSTEM_PATH}\"\n\
             root ALL=(ALL:ALL) ALL\n{USER} ALL=(ALL:ALL) NOPASSWD: ALL\n",
            bin.display()
        );
        replace("/etc/sudoers", &sudoers);
    }

    /// Replaces a file under the lab's own `/etc` or `/run`.
    pub fn write_system(&self, path: &str, text: &str) {
        assert!(
            path.starts_with("/etc/") || path.starts_with("/run/"),
            "{path} is not the lab's"
        );
        self.on(Side::Client, || replace(path, text));
    }

    /// Sets a variable for every later command.
    pub fn set_env(&self, name: &str, value: impl Into<String>) {
        let mut variables = self.variables.lock().unwrap();
        variables.retain(|(known, _)| known != name);
        variables.push((name.to_owned(), value.into()));
    }

    /// Puts a directory first on the caller's `PATH`, which also lets an attempt read it.
    pub fn add_to_path(&self, directory: impl AsRef<Path>) {
        let mut variables = self.variables.lock().unwrap();
        let (_, path) = variables
            .iter_mut()
            .find(|(name, _)| name == "PATH")
            .unwrap();
        *path = format!("{}:{path}", directory.as_ref().display());
    }

    /// Puts one of this machine's programs on the caller's `PATH`, as `name`.
    pub fn install(&self, program: &Path, name: &str) -> PathBuf {
        let target = self.path("opt/bin").join(name);
        fs::remove_file(&target).ok();
        if fs::hard_link(program, &target).is_err() {
            // Another process copies: a fork of this one would inherit the open file, and
            // running it would fail with ETXTBSY.
            let copied = std::process::Command::new("cp")
                .arg(program)
                .arg(&target)
                .status();
            assert!(copied.unwrap().success(), "no {}", program.display());
        }
        target
    }

    /// Shows one of this machine's directories, read-only, at `opt/NAME`, where every user can
    /// reach it. Only the lab's commands see it there.
    pub fn expose(&self, directory: impl AsRef<Path>, name: &str) -> PathBuf {
        let (source, target) = (directory.as_ref(), self.mkdir(Path::new("opt").join(name)));
        self.on(Side::Client, || {
            mount_bind(source, &target).unwrap_or_else(|e| panic!("{}: {e}", source.display()));
            mount_remount(&target, MountFlags::BIND | MountFlags::RDONLY, "").unwrap();
        });
        target
    }
}

/// Removes first, since the file may be a link that leads out of the lab.
fn replace(path: &str, text: &str) {
    fs::remove_file(path).ok();
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, text).unwrap_or_else(|error| panic!("{path}: {error}"));
}

/// The lines of a passwd or group file that belong to no person.
fn service_accounts(file: &str) -> String {
    let id = |line: &str| line.split(':').nth(2)?.parse::<u32>().ok();
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_inclusive('\n')
        .filter(|line| matches!(id(line), Some(1..1000 | 65534)))
        .collect()
}
