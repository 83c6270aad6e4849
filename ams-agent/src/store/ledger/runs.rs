//! Runs: what the attempts under one run id have in common.

use jiff::Timestamp;

use super::{Ledger, LedgerError, Result};
use crate::types::id::RunId;

/// A run that the HTTP API made has a repository's name and a chain; one of `ams run` has neither.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub tenant: Option<String>,
    pub repo: Option<String>,
    pub base: Option<String>,
    pub chain: Option<serde_json::Value>,
}

impl Ledger {
    pub fn create_run(&self, run: &Run) -> Result<()> {
        let chain = run.chain.as_ref().map(ToString::to_string);
        let made = self.store.execute(
            "INSERT INTO runs (run_id, tenant, repo, base, chain, created_at)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
            &[
                run.id.as_str().into(),
                run.tenant.as_deref().unwrap_or("").into(),
                run.repo.as_deref().into(),
                run.base.as_deref().into(),
                chain.as_deref().into(),
                Timestamp::now().as_microsecond().into(),
            ],
        )?;
        match made {
            0 => Err(LedgerError::RunTaken(run.id.clone())),
            _ => Ok(()),
        }
    }

    pub fn run(&self, id: &RunId) -> Result<Option<Run>> {
        let sql = "SELECT tenant, repo, base, chain FROM runs WHERE run_id = $1";
        let Some(row) = self.store.query(sql, &[id.as_str().into()])?.pop() else {
            return Ok(None);
        };
        let chain = row.get::<Option<String>>(3)?;
        Ok(Some(Run {
            id: id.clone(),
            tenant: Some(row.get::<String>(0)?).filter(|name| !name.is_empty()),
            repo: row.get(1)?,
            base: row.get(2)?,
            chain: chain.as_deref().map(serde_json::from_str).transpose()?,
        }))
    }
}
