//! A real PostgreSQL server in the lab, with passwords and TLS.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io};

use crate::tools::{DJANGO, DRIZZLE, POSTGRES_18};
use crate::{Lab, Side};

/// `db.test`.
pub const ADDRESS: &str = "198.51.100.40";
/// Of both `app` and `postgres`.
pub const PASSWORD: &str = "parent-secret-8f3a";

const SETTINGS: &str = "
    fsync = off
    shared_buffers = 32MB
    max_connections = 200
    dynamic_shared_memory_type = mmap
    autovacuum = off
    ssl = on
    ssl_cert_file = 'tls.crt'
    ssl_key_file = 'tls.key'
    unix_socket_directories = '.'";

const ACCESS: &str = "
    local all all trust
    local replication all trust
    host all all all scram-sha-256";

/// A server. It runs until the lab ends.
#[derive(Clone)]
pub struct Postgres {
    /// A shell on the server's side, as the server's user. Stand-ins use it from their own threads.
    shell: Arc<Mutex<Command>>,
    directory: PathBuf,
}

impl Lab {
    /// Starts a server at `db.test:5432`. It has the empty database `shop`, owned by `app`, who has
    /// CREATEDB and CREATEROLE and is no superuser.
    pub fn postgres(&self) -> Postgres {
        static EMPTY_CLUSTER: OnceLock<Vec<u8>> = OnceLock::new();
        self.start_postgres(&programs(), &EMPTY_CLUSTER)
    }

    /// Likewise, with PostgreSQL 18 and pgvector.
    pub fn postgres_18(&self) -> Postgres {
        static EMPTY_CLUSTER: OnceLock<Vec<u8>> = OnceLock::new();
        let tool = self.tool(&POSTGRES_18);
        self.start_postgres(&tool.join("bin"), &EMPTY_CLUSTER)
    }

    fn start_postgres(&self, programs: &Path, empty_cluster: &OnceLock<Vec<u8>>) -> Postgres {
        let root = self.mkdir("srv/postgres");
        // A killed server leaves a System V segment, which then goes with the namespace.
        let shell = (self.daemon(Side::Server, "unshare"))
            .words("--ipc setpriv --reuid=65534 --regid=65534 --clear-groups sh -ec")
            .arg(r#"eval "$SCRIPT""#)
            .env("PATH", format!("{}:/usr/bin:/bin", programs.display()))
            .env("PGUSER", "postgres")
            .dir(&root);
        let server = Postgres {
            shell: Arc::new(Mutex::new(shell.into_command())),
            directory: root.join("parent"),
        };
        let identity = self.certificate(&["db.test", "*.eu.neon.test"]);
        fs::copy(identity.certificate, root.join("tls.crt")).unwrap();
        fs::copy(identity.key, root.join("tls.key")).unwrap();
        for name in ["", "tls.crt", "tls.key"] {
            std::os::unix::fs::chown(root.join(name), Some(65534), Some(65534)).unwrap();
        }

        let cluster = empty_cluster.get_or_init(|| {
            server.sh(
                "initdb -U postgres -E UTF8 --locale=C --no-sync --wal-segsize=1 -D empty
                       tar -C empty -cf empty.tar .",
            );
            fs::read(root.join("empty.tar")).unwrap()
        });
        fs::write(root.join("cluster.tar"), cluster).unwrap();
        server.sh("mkdir -m 700 parent; tar -C parent -xf cluster.tar; mv tls.* parent; rm *.tar");
        server.configure(SETTINGS);
        fs::write(server.directory.join("pg_hba.conf"), ACCESS).unwrap();
        server.start(ADDRESS);
        server.sql(
            "postgres",
            &format!(
                "ALTER ROLE postgres PASSWORD '{PASSWORD}';
                 CREATE ROLE app LOGIN CREATEDB CREATEROLE PASSWORD '{PASSWORD}';
                 CREATE DATABASE shop OWNER app;"
            ),
        );
        server
    }

    /// Puts a Drizzle schema with one narrow table in the work directory. Returns the tool's
    /// directory, which an attempt must be able to read.
    pub fn drizzle_project(&self) -> PathBuf {
        let tool = self.tool(&DRIZZLE);
        std::os::unix::fs::symlink(tool.join("node_modules"), self.path("work/node_modules"))
            .unwrap();
        self.write(
            "work/schema.ts",
            "import { pgTable, serial } from 'drizzle-orm/pg-core';
         export const users = pgTable('users', { id: serial('id').primaryKey() });",
        );
        tool
    }

    /// Likewise Django settings and a test, and migrates the database at `url`, with one user.
    pub fn django_project(&self, url: &str) -> PathBuf {
        let tool = self.tool(&DJANGO);
        self.write(
            "work/settings.py",
            "import os, urllib.parse
url = urllib.parse.urlparse(os.environ['DATABASE_URL'])
SECRET_KEY = 'lab'
INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']
DATABASES = {'default': dict(ENGINE='django.db.backends.postgresql', NAME=url.path[1:],
    USER=url.username, PASSWORD=url.password, HOST=url.hostname, PORT=url.port or 5432)}
",
        );
        self.write(
            "work/test_users.py",
            "from django.contrib.auth.models import User
from django.test import TestCase
class Users(TestCase):
    def test_one(self):
        User.objects.create(username='bo')
        self.assertEqual(User.objects.count(), 1)
",
        );
        let django = "python3 -B -m django";
        let seed = self.sh(&format!(
        "{django} migrate --settings settings &&
         {django} createsuperuser --settings settings --no-input --username ann --email a@example.com"
    ));
        seed.env("DATABASE_URL", url).run().ok();
        tool
    }
}

/// The directory of the newest PostgreSQL that is installed.
pub fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL: run `cargo xtask test`");
    let all = versions.map(|entry| entry.unwrap().path().join("bin"));
    let servers = all.filter(|directory| directory.join("initdb").exists());
    servers.max().expect("a PostgreSQL server")
}

