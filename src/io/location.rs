//! From what the user typed to a connector. This is the only module that knows them all.

use std::convert::Infallible;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Error, Result, ServiceUri, Sink};
use sluiceway_formats::Format;

use super::formats;
#[cfg(any(feature = "kafka", feature = "pulsar", feature = "rabbitmq"))]
use super::messages::MessageFormat;
use crate::{Job, Stream};

/// An input or output as the user names it: a path, a glob, `-`, or a connector's URI.
///
/// | URI | feature |
/// | --- | --- |
/// | `kafka://HOST:PORT/TOPIC` | `kafka` |
/// | `pulsar://HOST:PORT/TENANT/NAMESPACE/TOPIC` | `pulsar` |
/// | `amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME` | `rabbitmq` |
/// | `mysql://USER:PASSWORD@HOST:PORT/DB?table=NAME` | `mysql` |
/// | `postgres://USER:PASSWORD@HOST:PORT/DB?table=NAME` | `postgres` |
///
/// A file's name gives its format and compression. Messages are JSON unless the URI has `?format=csv`, or
/// `?format=avro&registry=URL`.
#[derive(Clone, PartialEq, Eq)]
pub struct Location(String);

#[derive(Clone, Copy)]
enum Service {
    Kafka,
    Pulsar,
    RabbitMq,
    MySql,
    Postgres,
}

impl Service {
    fn of(uri: &ServiceUri) -> Result<Self> {
        let unknown = || Error::lasting("expected a path, or a kafka, pulsar, amqp, mysql or postgres URI").at(uri);
        Self::named(&uri.scheme).ok_or_else(unknown)
    }

    fn named(scheme: &str) -> Option<Self> {
        match scheme {
            "kafka" => Some(Self::Kafka),
            "pulsar" | "pulsar+ssl" => Some(Self::Pulsar),
            "amqp" | "amqps" => Some(Self::RabbitMq),
            "mysql" => Some(Self::MySql),
            "postgres" | "postgresql" => Some(Self::Postgres),
            _ => None,
        }
    }

    fn not_built(self, uri: &ServiceUri) -> Error {
        let feature = match self {
            Self::Kafka => "kafka",
            Self::Pulsar => "pulsar",
            Self::RabbitMq => "rabbitmq",
            Self::MySql => "mysql",
            Self::Postgres => "postgres",
        };
        Error::lasting(format_args!("{uri}: this program was built without Sluiceway's `{feature}` feature"))
    }
}

impl Location {
    fn uri(&self) -> Result<Option<ServiceUri>> {
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        // What follows the scheme may hold a password, so a mistyped URI must not become a file's name.
        match self.0.split_once("://").map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains('/')) {
            None if self.lacks_part_of_its_scheme() => {
                Err(Error::lasting("a URI needs `://` after its scheme; for a path, start with `./`"))
            }
            None => Ok(None),
            Some("file") => Err(Error::lasting("give a file by its plain path, without `file://`")),
            Some(scheme) if is_scheme(scheme) => self.0.parse().map(Some),
            Some(scheme) if scheme.starts_with("jdbc:") => Err(Error::lasting("give the URI without `jdbc:`")),
            Some(_) => Err(Error::lasting("a URI must start with its scheme, such as `kafka://`, and nothing before")),
        }
    }

    fn lacks_part_of_its_scheme(&self) -> bool {
        let mut first = self.0.split_once(':').into_iter().chain(self.0.split_once("//"));
        first.any(|(scheme, _)| scheme == "jdbc" || Service::named(&scheme.to_lowercase()).is_some())
    }

    #[allow(unused_mut, reason = "only some features take options")]
    pub(crate) fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        job: &Job,
        fallback: Format,
        follow: bool,
    ) -> Result<Stream<T>> {
        let Some(mut uri) = self.uri()? else {
            let files = formats::source(&self.0, fallback);
            return Ok(job.read_from(if follow { files.follow() } else { files }));
        };
        match Service::of(&uri)? {
            #[cfg(feature = "kafka")]
            Service::Kafka => {
                let decoder = MessageFormat::take(&mut uri)?.decoder();
                Ok(job.read_from(crate::kafka::KafkaSource::from_uri(uri, decoder)?))
            }
            #[cfg(feature = "pulsar")]
            Service::Pulsar => {
                let decoder = MessageFormat::take(&mut uri)?.decoder();
                Ok(job.read_from(crate::pulsar::PulsarSource::from_uri(uri, decoder)?))
            }
            #[cfg(feature = "rabbitmq")]
            Service::RabbitMq => {
                let decoder = MessageFormat::take(&mut uri)?.decoder();
                Ok(job.read_from(crate::rabbitmq::RabbitSource::from_uri(uri, decoder)?))
            }
            Service::MySql | Service::Postgres => Err(Error::lasting("a table can be written, but not read").at(uri)),
            #[allow(unreachable_patterns, reason = "it is reached when a feature is off")]
            service => Err(service.not_built(&uri)),
        }
    }

    #[allow(unused_mut, reason = "only some features take options")]
    pub(crate) fn sink<T: Serialize + 'static>(&self) -> Result<Arc<dyn Sink<T>>> {
        let Some(mut uri) = self.uri()? else { return Ok(Arc::new(formats::sink(&self.0)?)) };
        match Service::of(&uri)? {
            #[cfg(feature = "kafka")]
            Service::Kafka => {
                let encoder = MessageFormat::take(&mut uri)?.encoder();
                Ok(Arc::new(crate::kafka::KafkaSink::from_uri(uri, encoder)?))
            }
            #[cfg(feature = "pulsar")]
            Service::Pulsar => {
                let encoder = MessageFormat::take(&mut uri)?.encoder();
                Ok(Arc::new(crate::pulsar::PulsarSink::from_uri(uri, encoder)?))
            }
            #[cfg(feature = "rabbitmq")]
            Service::RabbitMq => {
                let encoder = MessageFormat::take(&mut uri)?.encoder();
                Ok(Arc::new(crate::rabbitmq::RabbitSink::from_uri(uri, encoder)?))
            }
            #[cfg(feature = "mysql")]
            Service::MySql => Ok(Arc::new(crate::database::TableSink::from_uri(uri)?)),
            #[cfg(feature = "postgres")]
            Service::Postgres => Ok(Arc::new(crate::database::TableSink::from_uri(uri)?)),
            #[allow(unreachable_patterns, reason = "it is reached when a feature is off")]
            service => Err(service.not_built(&uri)),
        }
    }
}

/// It is checked when the job runs, so that clap never echoes a URI with a password in it.
impl FromStr for Location {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl From<&str> for Location {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<String> for Location {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self(path.display().to_string())
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<&Self> for Location {
    fn from(location: &Self) -> Self {
        location.clone()
    }
}

/// Without any login or option.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.uri() {
            Ok(None) => f.write_str(&self.0),
            Ok(Some(uri)) => write!(f, "{uri}"),
            Err(error) => write!(f, "{error}"),
        }
    }
}
