//! The variables that lead an attempt's tools to the gate.

use std::io;
use std::net::SocketAddr;

use super::http::segment;
use super::resource::Presence;
use super::{ForkAccess, Lease};
use crate::types::settings::VARIABLE_PARTS;
use crate::util::random::random_hex;

pub fn variables(
    lease: &Lease,
    access: &ForkAccess,
    gate: SocketAddr,
) -> io::Result<Vec<(String, String)>> {
    // The gate knows its clients by their cgroup. Tools such as wrangler insist on a password.
    let placeholder = format!("unused-{}", random_hex::<4>()?);
    let (user, fork) = (&access.login.user, &access.login.database);
    let url = |database: &str| {
        let (user, database) = (segment(user), segment(database));
        format!("postgresql://{user}:{placeholder}@{gate}/{database}?sslmode=disable")
    };
    let fixed = [
        ("DATABASE_URL", url(fork)),
        ("DIRECT_URL", url(fork)),
        ("SHADOW_DATABASE_URL", url(&lease.label.shadow())),
        ("PGHOST", gate.ip().to_string()),
        ("PGPORT", gate.port().to_string()),
        ("PGUSER", user.clone()),
        ("PGPASSWORD", placeholder.clone()),
        ("PGDATABASE", fork.clone()),
        ("PGSSLMODE", "disable".to_owned()),
    ];
    let mut variables = Vec::from(fixed.map(|(name, value)| (name.to_owned(), value)));
    // In the order of `VARIABLE_PARTS`.
    let parts = [
        url(fork),
        gate.ip().to_string(),
        gate.port().to_string(),
        fork.clone(),
        user.clone(),
        placeholder.clone(),
    ];
    for (name, template) in &lease.settings.variables {
        let fill = |text: String, (part, value): (&&str, &String)| text.replace(part, value);
        variables.retain(|(fixed, _)| fixed != name);
        variables.push((
            name.clone(),
            VARIABLE_PARTS
                .iter()
                .zip(&parts)
                .fold(template.clone(), fill),
        ));
    }
    if let Some(hyperdrive) = &lease.settings.hyperdrive {
        let binding = &hyperdrive.binding;
        // Older versions of wrangler read the second.
        for prefix in ["CLOUDFLARE", "WRANGLER"] {
            let name = format!("{prefix}_HYPERDRIVE_LOCAL_CONNECTION_STRING_{binding}");
            variables.push((name, url(fork)));
        }
    }
    if let Presence::Id(id) = &lease.config {
        variables.push(("AMS_HYPERDRIVE_ID".to_owned(), id.clone()));
    }
    Ok(variables)
}
