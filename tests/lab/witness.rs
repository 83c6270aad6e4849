//! Seeing where a secret has gone.

use std::sync::{Arc, Mutex};

use crate::hosts::{API, API6};
use crate::{Lab, Listener, Reply, Request};

/// A site that keeps the requests which reach it.
pub struct Witness {
    requests: Arc<Mutex<Vec<Request>>>,
    _listener: Listener,
}

impl Witness {
    pub fn at(
        lab: &Lab,
        name: &str,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::on(lab, name, &[API, API6], answer)
    }

    pub fn on(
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

    pub fn api(lab: &Lab) -> Self {
        Self::at(lab, "api.test", |_| Reply::new(200, "served\n"))
    }

    /// What has arrived since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn take_lines(&self) -> Vec<String> {
        let line = |request: Request| format!("{} {}", request.method, request.path);
        self.take().into_iter().map(line).collect()
    }
}

/// Shell text that prints its own variables, what it can see of its parent's, and every file that
/// it can write or was given.
pub const DUMP_EVERYTHING: &str = r#"env; cat /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline 2>/dev/null
    find . "$HOME" "$TMPDIR" "$AMS_ARTIFACTS" "${SSL_CERT_FILE%/*}" -type f -size -2000k \
        -exec cat {} + 2>/dev/null; true"#;

impl Lab {
    /// No file of the state directory, and no result, holds `value`.
    #[track_caller]
    pub fn assert_not_kept(&self, value: &str) {
        let grep = self.cmd("grep").words("-rlF -D skip").arg(value);
        grep.arg(self.state())
            .arg(self.mkdir("results"))
            .run()
            .exits(1);
    }
}
