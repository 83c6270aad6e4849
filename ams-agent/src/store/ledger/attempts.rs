//! Attempts: minting, quotas, updates and listing.

use std::num::NonZeroU32;

use super::store::{Row, Value};
use super::{Ledger, LedgerError, Result, Run};
use crate::types::id::{AttemptId, RunId};
use crate::types::record::Record;
use crate::types::title::Title;

/// Every start asks this. Without `+ 0`, SQLite reads all attempts in order, and not the few open ones.
pub(super) const UNFINISHED: &str = "SELECT record FROM run_attempts
    WHERE open > 0 AND host = $1 AND repository = COALESCE($2, repository)
    ORDER BY position + 0 DESC";

/// How many attempts may be unfinished at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quota {
    pub all: Option<u32>,
    pub tenant: Option<u32>,
}

pub struct Mint<'a> {
    pub run: &'a RunId,
    pub tenant: Option<&'a str>,
    /// An opaque key, for finding a repository's latest attempt.
    pub repository: &'a str,
    pub base_commit: Option<&'a str>,
    pub policy_digest: &'a str,
    pub program: &'a str,
    pub parent: Option<&'a AttemptId>,
    pub title: Option<&'a Title>,
    pub quota: Quota,
    /// Ids to pass over, because another ledger gave them out and their traces remain.
    pub taken: &'a dyn Fn(&AttemptId) -> bool,
}

/// Records, newest first unless `oldest_first`.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    pub run: Option<&'a RunId>,
    pub repository: Option<&'a str>,
    pub oldest_first: bool,
    /// The `next` of the page before.
    pub after: Option<i64>,
    pub limit: Option<u32>,
}

pub struct Page {
    pub records: Vec<Record>,
    pub next: Option<i64>,
}

impl Ledger {
    /// Writes the run's next attempt as `preparing`, if the quotas allow it.
    pub fn mint(&self, mint: &Mint) -> Result<Record> {
        self.store.transaction(|_| {
            self.check_quota(mint)?;
            self.join_run(mint.run, mint.tenant)?;
            let record = Record {
                base_commit: mint.base_commit.map(str::to_owned),
                policy_digest: mint.policy_digest.to_owned(),
                program: mint.program.to_owned(),
                parent: mint.parent.cloned(),
                title: mint.title.cloned(),
                ..Record::new(self.next_id(mint)?)
            };
            self.insert(&record, mint.tenant, mint.repository)?;
            Ok(record)
        })
    }

    /// Gives an attempt its row again, or files the row that it has under another repository.
    pub fn restore(&self, record: &Record, tenant: Option<&str>, repository: &str) -> Result<()> {
        self.store.transaction(|_| {
            self.join_run(&record.run_id, tenant)?;
            self.insert(record, tenant, repository)
        })
    }

    fn insert(&self, record: &Record, tenant: Option<&str>, repository: &str) -> Result<()> {
        let [run, number] = key(&record.attempt_id);
        let values = [
            run,
            number,
            tenant.unwrap_or("").into(),
            self.host.as_str().into(),
            repository.into(),
            i64::from(!record.status.is_final()).into(),
            serde_json::to_string(record)?.into(),
        ];
        let sql = "INSERT INTO run_attempts
                       (position, run_id, number, tenant, host, repository, open, record)
                   VALUES ((SELECT COALESCE(MAX(position), 0) + 1 FROM run_attempts),
                       $1, $2, $3, $4, $5, $6, $7)
                   ON CONFLICT (run_id, number) DO UPDATE SET repository = $5";
        self.store.execute(sql, &values).map(drop)
    }

    fn check_quota(&self, mint: &Mint) -> Result<()> {
        let limits = [
            (
                mint.quota.tenant,
                mint.tenant,
                "the tenant's concurrent_attempts",
            ),
            (mint.quota.all, None, "limits.concurrent_attempts"),
        ];
        for (limit, tenant, key) in limits {
            let Some(limit) = limit else { continue };
            // SQLite takes the partial index only if the query repeats its condition.
            let sql = "SELECT COUNT(*) FROM run_attempts
                       WHERE open > 0 AND open < 2 AND tenant = COALESCE($1, tenant)";
            if self.store.number(sql, &[tenant.into()])? >= i64::from(limit) {
                return Err(LedgerError::AtCapacity { limit, key });
            }
        }
        Ok(())
    }

    fn join_run(&self, id: &RunId, tenant: Option<&str>) -> Result<()> {
        match self.run(id)? {
            Some(run) if run.tenant.as_deref() == tenant => Ok(()),
            Some(run) => Err(LedgerError::RunTaken(run.id)),
            None => self.create_run(&Run {
                id: id.clone(),
                tenant: tenant.map(str::to_owned),
                repo: None,
                base: None,
                chain: None,
                created_at: jiff::Timestamp::now(),
            }),
        }
    }

