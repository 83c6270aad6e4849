//! The calls of Neon's API that ams makes.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::database::http::{ApiClient, MAX_PAGES, segment};
use crate::database::resource::{Collection, Presence};
use crate::database::{Error, Label};
use crate::postgres::Url;
use crate::types::secret::Secret;
use crate::types::settings;

/// The key of the annotation that holds a branch's label.
const ANNOTATION: &str = "ams";

pub struct Project<'a> {
    pub(super) api: ApiClient,
    pub(super) settings: &'a settings::Neon,
}

#[derive(Deserialize)]
pub struct Branch {
    pub id: String,
    pub name: String,
    #[serde(default)]
    default: bool,
    #[serde(default)]
    protected: bool,
    /// Set if ams made it.
    #[serde(skip)]
    pub label: Option<Label>,
}

#[derive(Deserialize)]
pub struct CreatedBranch {
    pub branch: Branch,
    #[serde(default)]
    pub operations: Vec<Operation>,
    #[serde(default)]
    pub databases: Vec<BranchDatabase>,
}

#[derive(Deserialize)]
pub struct BranchDatabase {
    pub name: String,
    pub owner_name: String,
}

#[derive(Deserialize)]
pub struct Operation {
    id: String,
    #[serde(default)]
    action: String,
    status: String,
    error: Option<String>,
}

impl<'a> Project<'a> {
    pub fn new(
        settings: &'a settings::Neon,
        timeout: Duration,
        proxy: Option<&Secret>,
    ) -> Result<Self, Error> {
        let root = settings.api_url.trim_end_matches('/');
        let base = format!("{root}/projects/{}", segment(&settings.project_id));
        let api = ApiClient::new("Neon", base, &settings.api_key, timeout, proxy)?;
        Ok(Self { api, settings })
    }

    /// The branches whose name or id contains `search`.
    pub async fn branches(&self, search: &str) -> Result<Vec<Branch>, Error> {
        #[derive(Deserialize)]
        struct Page {
            branches: Vec<Branch>,
            #[serde(default)]
            annotations: HashMap<String, Value>,
            #[serde(default)]
            pagination: Value,
        }
        let (mut all, mut cursor) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            // The default order is by last update, which changes between pages.
            let mut query = vec![
                ("search", search),
                ("sort_by", "created_at"),
                ("limit", "500"),
            ];
            query.extend(Some(("cursor", cursor.as_str())).filter(|_| !cursor.is_empty()));
            let page: Page = self.api.get("/branches", &query).await?;
            let next = page.pagination["next"].as_str().unwrap_or_default();
            let done = page.branches.is_empty() || next.is_empty() || next == cursor;
            for mut branch in page.branches {
                let annotation = page.annotations.get(&branch.id);
                let mark = annotation.and_then(|found| found["value"][ANNOTATION].as_str());
                let ours = mark == Some(&branch.name) && !branch.default && !branch.protected;
                branch.label = Label::parse(&branch.name).filter(|_| ours);
                all.push(branch);
            }
            if done {
                break;
            }
            next.clone_into(&mut cursor);
        }
        Ok(all)
    }

    pub async fn create_branch(
        &self,
        label: &Label,
        parent: Option<String>,
        expires_at: Option<Timestamp>,
        presence: &mut Presence,
    ) -> Result<CreatedBranch, Error> {
        let name = label.to_string();
        let mut body = json!({
            "branch": {"name": name},
            "endpoints": [{"type": "read_write"}],
            "annotation_value": {ANNOTATION: name, "ams-attempt": label.attempt},
        });
        if let Some(expires_at) = expires_at {
            body["branch"]["expires_at"] = json!(format!("{expires_at:.0}"));
        }
        if let Some(parent) = parent {
            body["branch"]["parent_id"] = json!(parent);
        }
        let post = async || {
            let created: CreatedBranch = self.api.post("/branches", Some(&body)).await?;
            // Its password is about to be reset, and in the end it is deleted.
            let branch = &created.branch;
            if branch.name != name || branch.id.is_empty() || branch.default {
                let other = "it describes another branch than the new one";
                return Err(Error::Garbled("Neon", other.to_owned()));
            }
            Ok((branch.id.clone(), created))
        };
        self.create(label, presence, post).await
    }

    pub async fn wait_for(&self, operations: Vec<Operation>) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Reply {
            operation: Operation,
        }
        for mut operation in operations {
            let mut deadline = self.api.deadline;
            let path = format!("/operations/{}", segment(&operation.id));
            loop {
                let state = format!("{} is {}", operation.action, operation.status);
                match operation.status.as_str() {
                    "finished" | "skipped" => break,
                    "failed" | "error" | "cancelled" => {
                        let why = operation.error.as_deref().unwrap_or("no reason given");
                        return Err(Error::Operation(format!("{state}: {why}")));
                    }
                    _ => (deadline.pause(Duration::ZERO, format!("Neon's {state}"))).await?,
                }
                operation = self.api.get::<Reply>(&path, &[]).await?.operation;
            }
        }
        Ok(())
    }

    /// Returns once the old password has stopped working.
    pub async fn reset_password(&self, branch: &str, role: &str) -> Result<Secret, Error> {
        #[derive(Deserialize)]
        struct Role {
            password: String,
        }
        #[derive(Deserialize)]
        struct Reply {
            role: Role,
            #[serde(default)]
            operations: Vec<Operation>,
        }
        let (branch, role) = (segment(branch), segment(role));
        let path = format!("/branches/{branch}/roles/{role}/reset_password");
        let reply: Reply = match self.api.post(&path, None).await {
            // Only the last reset counts, so a second one does no harm.
            Err(Error::Unanswered(..)) => self.api.post(&path, None).await?,
            reply => reply?,
        };
        self.wait_for(reply.operations).await?;
        Ok(Secret::new(reply.role.password))
    }

    /// Without a branch, Neon answers for the default one.
    pub async fn url(
        &self,
        branch: Option<&str>,
        database: &str,
        role: &str,
    ) -> Result<Url, Error> {
        #[derive(Deserialize)]
        struct Reply {
            uri: String,
        }
        let mut query = vec![("database_name", database), ("role_name", role)];
        query.extend(branch.map(|branch| ("branch_id", branch)));
        let reply: Reply = self.api.get("/connection_uri", &query).await?;
        Ok(Url::parse(&Secret::new(reply.uri))?)
    }

    pub async fn endpoint_hosts(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Endpoint {
            host: String,
        }
        #[derive(Deserialize)]
        struct Reply {
            endpoints: Vec<Endpoint>,
        }
        let reply: Reply = self.api.get("/endpoints", &[]).await?;
        Ok(reply.endpoints.into_iter().map(|e| e.host).collect())
    }
}

impl Collection for Project<'_> {
    async fn ids_named(&self, label: &Label) -> Result<Vec<String>, Error> {
        let name = label.to_string();
        let found = self.branches(&name).await?.into_iter();
        let ours = found.filter(|branch| branch.name == name);
        Ok(ours.map(|branch| branch.id).collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.api.delete(&format!("/branches/{}", segment(id))).await
    }
}
