use std::fmt;
use std::path::PathBuf;

use lapin::tcp::OwnedTLSConfig;
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{Connection, ConnectionProperties};
use sluiceway_connector::{Error, Result, ServiceUri};

use crate::client::{explain, short};

/// The URI options that go to the client.
pub(crate) const CLIENT_OPTIONS: [&str; 5] =
    ["heartbeat", "frame_max", "channel_max", "connection_timeout", "auth_mechanism"];

/// Where a broker is and how to log in to it. Displaying it shows neither the login nor the options.
#[derive(Clone)]
pub struct Broker {
    host: String,
    port: Option<u16>,
    pub(crate) vhost: String,
    login: AMQPUserInfo,
    tls: bool,
    ca: Option<PathBuf>,
    options: Vec<(String, String)>,
}

impl Broker {
    /// The virtual host `/` on `host`, as `guest` and without TLS.
    pub fn new(host: impl Into<String>) -> Self {
        let (host, vhost, login) = (host.into(), "/".to_owned(), AMQPUserInfo::default());
        Self { host, port: None, vhost, login, tls: false, ca: None, options: Vec::new() }
    }

    /// The port, if it is not 5672, or 5671 with TLS.
    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// The virtual host.
    #[must_use]
    pub fn vhost(self, vhost: impl Into<String>) -> Self {
        Self { vhost: vhost.into(), ..self }
    }

    /// Who logs in.
    #[must_use]
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: AMQPUserInfo { username: user.into(), password: password.into() }, ..self }
    }

    /// Uses TLS, verified against the system's certificates.
    #[must_use]
    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// Uses TLS, trusting the certificates in this PEM file as well as the system's.
    #[must_use]
    pub fn ca(self, file: impl Into<PathBuf>) -> Self {
        Self { ca: Some(file.into()), ..self.tls() }
    }

    /// Passes an option to `lapin`: `heartbeat`, `frame_max`, `channel_max`, `connection_timeout` or `auth_mechanism`.
    #[must_use]
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        self
    }

    /// Takes the rest of a URI from which the caller has taken its `own` options.
    pub(crate) fn from_uri(mut uri: ServiceUri, own: &[&str]) -> Result<Self> {
        let mut broker = Self::new(&uri.host);
        broker.port = uri.port;
        broker.ca = uri.take("ca")?;
        broker.tls = match (uri.scheme.as_str(), &broker.ca) {
            ("amqps", _) => true,
            ("amqp", None) => false,
            ("amqp", Some(_)) => return Err(Error::lasting("option `ca` needs amqps://").at(uri)),
            _ => return Err(Error::lasting("a broker's address begins with amqp:// or amqps://").at(uri)),
        };
        match &uri.path[..] {
            [] => {}
            [vhost] => broker.vhost.clone_from(vhost),
            _ => return Err(Error::lasting("the path is a virtual host, with any / in it written %2f").at(uri)),
        }
        if let Some(username) = uri.user.take() {
            broker.login = AMQPUserInfo { username, password: uri.password.take().unwrap_or_default() };
        }
        broker.options = uri.take_all(|name| CLIENT_OPTIONS.contains(&name));
        uri.refuse_others(&[own, &["ca"], &CLIENT_OPTIONS].concat())?;
        Ok(broker)
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        let uri = AMQPUri {
            scheme: self.scheme(),
            authority: AMQPAuthority {
                userinfo: self.login.clone(),
                host: self.host.trim_matches(['[', ']']).to_owned(),
                port: self.port_or_default(),
            },
            vhost: short("virtual host", &self.vhost)?.into(),
            query: self.client_options()?,
        };
        if self.tls {
            // The client uses the program's provider. This fails only if one has been chosen already.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        let read =
            |file: &PathBuf| std::fs::read_to_string(file).map_err(|cause| Error::lasting(cause).at(file.display()));
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.ca.as_ref().map(read).transpose()? };
        let properties = ConnectionProperties::default().with_connection_name("sluiceway".into());
        let runtime = lapin::runtime::default_runtime().map_err(explain)?;
        Connection::connect_uri_with_config(uri, properties, tls, runtime).await.map_err(explain)
    }

    fn client_options(&self) -> Result<AMQPQueryString> {
        // The broker's own heartbeat would leave a dead connection unnoticed for minutes.
        let mut query = AMQPQueryString { heartbeat: Some(10), ..AMQPQueryString::default() };
        for (name, value) in &self.options {
            let invalid = || Error::lasting(format_args!("option `{name}` cannot be {value:?}"));
            match name.as_str() {
                "heartbeat" => query.heartbeat = Some(value.parse().map_err(|_| invalid())?),
                "frame_max" => query.frame_max = Some(value.parse().map_err(|_| invalid())?),
                "channel_max" => query.channel_max = Some(value.parse().map_err(|_| invalid())?),
                "connection_timeout" => query.connection_timeout = Some(value.parse().map_err(|_| invalid())?),
                "auth_mechanism" => query.auth_mechanism = Some(value.parse().map_err(|_| invalid())?),
                _ => return Err(Error::lasting(format_args!("unknown option `{name}`"))),
            }
        }
        Ok(query)
    }

    fn scheme(&self) -> AMQPScheme {
        if self.tls { AMQPScheme::AMQPS } else { AMQPScheme::AMQP }
    }

    fn port_or_default(&self) -> u16 {
        self.port.unwrap_or(self.scheme().default_port())
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}/{}", self.scheme(), self.host, self.port_or_default(), self.vhost.replace('/', "%2f"))
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
