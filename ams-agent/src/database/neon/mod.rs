//! The provider `neon`: a branch for each attempt.

mod api;

use std::time::Duration;

use self::api::BranchDatabase;
use super::access::Hosting;
use super::deadline::Deadline;
use super::resource::Presence;
use super::server::Server;
use super::snapshot::SNAPSHOT_TIMEOUT;
use super::{Error, ForkAccess, Label, Omitted, privileges, sql};
use crate::postgres::{self, SslMode, Url};
use crate::types::settings;
use crate::util::failpoint;
pub use api::Project;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_postgres::Client;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Neon takes 30 days at most, by its own clock.
const LONGEST_EXPIRY: Duration = Duration::from_secs((30 * 24 - 1) * 60 * 60);
const DEFAULT_DATABASE: &str = "neondb";
const DEFAULT_ROLE: &str = "neondb_owner";

/// Which of a branch's databases is the fork, and who works in it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Choice {
    database: String,
    role: String,
    /// The ids of the databases that the branch began with.
    #[serde(default)]
    inherited: Vec<String>,
}

impl Choice {
    pub fn access(&self, login: Url) -> ForkAccess {
        ForkAccess {
            admin: login.clone(),
            owner: login.user.clone(),
            parent: login.database.clone(),
            login,
            inherited: self.inherited.clone(),
            hosting: Hosting::Branch,
            notices: Vec::new(),
        }
    }
}

impl Project<'_> {
    pub async fn fork(
        &self,
        label: &Label,
        database: &settings::Database,
        presence: &mut Presence,
    ) -> Result<(ForkAccess, Choice), Error> {
        *presence = Presence::Absent;
        let usual = if database.keep_until_merge {
            LONGEST_EXPIRY
        } else {
            DAY
        };
        let settings = self.settings;
        let life = settings.expires_after.unwrap_or(usual).min(LONGEST_EXPIRY);
        let parent = self.parent().await?;
        let expires_at = (Timestamp::now().checked_add(life)).unwrap_or(Timestamp::MAX);
        let mut notices = Vec::new();
        let created = match self
            .create_branch(label, parent.clone(), Some(expires_at), presence)
            .await
        {
            // As a project with the Data API does.
            Err(Error::Refused {
                status: 400 | 412 | 422,
                message,
                ..
            }) if message.to_lowercase().contains("expir") => {
                notices.push(
                    "database: this project refuses an expiry, so only ams removes the branch"
                        .to_owned(),
                );
                self.create_branch(label, parent, None, presence).await?
            }
            created => created?,
        };
        failpoint::reached("database-branched");
        let (id, choice) = (&created.branch.id, choose(settings, &created.databases)?);
        self.wait_for(created.operations).await?;
        // The branch's roles have the parent's passwords, and Hyperdrive is about to be given one.
        let password = self.reset_password(id, &choice.role).await?;
        failpoint::reached("database-rotated");
        let mut login = self.login(id, &choice).await?;
        login.password = Some(password);

        let mut client = self.first_answer(&login).await?;
        let timeout = database.ready_timeout;
        if !database.masking.is_none() {
            let mask = Server::replace_by_masked(&login, &database.masking, timeout);
            let omitted = Deadline::new(SNAPSHOT_TIMEOUT.max(timeout))
                .bound("masking the branch", mask)
                .await?;
            notices.extend(Omitted::notice(&omitted));
            client = postgres::connect(&login).await?;
        }
        let (database, name) = (&choice.database, &created.branch.name);
        notices.push(format!(
            "database: forked {database} as the Neon branch {name}"
        ));
        let inspect = async {
            if let Some(link) = privileges::cut_links(&client).await? {
                notices.push(format!("database: the fork can reach out through {link}"));
            }
            sql::texts(&client, "SELECT oid::text FROM pg_catalog.pg_database", &[]).await
        };
        let inherited = Deadline::new(timeout)
            .bound("reading the branch", inspect)
            .await?;
        let choice = Choice {
            inherited,
            ..choice
        };
        let access = ForkAccess {
            notices,
            ..choice.access(login)
        };
        Ok((access, choice))
    }

    pub async fn login(&self, branch: &str, choice: &Choice) -> Result<Url, Error> {
        let url = self.url(Some(branch), &choice.database, &choice.role);
        let mut url = url.await?;
        url.ssl_mode = SslMode::VerifyFull;
        Ok(url)
    }

    /// The hosts of the project's endpoints, the parent's among them.
    pub async fn hosts(&self, choice: Option<&Choice>) -> Result<Vec<String>, Error> {
        match self.endpoint_hosts().await {
            // A service with only the branch calls of this API still names the parent's URL.
            Err(error) if error.status() == Some(404) => {
                let settings = self.settings;
                let database = choice.map(|c| &c.database).or(settings.database.as_ref());
                let database = database.map_or(DEFAULT_DATABASE, String::as_str);
                let role = choice.map(|c| &c.role).or(settings.role.as_ref());
                let role = role.map_or(DEFAULT_ROLE, String::as_str);
                let parent = self.parent().await?;
                let url = self.url(parent.as_deref(), database, role).await?;
                Ok(vec![url.host])
            }
            hosts => hosts,
        }
    }

    /// The id of the parent branch, which the policy gives by id or by name.
    async fn parent(&self) -> Result<Option<String>, Error> {
        let Some(wanted) = &self.settings.parent_branch else {
            return Ok(None);
        };
        let mut found = self.branches(wanted).await?.into_iter();
        match found.find(|branch| branch.id == *wanted || branch.name == *wanted) {
            Some(branch) => Ok(Some(branch.id)),
            None if wanted.starts_with("br-") => Ok(Some(wanted.clone())),
            None => Err(Error::Missing("branch", wanted.clone(), "parent_branch")),
        }
    }

    /// A compute may refuse connections, or the new password, after its operations have finished.
    pub async fn first_answer(&self, login: &Url) -> Result<Client, Error> {
        let mut deadline = self.api.deadline;
        loop {
            let connect = async { Ok(postgres::connect(login).await) };
            match deadline.bound("connecting to the branch", connect).await? {
                Ok(client) => return Ok(client),
                Err(error) if is_about_the_certificate(&error) => return Err(error.into()),
                Err(error) => deadline.pause(Duration::ZERO, error).await?,
            }
        }
    }
}

fn is_about_the_certificate(error: &postgres::Error) -> bool {
    match error {
        postgres::Error::Connection(cause) => cause.contains("certificate"),
        other => matches!(other, postgres::Error::TlsFile(..)),
    }
}

fn choose(settings: &settings::Neon, databases: &[BranchDatabase]) -> Result<Choice, Error> {
    let wanted = settings.database.as_deref().unwrap_or(DEFAULT_DATABASE);
    let named = databases.iter().find(|database| database.name == wanted);
    let database = named
        .or(databases.first().filter(|_| settings.database.is_none()))
        .ok_or_else(|| Error::Missing("database", wanted.to_owned(), "name"))?;
    Ok(Choice {
        database: database.name.clone(),
        role: (settings.role.as_ref().unwrap_or(&database.owner_name)).clone(),
        inherited: Vec::new(),
    })
}
