use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sluiceway_connector::{Error, Result, ServiceUri};

use crate::dialect::Dialect;
use crate::session::Session;

/// Where a database is and how to log in to it. Displaying it shows neither the login nor the options.
#[derive(Clone)]
pub struct Database {
    pub(crate) dialect: Dialect,
    host: String,
    pub(crate) port: u16,
    pub(crate) name: String,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    tls: Option<bool>,
    ca: Option<PathBuf>,
    pub(crate) timeout: Duration,
    pub(crate) options: Vec<(String, String)>,
}

impl Database {
    /// The database `name` on a MySQL server.
    #[cfg(feature = "mysql")]
    pub fn mysql(host: &str, name: &str) -> Self {
        Self::new(Dialect::MySql, host, name)
    }

    /// The database `name` on a PostgreSQL server.
    #[cfg(feature = "postgres")]
    pub fn postgres(host: &str, name: &str) -> Self {
        Self::new(Dialect::Postgres, host, name)
    }

    fn new(dialect: Dialect, host: &str, name: &str) -> Self {
        Self {
            dialect,
            host: host.to_owned(),
            port: dialect.either(3306, 5432),
            name: name.to_owned(),
            user: None,
            password: None,
            tls: None,
            ca: None,
            timeout: Duration::from_secs(30),
            options: Vec::new(),
        }
    }

    /// Reads `mysql://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `postgres://` or `postgresql://`.
    ///
    /// It takes the options `tls`, `sslmode`, `ca` and `timeout` (in seconds), and leaves the rest to the client.
    pub fn from_uri(mut uri: ServiceUri) -> Result<Self> {
        let dialect = match uri.scheme.as_str() {
            "mysql" => Dialect::MySql,
            "postgres" | "postgresql" => Dialect::Postgres,
            _ => return Err(Error::lasting("a database's address begins with mysql:// or postgres://").at(uri)),
        };
        let [name] = &uri.path[..] else {
            return Err(Error::lasting("the path must be the name of a database, as in /shop?table=orders").at(uri));
        };
        let mut database = Self::new(dialect, &uri.host, name);
        database.port = uri.port.unwrap_or(database.port);
        database.user = uri.user.take();
        database.password = uri.password.take();
        database.ca = uri.take("ca")?;
        database.tls = uri.take("tls")?.or(match uri.take::<String>("sslmode")?.as_deref() {
            None | Some("allow" | "prefer") => None,
            Some("disable") => Some(false),
            Some("require" | "verify-ca" | "verify-full") => Some(true),
            Some(_) => return Err(Error::lasting("option `sslmode` must be disable or verify-full").at(uri)),
        });
        if let Some(seconds) = uri.take::<NonZeroU32>("timeout")? {
            database.timeout = Duration::from_secs(seconds.get().into());
        }
        database.options = uri.take_all(|_| true);
        Ok(database)
    }

    /// The port, if it is not the server's usual one.
    #[must_use]
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Who logs in.
    #[must_use]
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: Some(user.into()), password: Some(password.into()), ..self }
    }

    /// Whether to use TLS, which is always verified. By default it is on, except to this machine.
    #[must_use]
    pub fn tls(self, on: bool) -> Self {
        Self { tls: Some(on), ..self }
    }

    /// Uses TLS, trusting the certificates in this PEM file instead of the system's.
    #[must_use]
    pub fn ca(self, file: impl Into<PathBuf>) -> Self {
        Self { ca: Some(file.into()), ..self }
    }

    /// How long a statement may take, and how long output that shows at once waits for a server that is away: 30 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Passes one of its URL options to `mysql_async` or `tokio-postgres`.
    #[must_use]
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        self
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn Session>> {
        match self.dialect {
            #[cfg(feature = "mysql")]
            Dialect::MySql => Ok(Box::new(crate::mysql::MySql::open(self)?)),
            #[cfg(feature = "postgres")]
            Dialect::Postgres => Ok(Box::new(crate::postgres::Postgres::open(self)?)),
            #[cfg(not(all(feature = "mysql", feature = "postgres")))]
            other => {
                Err(Error::lasting(format_args!("this program was built without the `{}` feature", other.scheme())))
            }
        }
    }

    /// The host without the brackets that a URI puts around an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    /// The certificates to verify the server with, or `None` for no TLS.
    pub(crate) fn trusted_roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        let local = self.host() == "localhost" || self.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if !self.tls.unwrap_or(self.ca.is_some() || !local) {
            return Ok(None);
        }
        let roots = match &self.ca {
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|cause| Error::lasting(cause).at(file.display()))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        if roots.is_empty() {
            return Err(Error::lasting("there is no certificate to trust; name a PEM file of them with ?ca=FILE"));
        }
        Ok(Some(roots))
    }
}

/// A server that has no TLS, or could not be verified.
pub(crate) fn tls_failure(cause: impl fmt::Display) -> Error {
    Error::lasting(format_args!(
        "TLS failed: {cause}; name the server's authority with ?ca=FILE, or go unencrypted with ?tls=false"
    ))
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}/{}", self.dialect.scheme(), self.host, self.port, self.name)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uses_tls(uri: &str) -> bool {
        let database = Database::from_uri(uri.parse().unwrap()).unwrap();
        !matches!(database.trusted_roots(), Ok(None))
    }

    #[test]
    fn tls_is_on_by_default_except_to_this_machine() {
        assert!(uses_tls("mysql://db.example/shop"));
        assert!(uses_tls("postgres://db.example/shop?sslmode=prefer"));
        assert!(uses_tls("postgres://localhost/shop?sslmode=require"));
        assert!(!uses_tls("mysql://db.example/shop?tls=false"));
        assert!(!uses_tls("postgres://127.0.0.1/shop"));
        assert!(!uses_tls("postgres://[::1]/shop"));
    }
}
