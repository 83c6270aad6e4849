//! Runs: what the attempts under one run id have in common.

use jiff::Timestamp;

use super::store::{Row, Value};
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
    pub created_at: Timestamp,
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
                run.created_at.as_microsecond().into(),
            ],
        )?;
        match made {
            0 => Err(LedgerError::RunTaken(run.id.clone())),
            _ => Ok(()),
        }
    }

    /// Refuses it if the tenant has made `most` since that time. One that exists is refused as such.
    pub fn create_run_within(&self, run: &Run, most: u32, since: Timestamp) -> Result<()> {
        self.store.transaction(|store| {
            self.create_run(run)?;
            let sql = "SELECT COUNT(*) FROM runs WHERE tenant = $1 AND created_at >= $2";
            match store.number(
                sql,
                &[run.tenant.as_deref().into(), since.as_microsecond().into()],
            )? > most.into()
            {
                true => Err(LedgerError::TooManyRuns(most)),
                false => Ok(()),
            }
        })
    }

    pub fn run(&self, id: &RunId) -> Result<Option<Run>> {
        Ok(self.runs("run_id = $1", &[id.as_str().into()])?.pop())
    }

    /// The oldest first, and whether there are more.
    pub fn runs_of_tenant(&self, tenant: &str, skip: u32, limit: u32) -> Result<(Vec<Run>, bool)> {
        let values = [
            tenant.into(),
            (i64::from(limit) + 1).into(),
            i64::from(skip).into(),
        ];
        let mut runs = self.runs(
            "tenant = $1 AND chain IS NOT NULL ORDER BY created_at, run_id LIMIT $2 OFFSET $3",
            &values,
        )?;
        let has_more = runs.len() > limit as usize;
        runs.truncate(limit as usize);
        Ok((runs, has_more))
    }

    fn runs(&self, condition: &str, values: &[Value]) -> Result<Vec<Run>> {
        let run = |row: &Row| {
            Ok(Run {
                id: serde_json::from_value(row.get::<String>(0)?.into())?,
                tenant: Some(row.get::<String>(1)?).filter(|name| !name.is_empty()),
                repo: row.get(2)?,
                base: row.get(3)?,
                chain: row
                    .get::<Option<String>>(4)?
                    .as_deref()
                    .map(serde_json::from_str)
                    .transpose()?,
                created_at: Timestamp::from_microsecond(row.get(5)?)
                    .map_err(|error| LedgerError::Entry(error.to_string()))?,
            })
        };
        let sql = format!(
            "SELECT run_id, tenant, repo, base, chain, created_at FROM runs WHERE {condition}"
        );
        self.store.query(&sql, values)?.iter().map(run).collect()
    }
}
