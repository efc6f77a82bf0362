//! Logging in to MySQL, and what its errors mean.

use std::io;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, IoError, Opts, OptsBuilder, ServerError, SslOpts};
use sluiceway_connector::{Error, Result};
use url::form_urlencoded;

use crate::Database;
use crate::database::tls_failure;
use crate::session::Failure;

/// Makes the server's own settings irrelevant. `wait_timeout` bounds how long a frozen process keeps its locks.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN', \
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', wait_timeout = 60";

/// The client's options that would compete with `tls` and `ca`.
const TLS_OPTIONS: [&str; 4] = ["require_ssl", "verify_ca", "verify_identity", "built_in_roots"];

pub(crate) async fn connect(database: &Database) -> Result<Conn> {
    let connecting = async |options| {
        let mut connection = Conn::new(options).await?;
        connection.query_drop(SETTINGS).await?;
        Ok::<_, Failure>(connection)
    };
    Ok(connecting(options(database)?).await?)
}

fn options(database: &Database) -> Result<OptsBuilder> {
    if let Some((name, _)) = database.options.iter().find(|(name, _)| TLS_OPTIONS.contains(&name.as_str())) {
        return Err(Error::lasting(format_args!("option `{name}` is not used; set TLS with `tls` and `ca`")));
    }
    // The client takes options by name only in a URL. Left to itself, it would move to the server's Unix socket.
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("prefer_socket", "false").extend_pairs(&database.options);
    let passed = Opts::from_url(&format!("mysql://host/?{}", query.finish())).map_err(Error::lasting)?;
    let tls = database.trusted_roots()?.map(|roots| {
        // The client uses the program's provider. This fails only if one has been chosen already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let roots = roots.iter().map(|root| root.to_vec().into()).collect();
        SslOpts::default().with_root_certs(roots).with_disable_built_in_roots(true)
    });
    Ok(OptsBuilder::from_opts(passed)
        .ip_or_hostname(database.host())
        .tcp_port(database.port)
        .db_name(Some(&database.name))
        .user(database.user.as_ref())
        .pass(database.password.as_ref())
        .ssl_opts(tls))
}

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::Error::{Driver, Io, Server};
        Self::Other(match error {
            Server(error) => return server_failure(&error),
            Io(IoError::Tls(cause)) => tls_failure(cause),
            Io(IoError::Io(cause)) if is_tls(&cause) => tls_failure(cause),
            Driver(DriverError::NoClientSslFlagFromServer) => tls_failure("the server does not offer it"),
            Io(IoError::Io(cause)) => Error::passing(cause),
            // A server that drops an idle connection says why, out of turn.
            Driver(cause @ (DriverError::ConnectionClosed | DriverError::PacketOutOfOrder)) => Error::passing(cause),
            other => Error::lasting(other),
        })
    }
}

fn is_tls(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
}

fn server_failure(ServerError { code, message, state }: &ServerError) -> Failure {
    let message = message.replace(['\n', '\r'], " ");
    match (code, state.get(..2)) {
        (1242, _) => Failure::Refused("a row with another key has its value in a unique column".to_owned()),
        // Cut data, a missing default, a foreign character, a row too large, no partition, a CHECK.
        (1265 | 1364 | 1366 | 1118 | 1526 | 3819, _) | (_, Some("22" | "23" | "45")) => Failure::Refused(message),
        (1153, _) => Error::lasting(message).into(),
        // Too many connections, a lock wait, read-only during a failover, interrupted, killed, offline, idle.
        (1040 | 1203 | 1205 | 1290 | 1836 | 1317 | 1927 | 3032 | 3169 | 4031, _) | (_, Some("08" | "40")) => {
            Error::passing(message).into()
        }
        _ => Error::lasting(message).into(),
    }
}
