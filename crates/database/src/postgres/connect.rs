//! Logging in to PostgreSQL, and what its errors mean.

use std::error::Error as _;
use std::io;
use std::iter::successors;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use sluiceway_connector::{Error, Result};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::DbError;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Database;
use crate::database::tls_failure;
use crate::session::Failure;

/// The first bounds how long a frozen process keeps its locks. The last makes a commit outlive a crash.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '60s'; SET TIME ZONE 'UTC'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// The connection is served by a task on the current runtime.
pub(crate) async fn connect(database: &Database) -> Result<Client> {
    let mut config = config(database)?;
    let roots = database.trusted_roots()?;
    let connecting = async {
        let client = if let Some(roots) = roots {
            let (client, connection) = config.ssl_mode(SslMode::Require).connect(tls(roots)?).await?;
            tokio::spawn(connection);
            client
        } else {
            let (client, connection) = config.ssl_mode(SslMode::Disable).connect(NoTls).await?;
            tokio::spawn(connection);
            client
        };
        client.batch_execute(SETTINGS).await?;
        Ok::<_, Failure>(client)
    };
    Ok(connecting.await?)
}

fn tls(roots: Vec<CertificateDer<'_>>) -> Result<MakeRustlsConnect> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::lasting)?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(store).with_no_client_auth()))
}

fn config(database: &Database) -> Result<Config> {
    // The client takes options by name only in a connection string.
    let mut passed = String::from("application_name=sluiceway");
    for (name, value) in &database.options {
        if !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') || name == "sslmode" {
            return Err(Error::lasting(format_args!("unknown option `{}`", name.escape_debug())));
        }
        passed += &format!(" {name}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
    }
    let mut config: Config = passed.parse().map_err(|error| Error::lasting(causes(&error)))?;
    config.host(database.host()).port(database.port).dbname(&database.name);
    if let Some(user) = &database.user {
        config.user(user);
    }
    if let Some(password) = &database.password {
        config.password(password);
    }
    Ok(config)
}

fn causes(error: &tokio_postgres::Error) -> String {
    successors(error.source(), |&cause| cause.source())
        .fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(error) = error.as_db_error() {
            return server_failure(error);
        }
        let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        // The client gives no kind for a server without TLS.
        let in_handshake = error.to_string().contains("TLS");
        Self::Other(match (io, error.source()) {
            (Some(cause), _) if !in_handshake || cause.kind() != io::ErrorKind::InvalidData => Error::passing(cause),
            (_, Some(cause)) if in_handshake => tls_failure(cause),
            _ if error.is_closed() => Error::passing(error),
            _ => Error::lasting(causes(&error)),
        })
    }
}

fn server_failure(error: &DbError) -> Failure {
    let message = error.message().replace(['\n', '\r'], " ");
    let state = error.code().code();
    match (state, state.get(..2)) {
        // Too large for an index; a key twice in one statement, bad data, a constraint, a trigger.
        ("54000", _) | (_, Some("21" | "22" | "23" | "27" | "P0")) => Failure::Refused(message),
        ("08P01", _) => Error::lasting(message).into(),
        // A lock wait, read-only during a failover, idle; the connection, a deadlock, resources, a shutdown.
        ("55P03" | "25006" | "25P03", _) | (_, Some("08" | "40" | "53" | "57")) => Error::passing(message).into(),
        _ => Error::lasting(message).into(),
    }
}
