//! Which database a client gets for the name that it asks for.

use tokio::sync::OnceCell;

use crate::database::sql::{self, ident};
use crate::database::{Error, ForkAccess, Label};
use crate::postgres::Url;

pub struct Router {
    access: ForkAccess,
    shadow: ExtraDatabase,
    maintenance: ExtraDatabase,
}

/// An empty database that goes with the fork. Most attempts never ask for it, so it is made late.
struct ExtraDatabase {
    name: String,
    made: OnceCell<()>,
}

impl Router {
    pub fn new(label: &Label, access: ForkAccess) -> Self {
        let extra = |name| ExtraDatabase {
            name,
            made: OnceCell::new(),
        };
        Self {
            access,
            shadow: extra(label.shadow()),
            maintenance: extra(label.maintenance()),
        }
    }

    pub fn fork(&self) -> &Url {
        &self.access.login
    }

    /// `None` if the name is not the attempt's.
    pub async fn route(&self, name: &str) -> Result<Option<Url>, Error> {
        let fork = self.fork();
        // Settings often fix the database's name and take only the host from the environment.
        if name == fork.database || name == self.access.parent {
            Ok(Some(fork.clone()))
        } else if name == self.shadow.name {
            self.extra(&self.shadow).await.map(Some)
        } else if name == self.maintenance.name || name == "postgres" || name == "template1" {
            self.extra(&self.maintenance).await.map(Some)
        } else {
            Ok(self.created(name).await?.then(|| fork.with_database(name)))
        }
    }

    async fn extra(&self, extra: &ExtraDatabase) -> Result<Url, Error> {
        extra
            .made
            .get_or_try_init(|| self.make(&extra.name))
            .await?;
        Ok(self.fork().with_database(&extra.name))
    }

    async fn make(&self, name: &str) -> Result<(), Error> {
        let client = sql::connect_for_maintenance(&self.access.admin).await?;
        let options = format!("OWNER {} TEMPLATE template0", ident(&self.access.owner));
        if !self.created(name).await? {
            sql::create_database(&client, name, &options).await?;
        }
        let (name, user) = (ident(name), ident(&self.fork().user));
        let open = format!("GRANT CONNECT ON DATABASE {name} TO {user}");
        Ok(client.batch_execute(&open).await?)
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