/// The URL of `shop`, as `user`, through `host`.
pub fn url(user: &str, host: &str) -> String {
    format!("postgres://{user}:{PASSWORD}@{host}/shop")
}

impl Postgres {
    /// Runs statements as the superuser, and returns the rows with `|` between their fields.
    #[track_caller]
    pub fn sql(&self, database: &str, statements: &str) -> String {
        let (database, statements) = (shell_words::quote(database), shell_words::quote(statements));
        self.sh(&format!(
            "printf %s {statements} | psql -XqAt -v ON_ERROR_STOP=1 -d {database}"
        ))
    }

    /// The schema, rows, owners and grants of `shop`.
    pub fn dump(&self) -> String {
        // Newer versions put a random key on these lines.
        self.sh(r"pg_dump --create shop > dump; grep -Ev '^\\(un)?restrict' dump")
    }

    /// The names of all databases and roles, less the snapshots of ams.
    pub fn inventory(&self) -> String {
        self.sql(
            "postgres",
            "SELECT datname FROM pg_database WHERE datname NOT LIKE 'ams_snapshot%'
             UNION ALL SELECT rolname FROM pg_roles ORDER BY 1",
        )
    }

    /// Adds lines to `postgresql.conf`. They count from the next `start`.
    pub fn configure(&self, lines: &str) {
        let file = self.directory.join("postgresql.conf");
        let mut file = fs::File::options().append(true).open(file).unwrap();
        io::Write::write_all(&mut file, format!("{lines}\n").as_bytes()).unwrap();
    }

    /// A copy of the whole server as it is now, roles and passwords included. It is not started.
    pub fn copy(&self, name: &str) -> Self {
        self.sh(&format!(
            "pg_basebackup --checkpoint=fast --no-sync --no-manifest -D {name}; rm {name}/.s.*.lock"
        ));
        Self {
            directory: self.directory.with_file_name(name),
            ..self.clone()
        }
    }

    /// With an empty address it serves only `sql`.
    pub fn start(&self, address: &str) {
        self.configure(&format!("listen_addresses = '{address}'"));
        self.sh(r#"pg_ctl start --wait -l "$PGDATA/log" || { cat "$PGDATA/log" >&2; false; }"#);
    }

    pub fn stop(&self) {
        self.sh("pg_ctl stop --wait --mode=fast");
    }

    /// Stops it, if it runs, and deletes its files.
    pub fn destroy(&self) {
        self.sh(r#"pg_ctl stop --wait --mode=immediate || true; rm -rf "$PGDATA""#);
    }

    /// Runs a script beside the server's directory, with `PGDATA` and `PGHOST` naming it.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = self.shell.lock().unwrap();
        shell.env("SCRIPT", script).stdin(Stdio::null());
        shell.envs([("PGDATA", &self.directory), ("PGHOST", &self.directory)]);
        let child = shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        drop(shell);
        let output = child.unwrap().wait_with_output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}\n{complaint}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}
