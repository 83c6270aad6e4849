//! Which database and role a client gets for the names that it asks for.

use tokio::sync::OnceCell;
use tokio_postgres::Client;

use crate::database::access::Hosting;
use crate::database::local::ADMIN;
use crate::database::sql::{self, ident};
use crate::database::{Error, ForkAccess, Label};
use crate::postgres::{self, Url};

pub struct Router {
    access: ForkAccess,
    label: Label,
    /// Empty databases that go with the fork. Most attempts never ask for them, so they are made late.
    shadow: OnceCell<Url>,
    maintenance: OnceCell<Url>,
}

impl Router {
    pub fn new(label: &Label, access: ForkAccess) -> Self {
        Self {
            access,
            label: label.clone(),
            shadow: OnceCell::new(),
            maintenance: OnceCell::new(),
        }
    }

    pub fn fork(&self) -> &Url {
        &self.access.login
    }

    pub fn is_for_maintenance(name: &str) -> bool {
        matches!(name, "postgres" | "template1")
    }

    /// `None` if no client may be that role.
    pub fn role<'a>(&'a self, named: &'a str) -> Option<&'a str> {
        match &self.access.hosting {
            Hosting::Own {
                is_read_only: false,
                alias: (user, role),
            } if named == user => Some(role),
            Hosting::Own {
                is_read_only: false,
                ..
            } => (named != ADMIN).then_some(named),
            _ => Some(&self.fork().user),
        }
    }

    /// `None` if the name is not the attempt's.
    pub async fn route(&self, name: &str) -> Result<Option<Url>, Error> {
        let fork = self.fork();
        let (shadow, maintenance) = (self.access.shadow(&self.label), self.label.maintenance());
        // Settings often fix the database's name and take only the host from the environment.
        let url = if name == fork.database || name == self.access.parent {
            fork
        } else if name == shadow {
            self.shadow.get_or_try_init(|| self.make(name)).await?
        } else if self.access.is_own_server() {
            return Ok(Some(fork.with_database(name)));
        } else if name == maintenance || Self::is_for_maintenance(name) {
            let make = || self.make(&maintenance);
            self.maintenance.get_or_try_init(make).await?
        } else {
            return Ok(self.created(name).await?.then(|| fork.with_database(name)));
        };
        Ok(Some(url.clone()))
    }

    async fn make(&self, name: &str) -> Result<Url, Error> {
        let client = self.connect().await?;
        // The attempt's own server has the parent's extensions there.
        let template = if self.access.is_own_server() {
            "template1"
        } else {
            "template0"
        };
        let options = format!("OWNER {} TEMPLATE {template}", ident(&self.access.owner));
        if !self.created(name).await? {
            sql::create_database(&client, name, &options).await?;
        }
        let (database, user) = (ident(name), ident(&self.fork().user));
        let open = format!("GRANT CONNECT ON DATABASE {database} TO {user}");
        client.batch_execute(&open).await?;
        Ok(self.fork().with_database(name))
    }

    async fn connect(&self) -> Result<Client, postgres::Error> {
        match self.access.is_own_server() {
            true => postgres::connect(&self.access.admin).await,
            false => sql::connect_for_maintenance(&self.access.admin).await,
        }
    }

    /// Asked anew each time: once the attempt drops a database, another may take its name.
    async fn created(&self, name: &str) -> Result<bool, Error> {
        let query = "SELECT oid::pg_catalog.text FROM pg_catalog.pg_database
                     WHERE datname::text = $1 AND pg_catalog.pg_get_userbyid(datdba) = $2";
        let ids = sql::texts(&self.connect().await?, query, &[name, &self.access.owner]).await?;
        Ok(ids.iter().any(|id| !self.access.inherited.contains(id)))
    }
}
