//! The merge's gate on what an attempt, and its migrations, did to a database.

use crate::types::id::AttemptId;
use crate::types::review::Review;
use crate::types::settings::SchemaGate;
use crate::util::text::inert;

/// Shows the attempt's `own` review and the `rehearsed` one. Returns why the gate is shut, if it is.
pub fn judge(
    id: &AttemptId,
    own: &Review,
    rehearsed: Option<&Review>,
    gate: SchemaGate,
    approved: bool,
    (verb, done): (&str, &str),
) -> Option<String> {
    let reviews = [
        (
            Some(own),
            format!("{id} changed the schema of its database:"),
        ),
        (
            rehearsed,
            "database.migrate changed the schema of a fresh fork:".to_owned(),
        ),
    ];
    let mut needs_approval = false;
    for (review, heading) in reviews {
        let Some(review) = review.filter(|review| review.needs_approval()) else {
            continue;
        };
        needs_approval = true;
        if gate != SchemaGate::Allow {
            log::warn!("{heading}");
            show(review);
        }
        for finding in &review.findings {
            log::warn!("finding: {}", inert(&finding.to_string()));
        }
    }
    // Unlike the attempt's own, a migration's rows are what will happen to the parent. They stop
    // nothing, since tools keep their own books in tables.
    let rows = rehearsed.iter().flat_map(|review| &review.data_changes);
    for change in rows.filter(|change| change.overwrites()) {
        log::warn!(
            "database.migrate changed rows of {}",
            inert(&change.to_string())
        );
    }
    match gate {
        _ if !needs_approval => None,
        SchemaGate::Allow => None,
        SchemaGate::Review if approved => None,
        SchemaGate::Review => Some(format!(
            "not {done}: if these are right, `ams {verb} {id} --approve-schema`"
        )),
        SchemaGate::Deny => Some(format!(
            "not {done}: `database.schema_changes` is `deny`, in its policy or in the present one"
        )),
    }
}

/// One line each, whatever an object is called.
fn show(review: &Review) {
    for (table, changes) in review.by_table() {
        log::warn!("  {}", inert(table.unwrap_or("other objects")));
        for change in changes {
            log::warn!("    {}", inert(&change.to_string()));
            for line in change.text.iter().flat_map(|text| text.lines()) {
                log::warn!("      | {}", inert(&line.replace('\t', "    ")));
            }
        }
    }
}
