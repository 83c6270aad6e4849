//! The caller's entry in the attempt's /etc/passwd.

use std::fs;
use std::path::Path;

use nix::unistd::{User, geteuid};

/// A text for /etc/passwd, unless the real one will do. Java and ssh take the home from there. A
/// user from LDAP or systemd-homed is known only to a daemon, whose socket is closed.
pub fn with_home(home: &Path) -> Option<String> {
    let (uid, listed) = (geteuid(), fs::read_to_string("/etc/passwd").ok()?);
    let home = home.to_str().filter(|home| !home.contains([':', '\n']))?;
    let mut entries = listed.lines().map(|line| Vec::from_iter(line.split(':')));
    let own = match entries.find(|fields| fields.get(2) == Some(&&*uid.to_string())) {
        Some(fields) if fields.get(5) == Some(&home) => return None,
        Some(mut fields) => {
            *fields.get_mut(5)? = home;
            fields.join(":")
        }
        None => {
            let User {
                name, gid, shell, ..
            } = User::from_uid(uid).ok()??;
            format!("{name}:x:{uid}:{gid}::{home}:{}", shell.display())
        }
    };
    // The first entry counts.
    Some(format!("{own}\n{listed}"))
}
