//! A `postgres://` URL. Errors never quote it, since any part of a broken one may be the password.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use derive_more::Display;
use percent_encoding::percent_decode_str;

use super::Error;
use crate::types::secret::Secret;
use crate::util::credentials::is_credential;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Display, Eq, PartialEq)]
#[display(rename_all = "kebab-case")]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    fn parse(text: &str) -> Result<Self, Error> {
        use SslMode::*;
        [Disable, Allow, Prefer, Require, VerifyCa, VerifyFull]
            .into_iter()
            .find(|mode| mode.to_string() == text)
            .ok_or(Error::Url(
                "has an sslmode other than disable, allow, prefer, require, verify-ca or verify-full",
            ))
    }
}

/// It is shown as the server and the database, without credentials.
#[derive(Clone, Debug, Display, Eq, PartialEq)]
#[display("{}/{database}", self.server())]
pub struct Url {
    /// A name, an address without brackets, or the directory of a unix socket. With port 0, the
    /// socket itself.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<Secret>,
    pub database: String,
    pub options: Option<String>,
    pub ssl_mode: SslMode,
    /// `None` stands for libpq's default file, and `system` for the machine's roots.
    pub ssl_root_cert: Option<PathBuf>,
    pub ssl_cert: Option<PathBuf>,
    pub ssl_key: Option<PathBuf>,
    pub require_channel_binding: bool,
    pub connect_timeout: Duration,
    /// The query's other parameters, still escaped, such as Prisma's `schema`.
    pub for_clients: Vec<String>,
}

impl Url {
    /// As in libpq, `PGSSLMODE` and `PGSSLROOTCERT` fill in what the URL leaves out.
    pub fn parse(text: &Secret) -> Result<Self, Error> {
        Self::parse_with(text.expose(), |name| env::var(name).ok())
    }

    fn parse_with(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let rest = (text.strip_prefix("postgres://"))
            .or_else(|| text.strip_prefix("postgresql://"))
            .ok_or(Error::Url("does not start with postgres://"))?;
        let (credentials, rest) = split_credentials(rest);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ => (authority, ""),
        };
        if authority.contains(',') {
            return Err(Error::Url("names several hosts, and ams takes one"));
        }

        let mut pairs = vec![
            ("user", user),
            ("password", password),
            ("host", host.trim_matches(['[', ']'])),
            ("port", port),
            ("dbname", database),
        ];
        pairs.extend(query.split('&').filter_map(|pair| pair.split_once('=')));
        let pairs = (pairs.into_iter())
            .map(|(key, value)| Ok((key, decode(value)?)))
            .collect::<Result<Vec<_>, Error>>()?;
        // Keys that nobody asks for here belong to other clients, such as Prisma's `schema`.
        let get = |wanted: &str| {
            let last = pairs.iter().rfind(|(key, _)| *key == wanted);
            last.map(|(_, value)| value.clone())
                .filter(|value| !value.is_empty())
        };
        let get_or = |key, name| get(key).or_else(|| variable(name).filter(|v| !v.is_empty()));

