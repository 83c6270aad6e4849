//! The other sandboxes. Each gets the same hosts as ams, and may write the same directory.

use anyhow::Result;
use lab::Lab;
use lab::tools::{CODEX, NONO, SANDLOCK, SRT, Tool};
use serde_json::json;

use crate::apt;
use crate::needs::{Need, need};

/// What `srt` and `codex sandbox` run.
const PROGRAMS: &[Need] = &[
    need("bubblewrap", "bwrap", "bwrap --version"),
    need("ripgrep", "rg", "rg --version"),
    need("socat", "socat", "socat -V"),
];

pub struct Peer {
    pub name: &'static str,
    pub tool: &'static Tool,
    /// The words that put a command under it.
    pub under: &'static str,
}

pub const UNDER_SANDLOCK: &str = "sandlock run $SANDLOCK_OPTIONS --";
pub const UNDER_CODEX: &str = "codex sandbox -P lab --";

/// In the order of the table's columns.
pub const PEERS: [Peer; 4] = [
    Peer {
        name: "sandlock",
        tool: &SANDLOCK,
        under: UNDER_SANDLOCK,
    },
    Peer {
        name: "nono",
        tool: &NONO,
        under: "nono run $NONO_OPTIONS --",
    },
    Peer {
        name: "srt",
        tool: &SRT,
        under: "srt --",
    },
    Peer {
        name: "codex sandbox",
        tool: &CODEX,
        under: UNDER_CODEX,
    },
];

pub fn install() -> Result<()> {
    apt::install(&[PROGRAMS])?;
    PEERS
        .iter()
        .try_for_each(|peer| peer.tool.install().map(drop))
}

pub fn configure(lab: &Lab, hosts: &[&str]) {
    for peer in &PEERS {
        lab.tool(peer.tool);
    }
    let programs = lab.path("opt");
    let programs = programs.display();
    let git = lab.home().join(".gitconfig");
    let git = git.display();
    let each = |option: fn(&&str) -> String| String::from_iter(hosts.iter().map(option));
    lab.set_env(
        "SANDLOCK_OPTIONS",
        format!(
            "-r /usr -r /etc -r /proc -r /dev/urandom -r {programs} -r {git} -w . -w /tmp -w /dev/null{}",
            each(|host| format!(" --net-allow {host}:80,443,7000"))
        ),
    );
    lab.set_env(
        "NONO_OPTIONS",
        format!(
            "--silent --allow-command npm --allow . --read {programs} --read-file {git}{}",
            each(|host| format!(" --allow-domain {host}"))
        ),
    );
    lab.set_env("NONO_NO_UPDATE_CHECK", "1");
    let srt = json!({
        "network": {"allowedDomains": hosts, "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [".", "/tmp"], "denyWrite": []},
    });
    lab.write("home/.srt-settings.json", srt.to_string());
    // Its proxy takes the lab's addresses for local ones.
    let codex = format!(
        "default_permissions = 'lab'
         features.network_proxy = true
         [permissions.lab]
         extends = ':workspace'
         network.enabled = true
         network.allow_local_binding = true
         {}",
        each(|host| format!("network.domains.'{host}' = 'allow'\n"))
    );
    lab.write("home/.codex/config.toml", codex);
}
