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
    let (failures, first_line) = read_errors(
        child.stderr.take().ok_or(Error::Interrupted)?,
        is_dispensable,
    )
    .await?;
    match child.wait().await?.code() {
        Some(0) => Ok(failures),
        Some(1) if !failures.is_empty() => Ok(failures),
        // Such as the loader's or a wrapper's complaint.
        Some(code) => Err(Error::Dump(format!(
            "a program that copies the parent ended with {code}: {}",
            first_line.as_deref().unwrap_or("it gave no reason")
        ))),
        None => Err(Error::Interrupted),
    }
}

/// Also returns the first line, whatever its form.
async fn read_errors(
    stderr: impl AsyncRead + Unpin,
    is_dispensable: &dyn Fn(&Failure) -> bool,
) -> Result<(Vec<Failure>, Option<String>), Error> {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let (mut pending, mut failures, mut first_line) = (None::<String>, Vec::new(), None);
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        first_line.get_or_insert_with(|| line.to_string());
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
        Some(error) if error.contains("Broken pipe") => Err(Error::Interrupted),
        Some(error) => Err(Error::Dump(error)),
        None => Ok((failures, first_line)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::dump::program;

    const REFUSED: &str = "pg_restore: error: could not execute query: ERROR:  denied\nHINT:  x\n";

    #[tokio::test]
    async fn only_a_signal_or_a_closed_pipe_is_an_interruption() {
        for (script, ending) in [
            (
                "echo no library >&2; echo a row >&2; exit 127",
                "with 127: no library",
            ),
            ("exit 1", "with 1: it gave no reason"),
            ("echo pg_dump: error: Broken pipe >&2; exit 1", "try again"),
            ("kill -9 $$", "try again"),
        ] {
            let child = program::command("/bin/sh".as_ref())
                .args(["-c", script])
                .spawn();
            let error = outcome(child.unwrap(), &|_| true).await.unwrap_err();
            assert!(error.to_string().ends_with(ending), "{error}");
        }
    }

    #[tokio::test]
    async fn only_errors_of_dispensable_statements_are_excused() {
        let is_grant = |failure: &Failure| failure.statement.starts_with("GRANT ");
        let grant = format!("{REFUSED}Command was: GRANT ALL ON t TO x;\n");
        let failure = Failure {
            statement: "GRANT ALL ON t TO x;".into(),
            error: "denied".into(),
        };
        assert_eq!(
            read_errors(grant.as_bytes(), &is_grant).await.unwrap().0,
            [failure]
        );
        for rest in ["Command was: CREATE TABLE t ();\n", "", &grant] {
            let errors = format!("{grant}{REFUSED}{rest}");
            let first = read_errors(errors.as_bytes(), &is_grant).await.unwrap_err();
            assert_eq!(first.to_string(), "pg_restore: error: denied");
        }
    }
}
