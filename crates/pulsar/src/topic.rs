use std::fmt::{self, Debug, Display};
use std::path::PathBuf;
use std::time::Duration;

use sluiceway_connector::{Error, Result, ServiceUri};

/// A persistent topic, partitioned or plain, and how to reach its cluster.
#[derive(Clone, Debug)]
pub struct PulsarTopic {
    pub(crate) service: Address,
    /// `TENANT/NAMESPACE/TOPIC`.
    pub(crate) path: String,
    pub(crate) token: Option<Token>,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) listener: Option<String>,
    pub(crate) tunnel: bool,
    pub(crate) partition_poll: Duration,
}

impl PulsarTopic {
    const OPTIONS: [&str; 6] = ["token", "token_file", "ca", "listener", "tunnel", "partition_poll_ms"];

    /// The topic `TENANT/NAMESPACE/TOPIC` of the cluster at `pulsar://HOST:PORT` or `pulsar+ssl://HOST:PORT`.
    pub fn new(service_url: &str, topic: &str) -> Result<Self> {
        let mut uri: ServiceUri = service_url.parse()?;
        uri.path.extend(topic.trim_start_matches("persistent://").split('/').map(String::from));
        Self::from_uri(uri, &[])
    }

    /// Logs in with a token.
    #[must_use]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token::Text(token.into())), ..self }
    }

    /// Logs in with the token in a file, which is read again whenever a broker asks for a fresh one.
    #[must_use]
    pub fn token_file(self, file: impl Into<PathBuf>) -> Self {
        Self { token: Some(Token::File(file.into())), ..self }
    }

    /// Trusts the authorities in this PEM file in place of the system's. It needs `pulsar+ssl://`.
    #[must_use]
    pub fn ca(self, file: impl Into<PathBuf>) -> Self {
        Self { ca: Some(file.into()), ..self }
    }

    /// Asks for the brokers' addresses on one of their `advertisedListeners`.
    #[must_use]
    pub fn listener(self, name: impl Into<String>) -> Self {
        Self { listener: Some(name.into()), ..self }
    }

    /// Connects only to the service's address, whatever the broker advertises: for one broker behind a forwarded port.
    #[must_use]
    pub fn tunnel(self) -> Self {
        Self { tunnel: true, ..self }
    }

    /// How often to look for new partitions. The default is 5 s.
    #[must_use]
    pub fn partition_poll(self, interval: Duration) -> Self {
        Self { partition_poll: interval.max(Duration::from_millis(100)), ..self }
    }

    /// Reads what is left of a URI once the caller has taken its own options, which are `others`.
    pub(crate) fn from_uri(mut uri: ServiceUri, others: &[&str]) -> Result<Self> {
        if uri.user.is_some() || uri.password.is_some() {
            return Err(Error::lasting("Pulsar takes no user or password; give `?token=${NAME}`").at(uri));
        }
        if uri.path.len() != 3 || uri.path.iter().any(|part| part.is_empty() || part.contains('/')) {
            return Err(Error::lasting("name a persistent topic as TENANT/NAMESPACE/TOPIC").at(uri));
        }
        let topic = Self {
            service: Address::of(&uri)?,
            path: uri.path.join("/"),
            token: uri.take("token")?.map(Token::Text).or(uri.take("token_file")?.map(Token::File)),
            ca: uri.take("ca")?,
            listener: uri.take("listener")?,
            tunnel: uri.take("tunnel")?.unwrap_or(false),
            partition_poll: Duration::ZERO,
        };
        let poll = uri.take("partition_poll_ms")?.unwrap_or(5000);
        uri.refuse_others(&[others, &Self::OPTIONS].concat())?;
        Ok(topic.partition_poll(Duration::from_millis(poll)))
    }

    /// The name by which brokers know it.
    pub(crate) fn full_name(&self) -> String {
        format!("persistent://{}", self.path)
    }
}

impl Display for PulsarTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pulsar{}://{}/{}", if self.service.tls { "+ssl" } else { "" }, self.service, self.path)
    }
}

/// Where a broker or proxy listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) tls: bool,
}

impl Address {
    pub(crate) fn of(uri: &ServiceUri) -> Result<Self> {
        let (tls, usual_port) = match uri.scheme.as_str() {
            "pulsar" => (false, 6650),
            "pulsar+ssl" => (true, 6651),
            _ => return Err(Error::lasting("a Pulsar address starts with pulsar:// or pulsar+ssl://").at(uri)),
        };
        Ok(Self { host: uri.host.clone(), port: uri.port.unwrap_or(usual_port), tls })
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone)]
pub(crate) enum Token {
    Text(String),
    File(PathBuf),
}

impl Token {
    pub(crate) fn read(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.trim().to_owned()),
            Self::File(file) => std::fs::read_to_string(file)
                .map(|text| text.trim().to_owned())
                .map_err(|cause| Error::lasting(format_args!("cannot read the token in {}: {cause}", file.display()))),
        }
    }
}

impl Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
