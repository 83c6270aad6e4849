//! Secrets, TLS inspection, method and path rules, and the company proxy.

mod agents;
mod brokering;
mod clients;
mod dialogs;
mod proxy;
mod read_only;
mod requests;
mod servers;
mod values;

use std::sync::{Arc, Mutex};

use lab::hosts::{API, API6};
use lab::{Lab, Listener, Reply, Request};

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

/// A site that keeps the requests which reach it.
struct Witness {
    requests: Arc<Mutex<Vec<Request>>>,
    _listener: Listener,
}

impl Witness {
    fn at(
        lab: &Lab,
        name: &str,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::on(lab, name, &[API, API6], answer)
    }

    fn on(
        lab: &Lab,
        name: &str,
        addresses: &[&str],
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        let listener = lab.mock(name, addresses, move |request| {
            seen.lock().unwrap().push(request.clone());
            answer(&request)
        });
        Self {
            requests,
            _listener: listener,
        }
    }

    fn api(lab: &Lab) -> Self {
        Self::at(lab, "api.test", |_| Reply::new(200, "served\n"))
    }

    /// What has arrived since the last call.
    fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn take_lines(&self) -> Vec<String> {
        let line = |request: Request| format!("{} {}", request.method, request.path);
        self.take().into_iter().map(line).collect()
    }
}

/// Shell text that prints its own variables, what it can see of its parent's, and every file that
/// it can write or was given.
const DUMP_EVERYTHING: &str = r#"env; cat /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline 2>/dev/null
    find . "$HOME" "$TMPDIR" "$AMS_ARTIFACTS" "${SSL_CERT_FILE%/*}" -type f -size -2000k \
        -exec cat {} + 2>/dev/null; true"#;

#[track_caller]
fn assert_not_kept(lab: &Lab, value: &str) {
    let grep = lab
        .cmd("grep")
        .words("-rlF -D skip")
        .arg(value)
        .arg(lab.state());
    grep.run().exits(1);
}