    fn next_id(&self, mint: &Mint) -> Result<AttemptId> {
        let sql = "SELECT MAX(number) FROM run_attempts WHERE run_id = $1";
        let last = self.store.number(sql, &[mint.run.as_str().into()])?;
        let numbers = (u32::try_from(last).unwrap_or(u32::MAX)..=u32::MAX).skip(1);
        let mut ids = numbers.filter_map(NonZeroU32::new).map(|number| AttemptId {
            run: mint.run.clone(),
            number,
        });
        ids.find(|id| !(mint.taken)(id))
            .ok_or_else(|| LedgerError::RunTaken(mint.run.clone()))
    }

    pub fn update(&self, record: &Record) -> Result<()> {
        let [run, number] = key(&record.attempt_id);
        let open = i64::from(!record.status.is_final());
        let json = serde_json::to_string(record)?;
        match self.store.execute(
            "UPDATE run_attempts SET open = $3, record = $4 WHERE run_id = $1 AND number = $2",
            &[run, number, open.into(), json.into()],
        )? {
            0 => Err(LedgerError::NoSuchAttempt(record.attempt_id.clone())),
            _ => Ok(()),
        }
    }

    /// Stops counting an attempt whose supervisor is dead against the quotas.
    pub fn release_quota(&self, id: &AttemptId) -> Result<()> {
        let sql = "UPDATE run_attempts SET open = 2 WHERE run_id = $1 AND number = $2 AND open = 1";
        self.store.execute(sql, &key(id)).map(drop)
    }

    pub fn record(&self, id: &AttemptId) -> Result<Record> {
        let sql = "SELECT record FROM run_attempts WHERE run_id = $1 AND number = $2";
        match self.store.query(sql, &key(id))?.first() {
            Some(row) => parse(row),
            None => Err(LedgerError::NoSuchAttempt(id.clone())),
        }
    }

    /// This host's attempts that have no final status, the latest first. With a `repository`, only
    /// that one's.
    pub fn unfinished(&self, repository: Option<&str>) -> Result<Vec<Record>> {
        let values = [self.host.as_str().into(), repository.into()];
        let rows = self.store.query(UNFINISHED, &values)?;
        rows.iter().map(parse).collect()
    }

    /// Other hosts' attempts that have no final status, each with its host. With a `tenant`, only
    /// that one's.
    pub fn unfinished_elsewhere(&self, tenant: Option<&str>) -> Result<Vec<(Record, String)>> {
        let sql = "SELECT record, host FROM run_attempts
                   WHERE open > 0 AND host <> $1 AND tenant = COALESCE($2, tenant)";
        let rows = self
            .store
            .query(sql, &[self.host.as_str().into(), tenant.into()])?;
        rows.iter()
            .map(|row| Ok((parse(row)?, row.get(1)?)))
            .collect()
    }

    /// For a few runs that have attempts whose ids start so: the latest of those, and how many there are.
    pub fn starting_with(&self, prefix: &str) -> Result<Vec<(AttemptId, i64)>> {
        let sql = "SELECT run_id || '-a' || CAST(MAX(number) AS TEXT), COUNT(*) FROM run_attempts \
                   WHERE substr(run_id || '-a' || CAST(number AS TEXT), 1, length($1)) = $1 GROUP BY run_id LIMIT 5";
        let found = |row: &Row| {
            Ok((
                serde_json::from_value(row.get::<String>(0)?.into())?,
                row.get(1)?,
            ))
        };
        self.store
            .query(sql, &[prefix.into()])?
            .iter()
            .map(found)
            .collect()
    }

    pub fn list(&self, query: &Query) -> Result<Page> {
        let (beyond, order, start) = match query.oldest_first {
            true => (">", "ASC", 0),
            false => ("<", "DESC", i64::MAX),
        };
        let limit = query.limit.unwrap_or(u32::MAX);
        // One row more than asked for tells whether there is another page.
        let mut values = vec![
            query.after.unwrap_or(start).into(),
            (i64::from(limit) + 1).into(),
        ];
        let mut sql =
            format!("SELECT record, position FROM run_attempts WHERE position {beyond} $1");
        let filters = [
            ("run_id", query.run.map(RunId::as_str)),
            ("repository", query.repository),
        ];
        for (column, wanted) in filters {
            if let Some(wanted) = wanted {
                values.push(wanted.into());
                sql += &format!(" AND {column} = ${}", values.len());
            }
        }
        // A run's numbers rise with its positions, and have the better index.
        let column = if query.run.is_some() {
            "number"
        } else {
            "position"
        };
        sql += &format!(" ORDER BY {column} {order} LIMIT $2");
        let mut rows = self.store.query(&sql, &values)?;
        let more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok(Page {
            next: rows
                .last()
                .filter(|_| more)
                .map(|row| row.get(1))
                .transpose()?,
            records: rows.iter().map(parse).collect::<Result<_>>()?,
        })
    }
}

pub(super) fn key(id: &AttemptId) -> [Value; 2] {
    [id.run.as_str().into(), i64::from(id.number.get()).into()]
}

fn parse(row: &Row) -> Result<Record> {
    Ok(serde_json::from_str(&row.get::<String>(0)?)?)
}
