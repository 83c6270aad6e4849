//! The variables that lead an attempt's tools to its fork.

use std::io;
use std::net::SocketAddr;
use std::path::Path;

use percent_encoding::percent_decode_str;

use super::http::segment;
use super::resource::Presence;
use super::{ForkAccess, Lease};
use crate::gateway::OWN_DOMAIN;
use crate::types::settings::{Database, VARIABLE_PARTS};
use crate::util::random::random_hex;

type Variables = Vec<(String, String)>;

pub fn of_gate(lease: &Lease, access: &ForkAccess, gate: SocketAddr) -> io::Result<Variables> {
    // The gate knows its clients by their cgroup. Tools such as wrangler insist on a password.
    let placeholder = format!("unused-{}", random_hex::<4>()?);
    // Neon's driver takes no address, and no port.
    let (host, port) = (format!("db.{OWN_DOMAIN}"), gate.port().to_string());
    let (user, fork) = (&access.login.user, &access.login.database);
    let carried = Vec::from_iter(
        access
            .login
            .for_clients
            .iter()
            .filter(|_| access.is_own_server()),
    );
    let url_at = |host: &str, database: &str| {
        let (user, database, more) = (
            segment(user),
            segment(database),
            String::from_iter(carried.iter().flat_map(|pair| ["&", pair])),
        );
        format!("postgresql://{user}:{placeholder}@{host}:{port}/{database}?sslmode=disable{more}")
    };
    let url = url_at(&host, fork);
    let fixed = [
        ("DATABASE_URL", url.clone()),
        ("DIRECT_URL", url.clone()),
        (
            "SHADOW_DATABASE_URL",
            url_at(&host, &access.shadow(&lease.label)),
        ),
        ("PGHOST", host.clone()),
        ("PGPORT", port.clone()),
        ("PGUSER", user.clone()),
        ("PGPASSWORD", placeholder.clone()),
        ("PGDATABASE", fork.clone()),
        ("PGSSLMODE", "disable".to_owned()),
    ];
    let mut variables = Vec::from(fixed.map(|(name, value)| (name.to_owned(), value)));
    let options = carried
        .iter()
        .filter_map(|pair| pair.strip_prefix("options="));
    variables.extend(options.map(|text| {
        (
            "PGOPTIONS".to_owned(),
            percent_decode_str(text).decode_utf8_lossy().into_owned(),
        )
    }));
    variables.extend(filled_in(
        &lease.settings,
        [&url, &host, &port, fork, user, &placeholder],
    ));
    if let Some(hyperdrive) = &lease.settings.hyperdrive {
        let binding = &hyperdrive.binding;
        // Older versions of wrangler read the second.
        for prefix in ["CLOUDFLARE", "WRANGLER"] {
            let name = format!("{prefix}_HYPERDRIVE_LOCAL_CONNECTION_STRING_{binding}");
            variables.push((name, url_at(&gate.ip().to_string(), fork)));
        }
    }
    if let Presence::Id(id) = &lease.config {
        variables.push(("AMS_HYPERDRIVE_ID".to_owned(), id.clone()));
    }
    Ok(variables)
}

/// Only the policy's own, since every tool has another form of URL for a file.
pub fn of_file(settings: &Database, path: &Path) -> Variables {
    let path = path.to_string_lossy();
    filled_in(settings, [&format!("file:{path}"), "", "", &path, "", ""])
}

/// `parts` are in the order of [`VARIABLE_PARTS`].
fn filled_in(settings: &Database, parts: [&str; 6]) -> Variables {
    let fill = |template: &String| {
        VARIABLE_PARTS
            .iter()
            .zip(parts)
            .fold(template.clone(), |text, (part, value)| {
                text.replace(part, value)
            })
    };
    settings
        .variables
        .iter()
        .map(|(name, template)| (name.clone(), fill(template)))
        .collect()
}
