//! Builds a server that is like the parent, as far as it can be, and lists the rest.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::installation::Installation;
use super::parent::{Parent, RoleSettings};
use super::postmaster::{DATA, Postmaster};
use crate::database::Error;
use crate::database::dump::{Failure, Transfer};
use crate::database::files::INNER;
use crate::database::helper::Launcher;
use crate::database::snapshot::{Omitted, Snapshot};
use crate::database::sql::{self, ident, literal, run_each};
use crate::postgres::{self, Url};
use crate::types::settings::{Local, Masking};
use crate::util::literals::seems_secret;
use crate::util::text::shortened;

const MAX_STATEMENT: usize = 80;
/// What `CREATE DATABASE` answers for a locale that this machine lacks, or has in another encoding.
const BAD_LOCALE: [SqlState; 2] = [
    SqlState::WRONG_OBJECT_TYPE,
    SqlState::INVALID_PARAMETER_VALUE,
];

struct Build<'a> {
    recipe: &'a Recipe<'a>,
    parent: Parent,
    installation: Installation,
    server: Postmaster,
    admin: Client,
    omitted: Vec<Omitted>,
}

/// It goes from a snapshot to each fork, and on to that fork's checkpoints.
#[derive(Clone, Deserialize, Serialize)]
pub struct About {
    pub snapshot: Snapshot,
    pub key: String,
    pub installation: Installation,
    /// The role that read the parent.
    pub reader: String,
    /// The role of `DATABASE_URL`.
    pub role: String,
    pub role_only_reads: bool,
    pub omitted: Vec<Omitted>,
}

/// What a snapshot is made of.
pub struct Recipe<'a> {
    pub settings: &'a Local,
    pub masking: &'a Masking,
    pub timeout: Duration,
    pub key: &'a str,
}

/// Leaves a stopped server in `tree`.
pub async fn build(
    recipe: &Recipe<'_>,
    name: &str,
    tree: &Path,
    launcher: &dyn Launcher,
) -> Result<About, Error> {
    let (settings, taken_at) = (recipe.settings, Timestamp::now());
    let url = Url::parse(&settings.parent.own_url().read()?)?;
    let parent = Parent::read(&url).await?;
    let extensions = Vec::from_iter(parent.extensions.iter().map(|(name, _)| name.as_str()));
    let installation = Installation::find(parent.version, &extensions).await?;
    let omitted = missing_extensions(&parent, &installation)?;
    Postmaster::initialise(tree, &installation, launcher).await?;
    let server = Postmaster::start(tree, &installation, launcher, recipe.timeout).await?;
    let admin = postgres::connect(&server.admin()).await?;
    let role = settings
        .role
        .clone()
        .unwrap_or_else(|| parent.reader.clone());
    let mut build = Build {
        recipe,
        parent,
        installation,
        server,
        admin,
        omitted,
    };

    build.create_roles(&role).await?;
    let inside = build.create_database().await?;
    build.copy(&url, &inside).await?;
    if !settings.superuser {
        build.demote_superusers(&role, &inside).await?;
    }
    // Frozen rows are not written again when they are read, so checkpoints can share their files.
    inside.batch_execute("VACUUM (FREEZE, ANALYZE)").await?;
    let facts = "SELECT pg_database_size(current_database()),
                        NOT has_database_privilege($1, current_database(), 'CREATE')
                        AND NOT EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind = 'r' AND has_table_privilege($1, oid, 'INSERT, UPDATE, DELETE'))";
    let facts = inside
        .query_typed_one(facts, &[(&role, Type::NAME)])
        .await?;
    build.copy_role_settings().await?;
    build
        .copy_server_settings(&tree.join(INNER).join(DATA))
        .await?;
    if !build.server.shut_down(recipe.timeout).await {
        return Err(Error::ServerEnded("it did not shut down cleanly".into()));
    }
    let Build {
        parent,
        installation,
        omitted,
        ..
    } = build;
    Ok(About {
        snapshot: Snapshot {
            name: name.to_owned(),
            parent: parent.database,
            taken_at,
            bytes: facts.try_get::<_, i64>(0)?.unsigned_abs(),
        },
        key: recipe.key.to_owned(),
        installation,
        reader: parent.reader,
        role,
        role_only_reads: facts.try_get(1)?,
        omitted,
    })
}

