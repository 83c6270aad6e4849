//! Swaps placeholders for real values in credential headers, and refuses every other credential.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderValue, Uri};

use super::scrub::Scrubber;
use crate::gateway::GatewayError;
use crate::rules::{BrokeredSecret, HostName};
use crate::types::secret::Secret;
use crate::util::credentials::{is_credential_header, squeezed};
use crate::util::random::random_hex;

/// A query parameter carries a credential if its name, without `-` and `_`, is one of these.
const CREDENTIAL_PARAMETERS: [&str; 7] = [
    "apikey",
    "accesstoken",
    "authtoken",
    "oauthtoken",
    "privatetoken",
    "jobtoken",
    "clientsecret",
];
/// GitHub takes a token in place of the user name, and its tokens are longer than this.
const MAX_USER: usize = 39;
const MAX_SCHEME: usize = 16;
/// What clients send as the password when the token is the user name.
const FILLERS: [&str; 4] = ["", "x", "X", "x-oauth-basic"];

#[derive(Debug)]
pub struct Brokered {
    setting: BrokeredSecret,
    placeholder: String,
    /// Without one, its hosts take no credential at all.
    value: Option<Secret>,
}

/// The secrets of one host and port.
pub struct HostSecrets<'a>(Vec<&'a Brokered>);

#[derive(Debug, thiserror::Error)]
#[error("its {place} holds a credential that is not this attempt's: {}", self.remedy())]
pub struct ForeignCredential<'a> {
    place: String,
    /// One that has a value, if the host has any such.
    secret: &'a Brokered,
}

impl ForeignCredential<'_> {
    fn remedy(&self) -> String {
        let name = &self.secret.setting.name;
        match self.secret.value {
            Some(_) => format!("send ${name} instead"),
            None => format!("send none, since the optional secret {name} has no value"),
        }
    }
}

impl Brokered {
    pub fn new((setting, value): (BrokeredSecret, Option<Secret>)) -> Result<Self, GatewayError> {
        if (value.iter()).any(|value| HeaderValue::from_str(value.expose()).is_err()) {
            return Err(GatewayError::SecretUnfit(setting.name));
        }
        let random = random_hex::<16>().map_err(GatewayError::Placeholder)?;
        Ok(Self {
            setting,
            placeholder: format!("ams-placeholder-{random}"),
            value,
        })
    }

    pub fn variable(&self) -> Option<(String, String)> {
        let variable = |_| (self.setting.name.clone(), self.placeholder.clone());
        self.value.as_ref().map(variable)
    }
}

impl<'a> HostSecrets<'a> {
    pub fn of(all: &'a [Brokered], name: &HostName, port: u16) -> Option<Self> {
        let is_own = |secret: &&Brokered| secret.setting.is_for(name, port);
        Some(Self(all.iter().filter(is_own).collect())).filter(|own| !own.0.is_empty())
    }

    /// Checks every credential of a request and, `over_tls`, puts the real values in.
    pub fn apply(
        &self,
        headers: &mut HeaderMap,
        uri: &Uri,
        over_tls: bool,
    ) -> Result<(), ForeignCredential<'a>> {
        let Some(&secret) = self.0.iter().min_by_key(|own| own.value.is_none()) else {
            return Ok(());
        };
        let foreign = |place| ForeignCredential { place, secret };
        let query = uri.query().unwrap_or_default().replace(';', "&");
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            if CREDENTIAL_PARAMETERS.contains(&&*squeezed(&name)) && self.real(&value).is_none() {
                return Err(foreign("URL".to_owned()));
            }
        }
        for (name, value) in headers.iter_mut() {
            if !is_credential_header(name.as_str()) || value.is_empty() {
                continue;
            }
            let real = value.to_str().ok().and_then(|text| self.swap(text));
            let real = real.and_then(|text| HeaderValue::try_from(text).ok());
            let mut real = real.ok_or_else(|| foreign(format!("{name} header")))?;
            if over_tls {
                real.set_sensitive(true);
                *value = real;
            }
        }
        Ok(())
    }

    pub fn hide_from_replies(&self, scrubber: &mut Scrubber) {
        for value in self.0.iter().flat_map(|secret| &secret.value) {
            scrubber.add(value.expose());
        }
    }

    fn real(&self, placeholder: &str) -> Option<&str> {
        let secret = self.0.iter().find(|own| own.placeholder == placeholder)?;
        secret.value.as_ref().map(Secret::expose)
    }

    /// The header's real form, if it is a placeholder and nothing that could be a credential too.
    fn swap(&self, text: &str) -> Option<String> {
        let Some((scheme, token)) = text.split_once(' ') else {
            return self.real(text).map(str::to_owned);
        };
        let is_word = scheme.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-');
        if !is_word || scheme.len() > MAX_SCHEME {
            return None;
        }
        if let Some(real) = self.real(token.trim()) {
            return Some(format!("{scheme} {real}"));
        }
        let basic = Some(token.trim()).filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(basic).ok()?).ok()?;
        let (user, password) = pair.split_once(':')?;
        let pair = match (self.real(user), self.real(password)) {
            (Some(user), Some(password)) => [user, password],
            (Some(user), None) if FILLERS.contains(&password) => [user, password],
            (None, Some(password)) if user.len() <= MAX_USER => [user, password],
            _ => return None,
        };
        let encoded = BASE64_STANDARD.encode(pair.join(":"));
        Some(format!("{scheme} {encoded}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::SecretValue;

    fn sent(header: &'static str, value: &str, uri: &str, over_tls: bool) -> Option<String> {
        let secret = Brokered {
            setting: BrokeredSecret {
                name: "TOKEN".to_owned(),
                value: SecretValue::Command(String::new()),
                optional: false,
                hosts: Vec::new(),
            },
            placeholder: "P".to_owned(),
            value: Some(Secret::new("real".to_owned())),
        };
        let mut headers = HeaderMap::new();
        headers.insert(header, value.parse().unwrap());
        let uri = uri.parse().unwrap();
        let applied = HostSecrets(vec![&secret]).apply(&mut headers, &uri, over_tls);
        applied
            .ok()
            .map(|()| headers[header].to_str().unwrap().to_owned())
    }

    fn basic(pair: &str) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(pair))
    }

    #[test]
    fn placeholders_are_swapped_only_in_credential_headers_over_tls() {
        for (header, value, expected) in [
            ("authorization", "Bearer P", "Bearer real"),
            ("authorization", &basic("me:P"), &basic("me:real")),
            ("authorization", &basic("P:"), &basic("real:")),
            ("x-api-key", "P", "real"),
            ("private_token", "P", "real"),
            ("user-agent", "P", "P"),
        ] {
            assert_eq!(sent(header, value, "/?api_key=P", true).unwrap(), expected);
            assert_eq!(sent(header, value, "/", false).unwrap(), value);
        }
    }

    #[test]
    fn any_other_credential_is_refused() {
        for (header, value, uri) in [
            ("authorization", "Bearer other", "/"),
            ("authorization", "Bearer other, Bearer P", "/"),
            ("authorization", "other123 P", "/"),
            ("authorization", &basic("P:other"), "/"),
            (
                "authorization",
                &basic(&format!("{}:P", "t".repeat(40))),
                "/",
            ),
            ("cookie", "session=other", "/"),
            ("x-api-key", "P", "/?a=b&access%5Ftoken=other"),
        ] {
            assert_eq!(sent(header, value, uri, true), None, "{value} {uri}");
        }
    }
}
