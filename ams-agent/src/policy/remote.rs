//! A git remote, whichever way it is spelt.

use crate::rules::{Host, Ports, Requests, Rule};

/// Holds no user name or password.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{scheme}://{}/{path}", self.rule())]
pub struct Remote {
    scheme: &'static str,
    host: Host,
    port: u16,
    /// Without `.git` and without slashes at its ends.
    path: String,
}

/// A `Host` of the caller's ssh configuration.
#[derive(Clone, Debug)]
pub struct SshAlias {
    pub name: Host,
    pub host: Host,
    pub port: u16,
    pub user: Option<String>,
}

impl SshAlias {
    /// For the attempt's ssh.
    pub fn config(&self) -> String {
        let Self {
            name,
            host,
            port,
            user,
        } = self;
        let user = user
            .as_ref()
            .map(|user| format!("  User {user}\n"))
            .unwrap_or_default();
        format!("Host {name}\n  HostName {host}\n  Port {port}\n{user}")
    }
}

impl Remote {
    /// `None` for a local path, and for anything else that is not a remote on the network.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (scheme, authority, path) = match text.split_once("://") {
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                (scheme.to_ascii_lowercase(), authority, path)
            }
            // git's `[user@]host:path`, which has no slash before the colon.
            None => {
                let after_brackets = text.find(']').unwrap_or(0);
                let colon = after_brackets + text[after_brackets..].find(':')?;
                ("ssh".to_owned(), &text[..colon], &text[colon + 1..])
            }
        };
        let (scheme, usual_port) = match scheme.trim_start_matches("git+") {
            "https" => ("https", 443),
            "http" => ("http", 80),
            "ssh" | "ssh+git" => ("ssh", 22),
            "git" => ("git", 9418),
            _ => return None,
        };
        if authority.contains('/') || path.starts_with(':') {
            return None;
        }
        let place = authority.rsplit('@').next()?;
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)?),
            None => (place, usual_port),
        };
        let path = path.split(['?', '#']).next()?.trim_matches('/');
        Some(Self {
            scheme,
            host: host.parse().ok()?,
            port,
            path: path.strip_suffix(".git").unwrap_or(path).to_owned(),
        })
    }

    /// What a URL for ssh has before its path.
    pub fn start_of(url: &str) -> Option<&str> {
        let end = match url.find("://") {
            Some(scheme) => scheme + 3 + url[scheme + 3..].find('/')?,
            None => url.rfind(':')?,
        };
        url.get(..=end)
    }

    /// The same repository, where it really is.
    pub fn behind(&self, alias: Option<&SshAlias>) -> Self {
        let (host, port) = alias.map_or((&self.host, self.port), |alias| (&alias.host, alias.port));
        Self {
            host: host.clone(),
            port,
            ..self.clone()
        }
    }

    pub fn scheme(&self) -> &str {
        self.scheme
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn has_path(&self) -> bool {
        !self.path.is_empty()
    }

    /// The same for one repository over any protocol and port. Forges ignore case.
    pub fn identity(&self) -> String {
        format!("{}/{}", self.host, self.path.to_lowercase())
    }

    /// Whether it is the same repository, reached the same way.
    pub fn same(&self, other: &Self) -> bool {
        (self.identity(), self.port) == (other.identity(), other.port)
    }

    pub fn rule(&self) -> Rule {
        Rule::new(self.host.clone(), Ports::One(self.port))
    }

    /// Rules for fetching this repository alone; `None` where requests cannot be read.
    pub fn fetch_rules(&self) -> Option<Vec<Rule>> {
        if !self.scheme.starts_with("http") || self.path.contains('*') {
            return None;
        }
        let rule = |method, service| {
            let paths = ["", ".git"].map(|end| format!("/{}{end}/{service}", self.path));
            let requests = Requests::new([method], paths).ok()?;
            self.rule().narrowed(requests).ok()
        };
        let (list, fetch) = (rule("GET", "info/refs")?, rule("POST", "git-upload-pack")?);
        Some(vec![list, fetch])
    }
}