/// Fails for one that a table needs. Hosted services install many that no app uses.
fn missing_extensions(parent: &Parent, installation: &Installation) -> Result<Vec<Omitted>, Error> {
    let missing = parent
        .extensions
        .iter()
        .filter(|(name, _)| !installation.has_extension(name));
    let omit = |(name, table): &(String, Option<String>)| {
        let package = installation.package_of(name);
        match table {
            Some(table) => Err(Error::NoExtension {
                name: name.clone(),
                table: table.clone(),
                package,
            }),
            None => Ok(Omitted {
                what: format!("the extension {name} (package {package})"),
                why: "it is not installed here".into(),
            }),
        }
    };
    missing.map(omit).collect()
}

impl Build<'_> {
    async fn create_roles(&mut self, role: &str) -> Result<(), Error> {
        self.omitted
            .extend(run_each(&self.admin, &self.parent.roles).await?);
        let more = if self.recipe.settings.superuser {
            "SUPERUSER"
        } else {
            ""
        };
        let exists =
            "SELECT rolname::text FROM pg_roles WHERE rolname = $1 AND rolname <> current_user";
        if sql::texts(&self.admin, exists, &[role]).await?.is_empty() {
            return Err(Error::NoRole(role.to_owned()));
        }
        Ok(self
            .admin
            .batch_execute(&format!("ALTER ROLE {} LOGIN {more}", ident(role)))
            .await?)
    }

    /// Returns a session in it.
    async fn create_database(&mut self) -> Result<Client, Error> {
        let Parent {
            database,
            like,
            collation,
            ..
        } = &self.parent;
        let name = ident(database);
        self.admin
            .batch_execute(&format!("DROP DATABASE IF EXISTS {name}"))
            .await?;
        if let Err(error) = self
            .admin
            .batch_execute(&format!("CREATE DATABASE {name} {like}"))
            .await
        {
            let refusal = error
                .as_db_error()
                .filter(|refusal| BAD_LOCALE.contains(refusal.code()))
                .map(|refusal| refusal.message().to_owned())
                .ok_or(error)?;
            let language = collation
                .split('.')
                .next()
                .unwrap_or_default()
                .replace('_', "-");
            let options = format!(
                "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE {} LOCALE 'C.UTF-8'",
                literal(&language)
            );
            self.admin
                .batch_execute(&format!("CREATE DATABASE {name} {options}"))
                .await?;
            self.omitted.push(Omitted {
                what: format!("the locale {collation}"),
                why: format!("{refusal}, so text is stored as UTF8 and sorted by ICU's {language}"),
            });
        }
        Ok(postgres::connect(&self.server.admin().with_database(database)).await?)
    }

    async fn copy(&mut self, url: &Url, inside: &Client) -> Result<(), Error> {
        let (parent, masking) = (&self.parent, self.recipe.masking);
        let arguments = Vec::from_iter(
            parent
                .limits
                .iter()
                .filter_map(|limit| limit.argument.clone()),
        );
        let is_dispensable = |Failure { error, .. }: &Failure| {
            // A key that no longer matches may be a real value in a column that has no mask.
            let breaks_a_key = error.contains("violates foreign key")
                || error.contains("could not create unique index");
            let is_the_disks =
                error.starts_with("could not extend") || error.starts_with("could not write");
            !is_the_disks && (masking.mask.is_empty() || !breaks_a_key)
        };
        let transfer = Transfer {
            parent: url,
            into: (&self.server.named_url(&parent.database), inside),
            masking,
            programs: ["pg_dump", "pg_restore"].map(|name| self.installation.program(name)),
            arguments: [arguments, Vec::new()],
            takes_visible_rows: true,
            is_dispensable: &is_dispensable,
            timeout: self.recipe.timeout,
        };
        let failures = transfer.run().await?;
        self.omitted
            .extend(parent.limits.iter().map(|limit| limit.omitted.clone()));
        // Missing extensions are listed already.
        let is_new = |failure: &Failure| {
            !["CREATE EXTENSION ", "COMMENT ON EXTENSION "]
                .iter()
                .any(|start| {
                    failure.statement.starts_with(start)
                        && failure.error.starts_with("extension \"")
                })
        };
        for Failure { statement, error } in failures.into_iter().filter(is_new) {
            let statement = statement.trim_end_matches([';', '(', ' ']);
            self.omitted.push(Omitted {
                what: format!(
                    "`{}`",
                    shortened(statement, MAX_STATEMENT)
                        .as_deref()
                        .unwrap_or(statement)
                ),
                why: error,
            });
        }
        self.omitted.extend(run_each(inside, &parent.owners).await?);
        let unread = Vec::from_iter(
            parent
                .limits
                .iter()
                .filter_map(|limit| limit.sequence.as_deref()),
        );
        Ok(inside
            .batch_execute(&format!(
                "SET ams.unread = {}; {}",
                literal(&unread.join("\n")),
                include_str!("sequences.sql")
            ))
            .await?)
    }

    async fn demote_superusers(&mut self, role: &str, inside: &Client) -> Result<(), Error> {
        self.admin
            .batch_execute(&format!(
                "SET ams.role = {}; {}",
                literal(role),
                include_str!("demote.sql")
            ))
            .await?;
        // A test's new database then has those that only a superuser could give it.
        let untrusted = "SELECT format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', name) FROM pg_available_extension_versions
                         JOIN pg_extension ON extname = name
                         WHERE installed AND superuser AND NOT trusted AND extnamespace = to_regnamespace('public')";
        for statement in sql::texts(inside, untrusted, &[]).await? {
            self.admin
                .batch_execute(&format!("SET LOCAL search_path = public; {statement}"))
                .await?;
        }
        Ok(())
    }

    /// Straight into the catalogue, where they are in the form that the parent has them in.
    async fn copy_role_settings(&mut self) -> Result<(), Error> {
        let insert = "INSERT INTO pg_db_role_setting
                      SELECT coalesce((SELECT oid FROM pg_database WHERE datname = $1), 0), coalesce(to_regrole($2), 0), $3
                      WHERE cardinality($3) > 0 AND ($2 IS NULL OR to_regrole($2) IS NOT NULL)";
        for RoleSettings {
            in_database,
            role,
            values,
        } in &self.parent.role_settings
        {
            let mut kept = Vec::new();
            for setting in values {
                let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
                match why_withheld(name, value) {
                    Some(why) => self.omitted.push(Omitted {
                        what: format!("the setting {name}"),
                        why: why.into(),
                    }),
                    None => kept.push(setting),
                }
            }
            let database = in_database.then_some(&self.parent.database);
            self.admin
                .query_typed(
                    insert,
                    &[
                        (&database, Type::TEXT),
                        (role, Type::TEXT),
                        (&kept, Type::TEXT_ARRAY),
                    ],
                )
                .await?;
        }
        Ok(())
    }

    async fn copy_server_settings(&mut self, data: &Path) -> Result<(), Error> {
        let mut lines = String::new();
        for (name, value) in &self.parent.server_settings {
            // A value that this machine does not know would keep the server from starting.
            let tried = (
                format!("the setting {name}"),
                format!(
                    "SELECT set_config({}, {}, true)",
                    literal(name),
                    literal(value)
                ),
            );
            let failed = match why_withheld(name, value) {
                Some(why) => vec![Omitted {
                    what: tried.0,
                    why: why.into(),
                }],
                None if name.starts_with("max_") && value.parse::<u32>().is_ok() => Vec::new(),
                None => run_each(&self.admin, &[tried]).await?,
            };
            if failed.is_empty() {
                lines += &format!(
                    "{name} = '{}'\n",
                    value
                        .replace('\\', "\\\\")
                        .replace('\'', "''")
                        .replace('\n', "\\n")
                );
            }
            self.omitted.extend(failed);
        }
        let mut file = File::options()
            .append(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(data.join("postgresql.conf"))?;
        Ok(file.write_all(lines.as_bytes())?)
    }
}

fn why_withheld(name: &str, value: &str) -> Option<&'static str> {
    // PostgreSQL's own settings have no dot, and hold no secret.
    match name {
        _ if name.ends_with("_preload_libraries") => {
            Some("the fork loads no library of the parent's")
        }
        _ if name.contains('.') && seems_secret(name, value) => {
            Some("it seems to hold a credential")
        }
        _ => None,
    }
}
