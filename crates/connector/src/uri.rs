use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Error, Result};

/// A connector's address: `scheme://USER:PASSWORD@HOST:PORT/PATH?option=value`.
///
/// `${NAME}` in the user, the password or an option's value stands for that environment variable, which keeps secrets
/// off the command line. Displaying it shows neither the login nor the options.
#[derive(Clone)]
pub struct ServiceUri {
    /// In lower case.
    pub scheme: String,
    /// Who logs in.
    pub user: Option<String>,
    /// With what.
    pub password: Option<String>,
    /// A name or an IP address.
    pub host: String,
    /// If one is given.
    pub port: Option<u16>,
    /// The path's segments, decoded.
    pub path: Vec<String>,
    options: BTreeMap<String, String>,
}

impl ServiceUri {
    /// Removes an option and parses its value.
    pub fn take<T: FromStr<Err: Display>>(&mut self, option: &str) -> Result<Option<T>> {
        let value = self.options.remove(option).map(|value| value.parse()).transpose();
        value.map_err(|cause| Error::lasting(format_args!("{self}: option `{option}`: {cause}")))
    }

    /// Removes the options that `wanted` picks by name, to pass them on to a client.
    pub fn take_all(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        self.options.extract_if(.., |name, _| wanted(name)).collect()
    }

    /// Refuses any option that has not been taken, listing the `known` ones.
    pub fn refuse_others(&self, known: &[&str]) -> Result<()> {
        self.options.keys().next().map_or(Ok(()), |option| {
            Err(Error::lasting(format_args!("{self}: unknown option `{option}`; it takes {}", known.join(", "))))
        })
    }
}

impl FromStr for ServiceUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The text may hold a password, so no message quotes it.
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        let invalid = |cause: &dyn Display| {
            Error::lasting(format_args!(
                "the {scheme}:// address is not valid: {cause} (percent-encode any / ? # @ in a password)"
            ))
        };
        let url = Url::parse(text).map_err(|cause| invalid(&cause))?;
        if url.fragment().is_some() || url.path().contains('@') || url.query_pairs().any(|(name, _)| name.contains('@'))
        {
            return Err(invalid(&"it has a stray # or @"));
        }
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let options = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Ok(Self {
            scheme: url.scheme().to_owned(),
            user: Some(url.username()).filter(|user| !user.is_empty()).map(decoded).map(expand).transpose()?,
            password: url.password().map(decoded).map(expand).transpose()?,
            host: url.host_str().filter(|host| !host.is_empty()).ok_or_else(|| invalid(&"it has no host"))?.to_owned(),
            port: url.port(),
            path: url.path().split('/').filter(|segment| !segment.is_empty()).map(decoded).collect(),
            options: options
                .map(|(name, value)| Ok((decoded(name), expand(decoded(value))?)))
                .collect::<Result<_>>()?,
        })
    }
}

fn expand(value: String) -> Result<String> {
    match value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => std::env::var(name)
            .map_err(|_| Error::lasting(format_args!("the environment variable {name} is not set to text"))),
        None => Ok(value),
    }
}

impl Display for ServiceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.host)?;
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        self.path.iter().try_for_each(|segment| write!(f, "/{segment}"))
    }
}

impl fmt::Debug for ServiceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
