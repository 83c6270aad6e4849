//! Creating something through an API, when the answer may be lost.

use serde::{Deserialize, Serialize};

use super::{Error, Label};

const TRIES: usize = 3;

/// What is known of something that a request was to create.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    #[default]
    Absent,
    /// The request may have been sent: look for it by name.
    Unknown,
    Id(String),
}

/// What an API holds of one kind, each under its label's name.
pub trait Collection {
    /// The name was noted beforehand and is partly random, so it is proof enough.
    async fn ids_named(&self, label: &Label) -> Result<Vec<String>, Error>;

    async fn delete(&self, id: &str) -> Result<(), Error>;

    async fn discard(&self, label: &Label, presence: &Presence) -> Result<(), Error> {
        let ids = match presence {
            Presence::Absent => Vec::new(),
            Presence::Id(id) => vec![id.clone()],
            Presence::Unknown => self.ids_named(label).await?,
        };
        for id in ids {
            self.delete(&id).await?;
        }
        Ok(())
    }

    /// Creates something named, once, by a POST that gives its id. `presence` says at every moment
    /// what there is to clean up.
    async fn create<T>(
        &self,
        label: &Label,
        presence: &mut Presence,
        post: impl AsyncFn() -> Result<(String, T), Error>,
    ) -> Result<T, Error> {
        let mut tries = 1;
        loop {
            *presence = Presence::Unknown;
            match post().await {
                Ok((id, created)) => {
                    *presence = Presence::Id(id);
                    return Ok(created);
                }
                // A 409 on a name that nobody else knows is an earlier try that arrived late.
                Err(error)
                    if matches!(error, Error::Unanswered(..)) || error.status() == Some(409) =>
                {
                    if tries == TRIES || self.discard(label, presence).await.is_err() {
                        return Err(error);
                    }
                    tries += 1;
                }
                Err(error) => {
                    if tries == 1 && !matches!(error, Error::Garbled(..)) {
                        *presence = Presence::Absent;
                    }
                    return Err(error);
                }
            }
        }
    }
}
