//! How much can leave through a rule.

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Display, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Risk {
    Download,
    Signal,
    Unknown,
    Upload,
    Broad,
    Local,
    Metadata,
}

impl Risk {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Download => "serves downloads only",
            Self::Signal => "a stranger may see what is asked for",
            Self::Unknown => "no preset knows this host, so assume that it takes uploads",
            Self::Upload => "takes uploads from anyone with an account",
            Self::Broad => "opens many hosts at once",
            Self::Local => "opens a service of this machine or its network",
            Self::Metadata => "hands out this machine's cloud credentials",
        }
    }
}
