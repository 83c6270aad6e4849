//! A fork is a clone of the snapshot, and a role that owns it and nothing else.

use std::time::Duration;

use jiff::Timestamp;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Server;
use super::snapshot::Template;
use crate::database::access::Hosting;
use crate::database::deadline::Deadline;
use crate::database::sql::{self, ident, literal};
use crate::database::{Error, ForkAccess, Label, Omitted, privileges};
use crate::postgres::{self, Url};
use crate::types::secret::Secret;
use crate::types::settings::Masking;
use crate::util::failpoint;

/// From this size on, copying files beats writing the copy to the WAL, despite two checkpoints.
const FILE_COPY_FROM: u64 = 32 << 20;
const DROP_TRIES: usize = 5;

impl Server {
    pub async fn fork(
        &self,
        label: &Label,
        template: Template,
        masking: &Masking,
        life: Duration,
    ) -> Result<ForkAccess, Error> {
        let name = label.name();
        self.lock(&name).await?;
        // Membership is what lets the operator's role give objects to this one, and drop them.
        let (role, mark) = (ident(&name), literal(&label.to_string()));
        let create = format!(
            "CREATE ROLE {role} CREATEDB; COMMENT ON ROLE {role} IS {mark}; \
             GRANT {role} TO CURRENT_USER; {}",
            expiry(&name, life)
        );
        let password = sql::set_password(&self.client, &create, &name).await?;
        failpoint::reached("database-role");

        let template = self.clone_snapshot(&name, template, masking).await?;
        failpoint::reached("database-cloned");
        let inside = self.url(&name);
        let (inside, mut omitted) = tokio::try_join!(
            async { Ok(postgres::connect(&inside).await?) },
            self.copy_settings(&name)
        )?;
        let kept = privileges::hand_over(&inside, &name).await?;
        let defaults = template.default_privileges.iter().map(|default| {
            (
                format!("the default privilege `{default}`"),
                format!("ALTER DEFAULT PRIVILEGES FOR ROLE {role} {default}"),
            )
        });
        omitted.extend(sql::run_each(&inside, &Vec::from_iter(defaults)).await?);

        let mut notices = vec![template.snapshot.notice()];
        notices.extend(Omitted::notice(&omitted));
        notices.extend(kept.first().map(|first| {
            let (count, role) = (kept.len(), &self.parent.user);
            format!("database: the attempt does not own {count} objects that {role} does not own either, such as {first}")
        }));
        Ok(ForkAccess {
            notices,
            ..self.access(self.login(label, password))
        })
    }

    pub fn access(&self, login: Url) -> ForkAccess {
        ForkAccess {
            owner: login.user.clone(),
            login,
            admin: self.url(&self.parent.database),
            parent: self.parent.database.clone(),
            inherited: Vec::new(),
            hosting: Hosting::BesideParent,
            notices: Vec::new(),
        }
    }

    async fn clone_snapshot(
        &self,
        name: &str,
        mut template: Template,
        masking: &Masking,
    ) -> Result<Template, Error> {
        loop {
            let snapshot = &template.snapshot;
            let mut options = format!("OWNER {} TEMPLATE {}", ident(name), ident(&snapshot.name));
            if self.version >= 15 && snapshot.bytes >= FILE_COPY_FROM {
                options += " STRATEGY FILE_COPY";
            }
            match sql::create_database(&self.client, name, &options).await {
                // A refresh has just replaced it.
                Err(Error::Postgres(error))
                    if error.code() == Some(&SqlState::UNDEFINED_DATABASE) =>
                {
                    template = self.snapshot_since(snapshot.taken_at, masking).await?;
                }
                cloned => return cloned.map(|()| template),
            }
        }
    }

