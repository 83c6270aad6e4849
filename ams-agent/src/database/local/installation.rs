//! The PostgreSQL server that is installed on this machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use crate::database::Error;
use crate::database::dump::program;
use crate::util::fs::{entries, resolved};

/// Earlier servers need a network socket for their statistics.
const OLDEST: i32 = 15;
/// How many later versions are looked for where distributions put them.
const LATER: i32 = 12;

#[derive(Clone, Deserialize, Serialize)]
pub struct Installation {
    bin: PathBuf,
    pub version: i32,
}

impl Installation {
    /// Of those that can hold the parent, the one that lacks fewest of `extensions`, and then the oldest.
    pub async fn find(parent_version: i32, extensions: &[&str]) -> Result<Self, Error> {
        let (oldest, mut seen, mut found) =
            (parent_version.max(OLDEST), BTreeSet::new(), Vec::new());
        for directory in program::directories(oldest..oldest + LATER) {
            let server = resolved(&directory.join("postgres"));
            let is_whole = |bin: &&Path| {
                ["postgres", "initdb", "pg_dump", "pg_restore"]
                    .iter()
                    .all(|name| bin.join(name).is_file())
            };
            if let Some(bin) = server
                .parent()
                .filter(is_whole)
                .filter(|bin| seen.insert(bin.to_path_buf()))
            {
                let version = version_of(&server)
                    .await
                    .filter(|version| *version >= oldest);
                found.extend(version.map(|version| Self {
                    bin: bin.to_owned(),
                    version,
                }));
            }
        }
        let rank = |one: &Self| {
            (
                extensions
                    .iter()
                    .filter(|name| !one.has_extension(name))
                    .count(),
                one.version,
            )
        };
        found
            .into_iter()
            .min_by_key(rank)
            .ok_or(Error::NoServer(oldest))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    /// An upgrade may have removed it, or put another version in its place.
    pub fn is_there(&self) -> bool {
        let is_this_version = |share: &PathBuf| {
            File::open(share.join("postgres.bki")).is_ok_and(|file| {
                let first = BufReader::new(file).lines().next();
                first.is_some_and(|line| {
                    line.is_ok_and(|line| line == format!("# PostgreSQL {}", self.version))
                })
            })
        };
        self.program("postgres").is_file() && self.shares().iter().any(is_this_version)
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.shares()
            .iter()
            .any(|share| share.join(format!("extension/{name}.control")).exists())
    }

    /// What the server needs to read.
    pub fn directories(&self) -> Vec<PathBuf> {
        let own =
            ["bin", "lib", "lib64", "share/zoneinfo"].map(|name| self.bin.with_file_name(name));
        own.into_iter().chain(self.shares()).collect()
    }

    /// Where its data files and extensions are. Packagers differ.
    fn shares(&self) -> Vec<PathBuf> {
        let share = self.bin.with_file_name("share");
        let named = entries(&share).into_iter().flatten().filter(|path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"p"))
        });
        let debians = Path::new("/usr/share/postgresql").join(self.version.to_string());
        let all = named.chain([share.clone()]).chain(
            self.bin
                .starts_with("/usr/lib/postgresql")
                .then_some(debians),
        );
        all.filter(|path| path.join("postgres.bki").exists())
            .collect()
    }

    /// Debian's name for it.
    pub fn package_of(&self, extension: &str) -> String {
        let name = match extension {
            "vector" => "pgvector",
            "pg_cron" => "cron",
            "pg_partman" => "partman",
            "pg_repack" => "repack",
            "plpython3u" => return format!("postgresql-plpython3-{}", self.version),
            "plperl" | "plperlu" => return format!("postgresql-plperl-{}", self.version),
            name if name.starts_with("postgis") || name.starts_with("address_standardizer") => {
                "postgis-3"
            }
            name => name,
        };
        format!("postgresql-{}-{}", self.version, name.replace('_', "-"))
    }
}

/// It prints a line such as `postgres (PostgreSQL) 18.1`.
async fn version_of(server: &Path) -> Option<i32> {
    let printed = program::command(server)
        .arg("--version")
        .stdout(Stdio::piped())
        .output()
        .await
        .ok()?
        .stdout;
    let number = str::from_utf8(&printed).ok()?.split_once(") ")?.1;
    number
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
