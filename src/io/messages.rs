//! The format that a broker's URI gives its messages.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Encoder, Error, MessageDecoder, Result, ServiceUri};
use sluiceway_formats::Format;

pub(super) enum MessageFormat {
    Text(Format),
    #[cfg(feature = "avro")]
    Avro(crate::avro::Avro),
}

impl MessageFormat {
    pub(super) fn take(uri: &mut ServiceUri) -> Result<Self> {
        match uri.take::<String>("format")? {
            Some(name) if name.eq_ignore_ascii_case("avro") => Self::avro(uri),
            Some(name) => name.parse().map(Self::Text).map_err(|_| {
                Error::lasting(format_args!("option `format`: unknown format {name:?}; use json, csv, lines or avro"))
            }),
            None => Ok(Self::Text(Format::Json)),
        }
        .map_err(|error| error.at(uri))
    }

    #[cfg(feature = "avro")]
    fn avro(uri: &mut ServiceUri) -> Result<Self> {
        use crate::avro::{Avro, Registry};

        let address = uri.take::<String>("registry")?.ok_or_else(|| Error::lasting("Avro needs `registry=URL`"))?;
        let registry =
            uri.take::<String>("registry_ca")?.into_iter().try_fold(Registry::new(&address)?, Registry::ca)?;
        let subject = uri.take("subject")?.or(uri.path.last().map(|topic| format!("{topic}-value")));
        Ok(Self::Avro(Avro::framed(registry, subject.unwrap_or_default())))
    }

    #[cfg(not(feature = "avro"))]
    fn avro(_: &mut ServiceUri) -> Result<Self> {
        Err(Error::lasting("this program was built without Sluiceway's `avro` feature"))
    }

    pub(super) fn decoder<T: DeserializeOwned>(self) -> Arc<dyn MessageDecoder<T>> {
        match self {
            Self::Text(format) => format.decoder(),
            #[cfg(feature = "avro")]
            Self::Avro(avro) => Arc::new(sluiceway_connector::Payload(avro)),
        }
    }

    pub(super) fn encoder<T: Serialize>(self) -> Arc<dyn Encoder<T>> {
        match self {
            Self::Text(format) => format.encoder(),
            #[cfg(feature = "avro")]
            Self::Avro(avro) => Arc::new(avro),
        }
    }
}
