//! What the tasks need of this machine, and how to tell that it is there.
//!
//! A program's name proves little: `busybox` may be the dynamic one, `psql` may come without a
//! server, and `chromium` may be a stub. So each need has a probe that tries what the tests rely on.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result};

use crate::shell;

pub struct Need {
    /// The Debian package that meets it.
    pub package: &'static str,
    /// What is wanted, in words for someone on another system.
    what: &'static str,
    /// A script for `sh -e` that succeeds if the need is met.
    probe: &'static str,
    /// The oldest version that the probe may print. Empty if any will do.
    oldest: &'static [u32],
}

pub const fn need(package: &'static str, what: &'static str, probe: &'static str) -> Need {
    Need {
        package,
        what,
        probe,
        oldest: &[],
    }
}

/// What every lab runs.
pub const LAB: &[Need] = &[
    need(
        "curl",
        "curl with HTTP/2 and IPv6",
        "curl --version | grep -w HTTP2 | grep -w IPv6; curl --version",
    )
    .at_least(&[7, 88]),
    need("dnsmasq-base", "dnsmasq", "dnsmasq --version"),
    need("fcgiwrap", "fcgiwrap", "fcgiwrap -h"),
    need(
        "git",
        "git with its HTTP and ssh servers",
        "test -x /usr/lib/git-core/git-http-backend; command -v git-shell; git --version",
    ),
    // The `ip` of busybox knows no `-Version`.
    need("iproute2", "the ip of iproute2", "ip -Version"),
    // The lab passes `-e`, which came with this version.
    need(
        "nginx-light",
        "nginx with TLS, HTTP/2, FastCGI, proxying, rewriting and basic authentication",
        "nginx -V 2> built; grep -q with-http_ssl_module built; grep -q with-http_v2_module built
         test -z \"$(grep -E 'without-http_(fastcgi|proxy|rewrite|auth_basic)_module' built)\"
         test -f /etc/nginx/fastcgi_params; cat built",
    )
    .at_least(&[1, 19, 5]),
    need(
        "openssh-client",
        "OpenSSH's ssh and ssh-keygen",
        "ssh -V; command -v ssh-keygen",
    ),
    need("openssh-server", "/usr/sbin/sshd", "test -x /usr/sbin/sshd"),
    // A shell's own `kill` would satisfy `command -v`.
    need("procps", "kill as a program", "env kill -l"),
    need(
        "python3",
        "/usr/bin/python3",
        "/usr/bin/python3 -c 'import http.server, ssl'",
    ),
    need("sudo", "sudo", "sudo --version"),
    need(
        "util-linux",
        "the setpriv and unshare of util-linux",
        "setpriv --version; unshare --version",
    ),
];

/// For disks whose power can be cut.
pub const DISK: &[Need] = &[
    need("e2fsprogs", "mkfs.ext4", "mkfs.ext4 -V"),
    need(
        "mount",
        "the mount of util-linux, which attaches loop devices",
        "mount --version | grep util-linux",
    ),
];

pub const NODE: &[Need] = &[
    // The first with `fetch` and `--test`.
    need("nodejs", "Node.js", "node --version").at_least(&[18]),
    need("npm", "npm", "npm --version"),
    need(
        "sqlite3",
        "sqlite3 with FTS5",
        "sqlite3 :memory: 'CREATE VIRTUAL TABLE t USING fts5(a)'",
    ),
];

/// The version that is probed is the one that the lab picks: the last that has `initdb`.
pub const POSTGRES: &[Need] = &[
    need(
        "postgresql",
        "a PostgreSQL server in /usr/lib/postgresql, with its own clients and contrib",
        r#"for initdb in /usr/lib/postgresql/*/bin/initdb; do home=${initdb%/bin/*}; done
        for name in initdb pg_ctl psql pg_dump pg_restore pg_basebackup pgbench; do
            test -x "$home/bin/$name"
        done
        for name in dblink pageinspect pg_buffercache pgcrypto postgres_fdw; do
            test -f "/usr/share/postgresql/${home##*/}/extension/$name.control"
        done
        "$home/bin/postgres" --version"#,
    )
    // For `pg_basebackup --no-manifest`.
    .at_least(&[13]),
    need(
        "postgresql-client",
        "psql and pgbench on the PATH",
        "psql --version; pgbench --version",
    ),
];

pub const PYTHON: &[Need] = &[
    need(
        "python3-pip",
        "pip for /usr/bin/python3",
        "/usr/bin/python3 -m pip --version",
    ),
    need(
        "python3-venv",
        "venv and ensurepip for /usr/bin/python3",
        "/usr/bin/python3 -c 'import ensurepip, venv'",
    ),
];

pub const BINUTILS: Need = need(
    "binutils",
    "readelf and strip",
    "readelf --version; strip --version",
);

