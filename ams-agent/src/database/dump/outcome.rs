//! What `pg_dump` and `pg_restore` say went wrong.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Child;

use crate::database::Error;

/// A statement that was not restored. Each text is a first line, since later ones may quote rows.
#[derive(Debug, PartialEq)]
pub struct Failure {
    pub statement: String,
    pub error: String,
}

/// Fails at the first failure that is not dispensable, and otherwise returns them all.
pub async fn outcome(
    mut child: Child,
    is_dispensable: &dyn Fn(&Failure) -> bool,
) -> Result<Vec<Failure>, Error> {
    let failures = read_errors(
        child.stderr.take().ok_or(Error::Interrupted)?,
        is_dispensable,
    )
    .await?;
    match child.wait().await?.code() {
        Some(0) => Ok(failures),
        Some(1) if !failures.is_empty() => Ok(failures),
        _ => Err(Error::Interrupted),
    }
}

async fn read_errors(
    stderr: impl AsyncRead + Unpin,
    is_dispensable: &dyn Fn(&Failure) -> bool,
) -> Result<Vec<Failure>, Error> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let (mut pending, mut failures) = (None::<String>, Vec::new());
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        if let Some((statement, error)) = line.strip_prefix("Command was: ").zip(pending.as_ref()) {
            let error = error
                .split_once(": error: ")
                .map_or(&**error, |(_, words)| words)
                .to_owned();
            let failure = Failure {
                statement: statement.to_owned(),
                error,
            };
            if !is_dispensable(&failure) {
                break;
            }
            pending = None;
            failures.push(failure);
        } else if line.starts_with("pg_") && line.contains(": error: ") {
            if pending.is_some() {
                break;
            }
            pending = Some(line.replace("could not execute query: ERROR:  ", ""));
        }
    }
    match pending {
        Some(error) if !error.contains("Broken pipe") => Err(Error::Dump(error)),
        _ => Ok(failures),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFUSED: &str = "pg_restore: error: could not execute query: ERROR:  denied\nHINT:  x\n";

    #[tokio::test]
    async fn only_errors_of_dispensable_statements_are_excused() {
        let is_grant = |failure: &Failure| failure.statement.starts_with("GRANT ");
        let grant = format!("{REFUSED}Command was: GRANT ALL ON t TO x;\n");
        let failure = Failure {
            statement: "GRANT ALL ON t TO x;".into(),
            error: "denied".into(),
        };
        assert_eq!(
            read_errors(grant.as_bytes(), &is_grant).await.unwrap(),
            [failure]
        );
        for rest in ["Command was: CREATE TABLE t ();\n", "", &grant] {
            let errors = format!("{grant}{REFUSED}{rest}");
            let first = read_errors(errors.as_bytes(), &is_grant).await.unwrap_err();
            assert_eq!(first.to_string(), "pg_restore: error: denied");
        }
    }
}
