//! Where a topic is and how to log in, and the librdkafka settings that follow from that.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use sluiceway_connector::{Error, Result, ServiceUri};

const DEFAULT_PORT: u16 = 9092;

/// Options that a guarantee rests on, each with what to tell a user who sets it.
const RESERVED: &[(&[&str], &str)] = &[
    (&["group.id"], "name the source's group with `group`"),
    (&["auto.offset.reset"], "choose where to begin with `start`, and accept deleted messages with `allow_gaps`"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        "offsets are committed only once a checkpoint holds them",
    ),
    (&["isolation.level"], "messages of aborted transactions are never read"),
    (&["enable.partition.eof"], "the source must know when it has caught up"),
    (&["transactional.id"], "each run of a job has its own"),
    (
        &["enable.idempotence", "request.required.acks", "queuing.strategy", "delivery.report.only.error"],
        "messages could be lost, doubled or reordered",
    ),
];

/// librdkafka's second names for options. Settings reach it in no fixed order, so each must go by one name.
const ALIASES: &[(&str, &str)] = &[
    ("acks", "request.required.acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// How a password is proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sasl {
    /// `PLAIN`, which sends the password itself, and so belongs inside TLS.
    Plain,
    /// `SCRAM-SHA-256`.
    ScramSha256,
    /// `SCRAM-SHA-512`.
    ScramSha512,
}

/// A topic and the way to its brokers. Displaying it shows neither the login nor the options.
#[derive(Clone)]
pub struct Topic {
    brokers: String,
    name: String,
    tls: bool,
    /// What the methods below have set. The user's own `options` override it.
    security: BTreeMap<&'static str, String>,
    options: BTreeMap<String, String>,
}

impl Topic {
    /// The topic `name`, found through `brokers`: one or more `HOST:PORT`, separated by commas.
    pub fn new(brokers: impl Into<String>, name: impl Into<String>) -> Self {
        let (security, options) = Default::default();
        Self { brokers: brokers.into(), name: name.into(), tls: false, security, options }
    }

    /// Connects by TLS, checking the broker's name and certificate against the system's roots.
    #[must_use]
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    /// Connects by TLS, trusting only the authorities in this PEM file.
    #[must_use]
    pub fn ca(mut self, file: impl AsRef<Path>) -> Self {
        self.security.insert("ssl.ca.location", file.as_ref().display().to_string());
        self.tls()
    }

    /// Logs in with a password.
    #[must_use]
    pub fn login(mut self, sasl: Sasl, user: impl Into<String>, password: impl Into<String>) -> Self {
        let mechanism = match sasl {
            Sasl::Plain => "PLAIN",
            Sasl::ScramSha256 => "SCRAM-SHA-256",
            Sasl::ScramSha512 => "SCRAM-SHA-512",
        };
        self.security.extend([
            ("sasl.mechanism", mechanism.to_owned()),
            ("sasl.username", user.into()),
            ("sasl.password", password.into()),
        ]);
        self
    }

    /// Sets one of librdkafka's own options. One that is unknown, or would break a guarantee, fails the job at start.
    #[must_use]
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        // librdkafka takes a topic's options with or without this prefix, and has global ones that begin with it.
        let name = name.strip_prefix("topic.").filter(|rest| !is_global(rest)).unwrap_or(&name);
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        self.options.insert(name.to_owned(), value.into());
        self
    }

    /// Takes what is left of a URI once the source or sink has taken its `own` options.
    pub(crate) fn from_uri(mut uri: ServiceUri, own: &[&str]) -> Result<Self> {
        let [name] = uri.path.as_slice() else {
            return Err(Error::lasting(format_args!("{uri}: name one topic, as in kafka://HOST:PORT/TOPIC")));
        };
        let mut topic = Self::new(format!("{}:{}", uri.host, uri.port.unwrap_or(DEFAULT_PORT)), name);
        topic.tls = uri.take("tls")?.unwrap_or(false);
        if let Some(file) = uri.take::<PathBuf>("ca")? {
            topic = topic.ca(file);
        }
        match (&uri.user, &uri.password) {
            (Some(user), Some(password)) => topic = topic.login(Sasl::ScramSha512, user, password),
            (None, None) => {}
            _ => return Err(Error::lasting(format_args!("{uri}: a login needs both parts, as in USER:PASSWORD@"))),
        }
        let passed_on = |name: &str| name.contains('.') || ["acks", "debug", "partitioner", "retries"].contains(&name);
        for (name, value) in uri.take_all(passed_on) {
            topic = topic.option(name, value);
        }
        uri.refuse_others(&[own, &["format", "tls", "ca", "and librdkafka's own"]].concat())?;
        Ok(topic)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// What a checkpoint refers to, whichever brokers it is reached through.
    pub(crate) fn identity(&self) -> String {
        format!("Kafka topic {}", self.name)
    }

    /// The user's value for a numeric option. librdkafka itself refuses one that is no number.
    pub(crate) fn number(&self, option: &str) -> Option<usize> {
        self.options.get(option)?.parse().ok()
    }

    /// The settings of a client: `defaults`, overridden by the user's options, none of which is reserved.
    pub(crate) fn config(&self, defaults: &[(&str, &dyn fmt::Display)]) -> Result<ClientConfig> {
        self.check()?;
        let protocol = match (self.security.contains_key("sasl.username"), self.tls) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("security.protocol", protocol)
            .set("client.id", "sluiceway")
            .set("allow.auto.create.topics", "false")
            .set("topic.metadata.propagation.max.ms", "5000")
            .set("reconnect.backoff.max.ms", "2000");
        if !self.options.contains_key("ssl.ca.pem") {
            // The OpenSSL that is linked in does not know where this system keeps its roots.
            config.set("ssl.ca.location", "probe");
        }
        config.extend(defaults.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.extend(self.security.iter().map(|(name, value)| (name.to_string(), value.clone())));
        config.extend(self.options.clone());
        let debug = self.options.contains_key("debug");
        config.set_log_level(if debug { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&self.name.len()) || !self.name.bytes().all(legal) {
            return Err(Error::lasting(
                "a topic's name is 1 to 249 ASCII letters, digits, dots, hyphens and underscores",
            ));
        }
        for (names, why) in RESERVED {
            if let Some(name) = names.iter().find(|name| self.options.contains_key(**name)) {
                return Err(Error::lasting(format_args!("the option `{name}` cannot be set: {why}")));
            }
        }
        Ok(())
    }
}

fn is_global(after_topic_prefix: &str) -> bool {
    after_topic_prefix.starts_with("metadata.") || after_topic_prefix == "blacklist"
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}/{}", self.brokers, self.name.escape_debug())
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
