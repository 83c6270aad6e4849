//! What a kernel or a container can keep a sandbox from promising.

use std::fmt;

use super::apparmor;
use super::landlock::Abi;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weakness {
    NoPrivateView,
    SignalsOpen,
    UnixSocketsHidden,
    UnixSocketsRefused,
    UnixSocketsOpen,
}

impl Weakness {
    pub(super) fn all(abi: Abi, has_view: bool, any_unix_socket: bool) -> Vec<Self> {
        let sockets = match has_view {
            false if any_unix_socket => Some(Self::UnixSocketsOpen),
            _ if abi >= Abi::SOCKET_PATHS => None,
            false => Some(Self::UnixSocketsRefused),
            true => Some(Self::UnixSocketsHidden),
        };
        let view = (!has_view).then_some(Self::NoPrivateView);
        let signals = (abi < Abi::SCOPES).then_some(Self::SignalsOpen);
        [view, signals, sockets].into_iter().flatten().collect()
    }

    /// As the record's `confinement` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoPrivateView => "no_private_view",
            Self::SignalsOpen => "signals_open",
            Self::UnixSocketsHidden => "unix_sockets_hidden",
            Self::UnixSocketsRefused => "unix_sockets_refused",
            Self::UnixSocketsOpen => "unix_sockets_open",
        }
    }

    pub fn fix(self) -> String {
        let fix = match self {
            Self::NoPrivateView | Self::UnixSocketsRefused => match apparmor::fix() {
                Some(command) => return format!("give ams an AppArmor profile: {command}"),
                None => {
                    "permit user namespaces, in the sysctl user.max_user_namespaces or the \
                     container's seccomp profile"
                }
            },
            Self::SignalsOpen => "use Linux 6.12 or later",
            Self::UnixSocketsHidden => "use a kernel with Landlock ABI 9",
            Self::UnixSocketsOpen => "remove files.any_unix_socket from the policy",
        };
        fix.to_owned()
    }
}

impl fmt::Display for Weakness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoPrivateView => {
                "no mount namespace: /tmp is shared, the attempt can chmod your files, and its home and \
                 workspace are not at your paths, so a copied virtualenv's scripts do not start"
            }
            Self::SignalsOpen => {
                "the attempt can signal your other processes, and reach abstract unix sockets"
            }
            Self::UnixSocketsHidden => {
                "the host's unix sockets are hidden, except in directories that the attempt can read"
            }
            Self::UnixSocketsRefused => "no unix socket works, not even the attempt's own",
            Self::UnixSocketsOpen => "all of the host's unix sockets are open",
        })
    }
}
