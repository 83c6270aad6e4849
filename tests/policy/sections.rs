//! What one section's databases and secrets mean for the others.

use lab::Lab;

fn with_tenant(top: &str, tenant: &str) -> Lab {
    let lab = Lab::new();
    lab.policy(&format!(
        "{top}\nserver: {{tenants: {{acme: {{token_env: T, policy: {{{tenant}}}}}}}}}"
    ));
    lab
}

#[test]
fn a_section_with_its_own_parent_does_not_inherit_the_provider() {
    let (neon, postgres) = (
        "provider: neon, project_id: top",
        "provider: postgres, url_env: TOP",
    );
    for (top, own, provider) in [
        (neon, "url_env: OWN", "postgres"),
        (postgres, "project_id: own", "neon"),
        (neon, "mode: read-only", "neon"),
    ] {
        let lab = with_tenant(
            &format!("database: {{{top}}}"),
            &format!("database: {{{own}}}"),
        );
        let shown = lab
            .ams("policy show --json --tenant acme")
            .run()
            .ok()
            .json();
        assert!(
            shown
                .to_string()
                .contains(&format!(r#""provider":"{provider}""#)),
            "{shown}"
        );
    }
}

#[test]
fn a_secret_with_a_default_name_is_not_passed() {
    let lab = with_tenant(
        "env: {pass: [NEON_API_KEY, FORGE_TOKEN, PLAIN]}",
        "database: {project_id: own}, secrets: {FORGE_TOKEN: {hosts: api.test}}",
    );
    lab.ams("policy show")
        .run()
        .ok()
        .says("NEON_API_KEY holds a secret")
        .says("FORGE_TOKEN holds a secret")
        .never("PLAIN holds")
        .prints("PLAIN");
}

#[test]
fn check_refuses_the_parent_of_every_section() {
    for own in [
        "database: {provider: none}",
        "inherit: false",
        "database: {url_env: OWN}",
    ] {
        let lab = with_tenant("database: {url_env: TOP}", own);
        lab.set_env("TOP", "postgres://app@db.test/app");
        for tenant in ["", "--tenant acme"] {
            let check = |to: &str| lab.ams(&format!("check {to} --allow {to} {tenant}")).run();
            check("db.test:5432")
                .exits(1)
                .prints("protected database")
                .never("--allow");
            check("other.test:5432").ok();
        }
    }
}