/// It runs where there is no libc: in an empty container image, and as a guest's first process.
pub const STATIC_BUSYBOX: Need = need(
    "busybox-static",
    "a statically linked busybox with sh, nc, insmod, mount and switch_root",
    r#"readelf --program-headers "$(command -v busybox)" > headers
    test -z "$(grep INTERP headers)"
    for applet in sh nc insmod mount switch_root; do busybox --list | grep -x $applet; done"#,
);

impl Need {
    pub const fn at_least(self, oldest: &'static [u32]) -> Self {
        Self { oldest, ..self }
    }

    /// Whether it is met for the lab, which has its own `PATH`.
    pub fn is_met(&self) -> Result<bool> {
        self.is_met_on(lab::SYSTEM_PATH)
    }

    fn is_met_on(&self, path: &str) -> Result<bool> {
        let output = probe(self.probe, path)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        Ok(output.status.success() && first_version(&printed).as_slice() >= self.oldest)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.what)?;
        if !self.oldest.is_empty() {
            let parts: Vec<_> = self.oldest.iter().map(u32::to_string).collect();
            write!(f, ", version {} or later", parts.join("."))?;
        }
        Ok(())
    }
}

/// Those of `needs` that this machine does not meet.
pub fn unmet<'a>(needs: impl IntoIterator<Item = &'a Need>) -> Result<Vec<&'a Need>> {
    let mut unmet = Vec::new();
    for need in needs {
        if !need.is_met()? {
            unmet.push(need);
        }
    }
    Ok(unmet)
}

/// One line for each, for the end of a message.
pub fn list(needs: &[&Need]) -> String {
    let line = |need: &&Need| format!("\n  {need} (Debian's {})", need.package);
    needs.iter().map(line).collect()
}

/// The file that a probe means by `program`.
pub fn locate(program: &str) -> Result<PathBuf> {
    let mut sh = shell::command("/bin/sh", "-c");
    sh.arg(format!("command -v {program}"));
    shell::read(sh.env("PATH", lab::SYSTEM_PATH)).map(PathBuf::from)
}

/// As in the lab, the script gets a scratch home and none of the caller's variables.
fn probe(script: &str, path: &str) -> Result<Output> {
    let home = tempfile::tempdir()?;
    Command::new("/bin/sh")
        .args(["-ec", script])
        .current_dir(&home)
        .env_clear()
        .env("PATH", path)
        .env("HOME", home.path())
        .stdin(Stdio::null())
        .output()
        .context("cannot start /bin/sh")
}

/// The first dotted number in `text`, or none at all, which is older than any version.
fn first_version(text: &str) -> Vec<u32> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.')
        .map(|word| {
            word.split('.')
                .map_while(|part| part.parse().ok())
                .collect::<Vec<_>>()
        })
        .find(|parts| parts.len() > 1)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the need is met when a `busybox` that is built so comes first on the `PATH`.
    fn accepts_busybox(linking: &str, applets: &str) -> bool {
        let directory = tempfile::tempdir().unwrap();
        let source = format!("#include <stdio.h>\nint main(void) {{ puts({applets:?}); }}");
        std::fs::write(directory.path().join("busybox.c"), source).unwrap();
        let mut compile = shell::command("cc", &format!("{linking} -o busybox busybox.c"));
        shell::run(compile.current_dir(&directory)).unwrap();
        let path = format!("{}:{}", directory.path().display(), lab::SYSTEM_PATH);
        STATIC_BUSYBOX.is_met_on(&path).unwrap()
    }

    #[test]
    fn only_a_static_busybox_with_the_applets_will_do() {
        let applets = "insmod\nmount\nnc\nsh\nswitch_root";
        assert!(accepts_busybox("-static", applets));
        assert!(!accepts_busybox("", applets));
        assert!(!accepts_busybox("-static", "mount\nsh\nswitch_root"));
    }

    #[test]
    fn a_missing_program_is_an_unmet_need() {
        let empty = tempfile::tempdir().unwrap();
        let path = empty.path().to_str().unwrap();
        assert!(!STATIC_BUSYBOX.is_met_on(path).unwrap());
    }

    #[test]
    fn versions_are_compared_by_number() {
        for (probe, is_met) in [
            ("echo nginx/1.19.5", true),
            ("echo HTTP2 IPv6 v1.100.0-beta", true),
            ("echo 1.19", false),
            ("echo 1.9.15 with OpenSSL 3.0.1", false),
            ("echo unknown", false),
            ("echo 2.0; false", false),
        ] {
            let need = need("package", "a program", probe).at_least(&[1, 19, 5]);
            assert_eq!(need.is_met().unwrap(), is_met, "{probe}");
        }
    }
}