    /// Neither a dump nor a clone brings `ALTER DATABASE ... SET` along, and applications depend
    /// on `search_path`. Settings that the role may not make are left out.
    pub(super) async fn copy_settings(&self, name: &str) -> Result<Vec<Omitted>, Error> {
        // FROM CURRENT spares quoting each kind of value in its own way.
        let query = "
            SELECT 'the setting ' || key,
                   format('SELECT pg_catalog.set_config(%L, %L, true); ALTER DATABASE %I SET %s FROM CURRENT',
                          key, substr(setting, length(key) + 2), $2, key)
            FROM pg_db_role_setting, unnest(setconfig) setting, split_part(setting, '=', 1) key
            WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = $1))
              AND (setrole = 0 OR pg_get_userbyid(setrole) = current_user)
              AND key NOT IN ('role', 'session_authorization', 'default_transaction_read_only')
            ORDER BY setrole, setdatabase";
        let names = [
            (&self.parent.database as _, Type::TEXT),
            (&name as _, Type::TEXT),
        ];
        let mut statements = Vec::new();
        for row in self.client.query_typed(query, &names).await? {
            statements.push((row.try_get(0)?, row.try_get(1)?));
        }
        sql::run_each(&self.client, &statements).await
    }

    fn login(&self, label: &Label, password: Secret) -> Url {
        Url {
            user: label.name(),
            password: Some(password),
            ..self.parent.with_database(&label.name())
        }
    }

    /// A way in as the fork's role, whose password is lost with the supervisor, and which the
    /// attempt may have changed.
    pub async fn reopen(&self, label: &Label, life: Duration) -> Result<Url, Error> {
        let password =
            sql::set_password(&self.client, &expiry(&label.name(), life), &label.name()).await?;
        Ok(self.login(label, password))
    }

    /// Drops the fork's roles and every database that they own. Says whether there were any.
    pub async fn discard(&self, label: &Label) -> Result<bool, Error> {
        let name = label.name();
        self.lock(&name).await?;
        let exists = "SELECT rolname::text FROM pg_roles WHERE rolname = $1";
        if sql::texts(&self.client, exists, &[&name]).await?.is_empty() {
            return Ok(false);
        }
        // A session that has been told to end may still finish its CREATE DATABASE.
        let mut deadline = Deadline::new(self.timeout);
        for _ in 1..DROP_TRIES {
            match self.drop_all(label).await {
                Ok(()) => return Ok(true),
                Err(error) => deadline.pause(Duration::ZERO, error).await?,
            }
        }
        self.drop_all(label).await.map(|()| true)
    }

    async fn drop_all(&self, label: &Label) -> Result<(), Error> {
        let (name, reader) = (label.name(), label.reader());
        let end = "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity
                   WHERE usename IN ($1, $2)";
        sql::texts(&self.client, end, &[&name, &reader]).await?;
        let owned = "SELECT datname::text FROM pg_database WHERE pg_get_userbyid(datdba) = $1";
        for database in sql::texts(&self.client, owned, &[&name]).await? {
            self.drop_database(&database).await?;
        }
        failpoint::reached("database-dropped");
        let (name, reader) = (ident(&name), ident(&reader));
        // The session's commits are not flushed, and this one is about to be recorded as done.
        self.run(&format!(
            "SET LOCAL synchronous_commit = local; DROP ROLE IF EXISTS {reader}, {name}"
        ))
        .await
    }

    /// The labels of all forks on the server.
    pub async fn forks(&self) -> Result<Vec<Label>, Error> {
        self.forks_where("true").await
    }

    /// Those that this role may remove, whoever made them, and that nobody uses.
    pub async fn expired_forks(&self) -> Result<Vec<Label>, Error> {
        self.forks_where("rolvaliduntil < now() AND pg_has_role(oid, 'MEMBER')
                          AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE starts_with(usename, rolname))").await
    }

    async fn forks_where(&self, condition: &str) -> Result<Vec<Label>, Error> {
        let query = format!(
            "SELECT rolname || ' ' || description
             FROM pg_roles JOIN pg_shdescription ON objoid = oid
             WHERE classoid = 'pg_authid'::regclass AND rolname LIKE 'ams%' AND {condition}"
        );
        let marked = sql::texts(&self.client, &query, &[]).await?;
        let labels = marked.iter().filter_map(|row| {
            let (role, mark) = row.split_once(' ')?;
            Label::parse(mark).filter(|label| label.name() == role)
        });
        Ok(labels.collect())
    }
}

/// The role's own expiry marks the fork's: the attempt cannot change it, and any host can read it.
fn expiry(role: &str, life: Duration) -> String {
    let end = Timestamp::now().checked_add(life).unwrap_or(Timestamp::MAX);
    format!("ALTER ROLE {} VALID UNTIL '{end:.0}'", ident(role))
}
