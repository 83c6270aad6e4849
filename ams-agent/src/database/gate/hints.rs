//! Notices when a client runs into a way in which the fork differs from its parent.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use memchr::memmem::{self, Finder};

use crate::database::ForkAccess;
use crate::database::access::Hosting;
use crate::util::sync::lock;

/// Words of the server's errors, and the line for them.
type Cause = (&'static [&'static str], &'static str);

const ONE_ROLE: &str = "every client of this fork is one role, which owns it, whichever it names or asks for: `provider: local` keeps the parent's roles";
const BESIDE_PARENT: &[Cause] = &[(
    &[
        "to set role",
        "to create role",
        "session authorization",
        "member of role",
        "able to SET ROLE",
    ],
    ONE_ROLE,
)];
const OWN: &[Cause] = &[
    (
        &["superuser", "SUPERUSER"],
        "a statement needed a superuser, and no client of the fork is one unless `database.superuser: true`",
    ),
    (
        &["denied to create database"],
        "a client's role may not create databases, as on the parent: `database.role` names another role for DATABASE_URL",
    ),
    (
        &["\" is not available"],
        "an extension is not installed on this machine: install its package, such as postgresql-VERSION-NAME",
    ),
];
/// How much of an error is read.
const LENGTH: usize = 300;

static ERROR: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\0VERROR\0C"));

pub struct Hints {
    causes: &'static [Cause],
    /// The users that a client may name without being surprised. `None` for all.
    expected: Option<[String; 2]>,
    lines: Mutex<BTreeSet<&'static str>>,
}

impl Hints {
    pub fn new(access: &ForkAccess) -> Self {
        Self {
            causes: match access.hosting {
                Hosting::BesideParent => BESIDE_PARENT,
                Hosting::Own {
                    is_read_only: false,
                    ..
                } => OWN,
                Hosting::Own { .. } | Hosting::Branch => &[],
            },
            expected: (!access.is_own_server())
                .then(|| [&access.login, &access.admin].map(|url| url.user.clone())),
            lines: Mutex::default(),
        }
    }

    pub fn note_user(&self, user: &str) {
        if self
            .expected
            .as_ref()
            .is_some_and(|expected| expected.iter().all(|one| one != user))
        {
            lock(&self.lines).insert(ONE_ROLE);
        }
    }

    /// An error that two reads cut in half is missed.
    pub fn note_reply(&self, bytes: &[u8]) {
        let Some(at) = ERROR.find(bytes) else { return };
        let error = &bytes[at..bytes.len().min(at + LENGTH)];
        let found = self.causes.iter().filter(|(words, _)| {
            words
                .iter()
                .any(|word| memmem::find(error, word.as_bytes()).is_some())
        });
        lock(&self.lines).extend(found.map(|(_, line)| *line));
    }

    pub fn lines(&self) -> Vec<&'static str> {
        lock(&self.lines).iter().copied().collect()
    }
}