        let user = get_or("user", "USER").ok_or(Error::Url("names no user"))?;
        let ssl_root_cert = get_or("sslrootcert", "PGSSLROOTCERT");
        let ssl_mode = match (get_or("sslmode", "PGSSLMODE"), ssl_root_cert.as_deref()) {
            (Some(mode), _) => SslMode::parse(&mode)?,
            (None, Some("system")) => SslMode::VerifyFull,
            (None, _) if get("ssl").as_deref() == Some("true") => SslMode::Require,
            (None, _) => SslMode::Prefer,
        };
        let port = get("port").map_or(Ok(DEFAULT_PORT), |port| port.parse());
        let seconds = get("connect_timeout").and_then(|seconds| seconds.parse::<u16>().ok());
        Ok(Self {
            host: get("host").ok_or(Error::Url("names no host"))?,
            port: port.map_err(|_| Error::Url("has a port that is no number up to 65535"))?,
            password: get("password").map(Secret::new),
            database: get("dbname").unwrap_or_else(|| user.clone()),
            user,
            options: get("options"),
            ssl_mode,
            ssl_root_cert: ssl_root_cert.map(PathBuf::from),
            ssl_cert: get("sslcert").map(PathBuf::from),
            ssl_key: get("sslkey").map(PathBuf::from),
            require_channel_binding: get("channel_binding").as_deref() == Some("require"),
            for_clients: query
                .split('&')
                .filter(|pair| is_for_clients(pair))
                .map(str::to_owned)
                .collect(),
            connect_timeout: (seconds.filter(|seconds| *seconds > 0))
                .map_or(DEFAULT_CONNECT_TIMEOUT, |s| Duration::from_secs(s.into())),
        })
    }

    /// A login without a password.
    pub fn of_socket(host: String, port: u16, user: &str, database: &str) -> Self {
        Self {
            host,
            port,
            user: user.to_owned(),
            password: None,
            database: database.to_owned(),
            options: None,
            ssl_mode: SslMode::Disable,
            ssl_root_cert: None,
            ssl_cert: None,
            ssl_key: None,
            require_channel_binding: false,
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            for_clients: Vec::new(),
        }
    }

    pub fn with_database(&self, database: &str) -> Self {
        Self {
            database: database.to_owned(),
            ..self.clone()
        }
    }

    /// Adds server options, such as `-c name=value`, behind the URL's own.
    pub fn with_options(&self, more: &str) -> Self {
        let own = self.options.as_deref().unwrap_or_default();
        Self {
            options: Some(format!("{own} {more}").trim_start().to_owned()),
            ..self.clone()
        }
    }

    pub fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// `host:port`.
    pub fn server(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

/// Not what says where the server is, or how to log in to it.
fn is_for_clients(pair: &str) -> bool {
    const ABOUT_THE_WAY: [&str; 14] = [
        "host",
        "port",
        "user",
        "dbname",
        "database",
        "socket",
        "ssl",
        "require",
        "channel_binding",
        "gss",
        "krb",
        "service",
        "oauth",
        "scram",
    ];
    let text = percent_decode_str(pair).decode_utf8_lossy();
    text.split_once('=').is_some_and(|(key, value)| {
        let key = key.to_lowercase();
        !ABOUT_THE_WAY.iter().any(|start| key.starts_with(start))
            && !key.contains("pass")
            && !is_credential(&key, value)
    })
}

/// Splits at the last `@` that is not in the query. People paste passwords that hold `@`, `/` and
/// `?` unescaped, and a split inside one would put its tail into messages as the host.
fn split_credentials(text: &str) -> (&str, &str) {
    let in_query = |before: &str| {
        let after_host = before
            .rsplit_once('?')
            .filter(|(head, _)| head.contains('/'));
        after_host.is_some_and(|(_, query)| query.contains('='))
    };
    let mut splits = text.rmatch_indices('@').map(|(at, _)| text.split_at(at));
    let split = splits.find(|(before, _)| !in_query(before));
    split.map_or(("", text), |(before, after)| (before, &after[1..]))
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    let decoded = decoded.filter(|text| !text.contains('\0'));
    decoded
        .map(Into::into)
        .ok_or(Error::Url("has a percent-escape that is not text"))
}

/// `db.example.com` for `db-pooler.example.com`, and the other way round.
pub fn pooler_counterpart(host: &str) -> Option<String> {
    let (first, rest) = host.split_once('.')?;
    match first.strip_suffix("-pooler") {
        _ if host.parse::<std::net::IpAddr>().is_ok() || host.starts_with('/') => None,
        Some(direct) => Some(format!("{direct}.{rest}")),
        None => Some(format!("{first}-pooler.{rest}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Url, Error> {
        Url::parse_with(text, |_| None)
    }

    #[test]
    fn every_part_is_read() {
        let url = parse(
            "postgresql://a%20b:p%40ss@[2001:db8::1]:6432/sh%6Fp?sslmode=verify-ca&schema=x\
             &options=-c%20a%3Db",
        )
        .unwrap();
        assert_eq!(url.to_string(), "[2001:db8::1]:6432/shop");
        assert_eq!(url.user, "a b");
        assert_eq!(url.password.unwrap().expose(), "p@ss");
        assert_eq!(url.ssl_mode, SslMode::VerifyCa);
        assert_eq!(url.options.as_deref(), Some("-c a=b"));
        assert_eq!(url.for_clients, ["schema=x", "options=-c%20a%3Db"]);
    }

    #[test]
    fn the_query_overrides_and_defaults_fill_in() {
        let url = parse("postgres:///?host=/run/postgresql&user=me@example.com").unwrap();
        assert!(url.is_unix_socket());
        assert_eq!((url.port, url.ssl_mode), (5432, SslMode::Prefer));
        assert_eq!(url.database, "me@example.com");
    }

    #[test]
    fn an_unescaped_password_stays_a_password() {
        for password in ["a@b", "a/b", "a?b", "a#b:c", "a@b/c?d"] {
            let url = parse(&format!("postgres://u:{password}@db.test/shop?a=b@c")).unwrap();
            assert_eq!(url.to_string(), "db.test:5432/shop");
            assert_eq!(url.password.unwrap().expose(), password);
        }
    }

    #[test]
    fn counterparts_are_found_both_ways_and_only_for_names() {
        assert_eq!(pooler_counterpart("db.test").unwrap(), "db-pooler.test");
        assert_eq!(pooler_counterpart("db-pooler.a.test").unwrap(), "db.a.test");
        for host in ["localhost", "198.51.100.40", "/run/pg.d"] {
            assert_eq!(pooler_counterpart(host), None);
        }
    }

    #[test]
    fn errors_do_not_quote_the_url() {
        for text in [
            "mysql://u:hunter2@db.test/shop",
            "postgres://u:hunter2/shop",
            "postgres://u:hunter2@a.test,b.test/shop",
            "postgres://u:hunter2%00@db.test",
            "postgres://u@db.test?sslmode=hunter2",
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
