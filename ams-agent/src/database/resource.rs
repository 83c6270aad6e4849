//! Creating something through an API, when the answer may be lost.

use serde::{Deserialize, Serialize};

use super::Error;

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

/// Something named that is created by a POST, whose answer may be lost.
pub trait Resource {
    type Created;

    async fn post(&self) -> Result<(String, Self::Created), Error>;

    /// Deletes whatever has the name.
    async fn delete_by_name(&self) -> Result<(), Error>;

    /// Creates it once. `presence` says at every moment what there is to clean up.
    async fn create(&self, presence: &mut Presence) -> Result<Self::Created, Error> {
        let mut tries = 1;
        loop {
            *presence = Presence::Unknown;
            match self.post().await {
                Ok((id, created)) => {
                    *presence = Presence::Id(id);
                    return Ok(created);
                }
                // A 409 on a name that nobody else knows is an earlier try that arrived late.
                Err(error)
                    if matches!(error, Error::Unanswered(..)) || error.status() == Some(409) =>
                {
                    if tries == TRIES || self.delete_by_name().await.is_err() {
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
