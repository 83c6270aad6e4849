//! Which database a client gets for the name that it asks for.

use tokio::sync::OnceCell;

use crate::database::sql::{self, ident};
use crate::database::{Error, ForkAccess, Label};
use crate::postgres::Url;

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

    /// `None` if the name is not the attempt's.
    pub async fn route(&self, name: &str) -> Result<Option<Url>, Error> {
        let fork = self.fork();
        let (shadow, maintenance) = (self.label.shadow(), self.label.maintenance());
        // Settings often fix the database's name and take only the host from the environment.
        let url = if name == fork.database || name == self.access.parent {
            fork
        } else if name == shadow {
            self.shadow.get_or_try_init(|| self.make(name)).await?
        } else if name == maintenance || name == "postgres" || name == "template1" {
            let make = || self.make(&maintenance);
            self.maintenance.get_or_try_init(make).await?
        } else {
            return Ok(self.created(name).await?.then(|| fork.with_database(name)));
        };
        Ok(Some(url.clone()))
    }

    async fn make(&self, name: &str) -> Result<Url, Error> {
        let client = sql::connect_for_maintenance(&self.access.admin).await?;
        let options = format!("OWNER {} TEMPLATE template0", ident(&self.access.owner));
        if !self.created(name).await? {
            sql::create_database(&client, name, &options).await?;
        }
        let (database, user) = (ident(name), ident(&self.fork().user));
        let open = format!("GRANT CONNECT ON DATABASE {database} TO {user}");
        client.batch_execute(&open).await?;
        Ok(self.fork().with_database(name))
    }

    /// Asked anew each time: once the attempt drops a database, another may take its name.
    async fn created(&self, name: &str) -> Result<bool, Error> {
        let query = "SELECT oid::pg_catalog.text FROM pg_catalog.pg_database
                     WHERE datname::text = $1 AND pg_catalog.pg_get_userbyid(datdba) = $2";
        let client = sql::connect_for_maintenance(&self.access.admin).await?;
        let ids = sql::texts(&client, query, &[name, &self.access.owner]).await?;
        Ok(ids.iter().any(|id| !self.access.inherited.contains(id)))
    }
}
