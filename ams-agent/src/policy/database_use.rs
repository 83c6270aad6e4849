//! Signs that a repository uses a database, for `ams init` to offer a fork of it.

use std::path::Path;

use crate::util::text::decode;
use crate::workspace::read_plain;

/// The one to advise comes first.
const VARIABLES: [&str; 4] = [
    "PARENT_DATABASE_URL",
    "DATABASE_URL",
    "POSTGRES_URL",
    "POSTGRES_PRISMA_URL",
];
const SQLITE_FILES: [&str; 4] = [
    "db.sqlite3",
    "dev.db",
    "prisma/dev.db",
    "storage/development.sqlite3",
];
/// Files, and the words in them that mean PostgreSQL.
const MENTIONS: [(&[&str], &[&str]); 6] = [
    (
        &[".env", ".env.local", ".env.example"],
        &["postgres://", "postgresql://"],
    ),
    (
        &["package.json"],
        &["\"pg\"", "\"postgres\"", "\"@neondatabase/serverless\""],
    ),
    (
        &["prisma/schema.prisma", "config/database.yml"],
        &["postgresql"],
    ),
    (
        &["pyproject.toml", "requirements.txt"],
        &["psycopg", "asyncpg"],
    ),
    (&["go.mod"], &["jackc/pgx", "lib/pq"]),
    (
        &["compose.yaml", "docker-compose.yml"],
        &["image: postgres"],
    ),
];

pub struct DatabaseUse {
    /// The policy's line for a fork of it.
    pub line: String,
    /// The variable or the file that shows it.
    pub sign: &'static str,
    /// The variable that the line names, if that is still to be set.
    pub missing: Option<&'static str>,
}

impl DatabaseUse {
    pub fn find(root: &Path) -> Option<Self> {
        let local = |variable| format!("database: {{provider: local, url_env: {variable}}}");
        let is_postgres =
            |name: &&str| std::env::var(name).is_ok_and(|url| url.starts_with("postgres"));
        if let Some(sign) = VARIABLES.into_iter().find(is_postgres) {
            return Some(Self {
                line: local(sign),
                sign,
                missing: None,
            });
        }
        if let Some(sign) = SQLITE_FILES
            .into_iter()
            .find(|file| root.join(file).is_file())
        {
            return Some(Self {
                line: format!("database: {{provider: sqlite, path: {sign}}}"),
                sign,
                missing: None,
            });
        }
        let mentions = |file: &str, words: &[&str]| matches!(read_plain(root, file), Ok(Some(bytes)) if words.iter().any(|word| decode(&bytes).contains(word)));
        let sign = MENTIONS
            .iter()
            .find_map(|(files, words)| files.iter().find(|file| mentions(file, words)))?;
        Some(Self {
            line: local(VARIABLES[0]),
            sign,
            missing: Some(VARIABLES[0]),
        })
    }
}
