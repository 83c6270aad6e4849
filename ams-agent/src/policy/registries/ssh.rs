//! Where the caller's ssh really goes for a remote's host.

use super::search::Search;
use crate::policy::caller::in_home;
use crate::policy::{Remote, SshAlias};

pub fn alias(search: &mut Search, remote: &Remote) -> Option<SshAlias> {
    let config = search.read(in_home(".ssh/config").filter(|_| remote.scheme() == "ssh"));
    if config.is_empty() {
        return None;
    }
    let (name, port) = (remote.host().to_string(), remote.port().to_string());
    // A URL's own port wins over the file's.
    let named_port = if remote.port() == 22 {
        &[][..]
    } else {
        &["-p", &port]
    };
    let command = [
        &["ssh", "-G", "-o", "CanonicalizeHostname=no"],
        named_port,
        &["--", &name],
    ]
    .concat();
    let [host, port, user] =
        <[String; 3]>::try_from(search.ask(&command, &config, destination)?).ok()?;
    let is_plain = user
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "._-@".contains(letter));
    let alias = SshAlias {
        name: remote.host().clone(),
        host: host.parse().ok()?,
        port: port.parse().ok()?,
        user: is_plain.then_some(user),
    };
    (alias.host != alias.name || alias.port != remote.port()).then_some(alias)
}

fn destination(resolved: &str) -> Vec<String> {
    let value = |key| resolved.lines().find_map(|line| line.strip_prefix(key));
    ["hostname ", "port ", "user "]
        .into_iter()
        .filter_map(value)
        .map(str::to_owned)
        .collect()
}
