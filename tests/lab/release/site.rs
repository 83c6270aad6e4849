//! A lab whose files can be packed, and unpacked in another lab.

use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

use crate::postgres::{self, PASSWORD, Postgres};
use crate::{Cmd, Lab, Side};

/// Where the lab's commands also see its scratch directory. What ams stores holds absolute paths,
/// so they must be the same in every lab. The mount is the lab's own.
pub const ROOT: &str = "/srv";

/// The dump of the server, in the archive.
const DUMP: &str = "server.sql";

/// Where the ledger is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    pub const BOTH: [Self; 2] = [Self::Sqlite, Self::Postgres];

    /// The name of its archive in a frozen release.
    pub fn archive(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite.tar.gz",
            Self::Postgres => "postgres.tar.gz",
        }
    }
}

/// One user's home and repository beneath [`ROOT`], and a database server.
pub struct Site {
    lab: Lab,
    pub server: Postgres,
}

impl Deref for Site {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Lab {
    /// Shows the scratch directory at [`ROOT`], and has the caller's variables name it there.
    pub(super) fn mount_at_root(&self) {
        self.on(Side::Client, || {
            rustix::mount::mount_bind(self.path(""), ROOT).expect(ROOT);
        });
        self.set_env("HOME", format!("{ROOT}/home"));
        self.set_env("AMS_STATE_DIR", format!("{ROOT}/home/.local/state/ams"));
    }

    /// `ams LINE` in the repository beneath [`ROOT`], which exists only once the lab is entered.
    pub(super) fn ams_at_root(&self, line: &str) -> Cmd<'_> {
        let work = format!("{ROOT}/work");
        self.cmd("env").args(["-C", &work, "ams"]).words(line)
    }
}

impl Site {
    fn empty() -> Self {
        let lab = Lab::new();
        lab.mount_at_root();
        let server = lab.postgres();
        // The first release's debug build takes long to prove a password, and every command logs in.
        server.sh(r#"sed -i '1i host all app all trust' "$PGDATA/pg_hba.conf"; pg_ctl reload"#);
        // Debian's psql is a Perl script that starts slowly.
        lab.add_to_path(postgres::programs());
        // `ams report` would otherwise start these clients to ask them.
        lab.set_env("NPM_CONFIG_REGISTRY", "https://npm.test/");
        lab.set_env("PIP_INDEX_URL", "https://pypi.test/simple/");
        lab.set_env("PARENT_URL", postgres::url("app", "db.test"));
        lab.set_env(
            "LEDGER_URL",
            format!("postgres://app:{PASSWORD}@db.test/ledger"),
        );
        Self { lab, server }
    }

    /// A site where ams has not run yet. Its policy allows `api.test`, and keeps each attempt's fork
    /// of a database that has the view `totals`.
    pub fn new(store: Store) -> Self {
        let site = Self::empty();
        site.repo();
        // Restoring a dump changes every id, and a table with a new id counts as dropped.
        let parent = "SET ROLE app; CREATE VIEW totals AS SELECT 1 AS total";
        site.server.sql("shop", parent);
        let mut policy = "network: {os_packages: false, allow: [api.test]}\n\
             database: {provider: postgres, url_env: PARENT_URL, keep_until_merge: true}\n"
            .to_owned();
        if store == Store::Postgres {
            let create = "CREATE DATABASE ledger OWNER app";
            site.server.sql("postgres", create);
            policy += "ledger: {url_env: LEDGER_URL}\n";
        }
        site.policy(&policy);
        site
    }

    /// Writes the home, the repository, the server's contents and the file `extra` to an archive.
    pub fn pack(&self, extra: &str, archive: &Path) {
        // Every lab's server has the two roles. Newer servers want the admin option for dropping
        // a role, and older clients do not know `\restrict`.
        let dump = self.server.sh(r"pg_dumpall --no-role-passwords > dump
              sed -E '/^(CREATE|ALTER) ROLE (postgres|app)\b/d; /^\\(un)?restrict/d; /^--/d; /^$/d
                      s/^(GRANT \w+ TO app) .*GRANTED BY \w+;/\1 WITH ADMIN OPTION;/' dump");
        self.write(DUMP, dump + "\n");
        // Git's sample hooks and the answers of package clients are this machine's.
        let left_out = "--exclude=*.sample --exclude=_logs --exclude=registries";
        let links = format!("--transform=s,^{},{ROOT}/,", self.path("").display());
        let tar = self.cmd("tar").words("--sort=name --numeric-owner -cz");
        let tar = tar.words(left_out).arg(links);
        let packed = tar.args(["home", "work", DUMP, extra]).dir("").run().ok();
        std::fs::write(archive, packed.stdout_bytes).unwrap();
    }

    /// The site that was packed. Its files count as modified now, or `ams gc` would find them old.
    pub fn unpack(archive: &Path) -> Self {
        let site = Self::empty();
        let tar = site.cmd("tar").words("--touch --numeric-owner -xz").dir("");
        tar.stdin(std::fs::read(archive).unwrap()).run().ok();
        site.server.sh(&format!(
            "psql -Xq -v ON_ERROR_STOP=1 -c 'DROP DATABASE shop' -f {ROOT}/{DUMP}"
        ));
        site
    }

    /// `ams LINE` in the repository.
    pub fn ams(&self, line: &str) -> Cmd<'_> {
        self.ams_at_root(line)
    }

    /// `ams run OPTIONS -- sh -ec SCRIPT` in the repository.
    pub fn attempt(&self, options: &str, script: &str) -> Cmd<'_> {
        let run = self.ams("run").words(options);
        run.args(["--", "sh", "-ec", script])
    }

    /// What `ams LINE --json` prints.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.ams(line).arg("--json").run().ok().json()
    }
}
