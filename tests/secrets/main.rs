//! Secrets, TLS inspection, method and path rules, and the company proxy.

mod brokering;
mod clients;
mod proxy;
mod read_only;
mod requests;
mod values;

use lab::{DUMP_EVERYTHING, Lab, Witness};

/// Made up, and long enough to be scrubbed.
const REAL: &str = "real-0123456789-value";

/// `api.test` gets the secret `API_TOKEN`; `other.test` is allowed and not inspected.
const WITH_SECRET: &str = "
network: {allow: [api.test, other.test]}
secrets:
  API_TOKEN: {value_env: CALLERS_TOKEN, hosts: [api.test]}
";

fn lab_with_secret() -> Lab {
    let lab = Lab::new();
    lab.policy(WITH_SECRET);
    lab.set_env("CALLERS_TOKEN", REAL);
    lab
}
