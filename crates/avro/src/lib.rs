//! Avro messages, in a schema registry's framing or bare.
//!
//! ```no_run
//! use sluiceway_avro::{Avro, Registry};
//!
//! let orders = Avro::framed(Registry::new("https://jobs:${PASSWORD}@registry.example")?, "orders-value");
//! # Ok::<(), sluiceway_connector::Error>(())
//! ```

mod read;
mod registry;
mod schema;
mod write;

use std::sync::{Arc, Mutex, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluiceway_connector::{Cause, Decoder, Encoder, Result};
use sluiceway_formats::Datum;

pub use self::read::Parsed;
pub use self::registry::Registry;
use self::schema::Schemas;

/// Starts a framed message. The id of its schema follows, in four bytes.
const MAGIC: u8 = 0;

/// A [`Decoder`] and an [`Encoder`] of Avro. Fields go by name, so a type may have fewer or more than a message.
pub struct Avro(Framing);

enum Framing {
    Bare(Arc<Schemas>),
    Registered {
        registry: Box<Registry>,
        subject: String,
        /// The text of the schema to write, unless that is the subject's newest.
        own: Option<String>,
        written: OnceLock<(u32, Arc<Schemas>)>,
        /// A registry may refuse workers that register one schema at the same moment.
        asking: Mutex<()>,
    },
}

impl Avro {
    /// Messages that start with the id of their schema. It writes with the newest schema of `subject`.
    pub fn framed(registry: Registry, subject: impl Into<String>) -> Self {
        Self::registered(registry, subject.into(), None)
    }

    /// [`framed`](Self::framed), but it writes with this schema, which it registers under `subject`.
    pub fn framed_with(registry: Registry, subject: impl Into<String>, schema: &str) -> Result<Self> {
        Schemas::parse(schema, &[])?;
        Ok(Self::registered(registry, subject.into(), Some(schema.to_owned())))
    }

    fn registered(registry: Registry, subject: String, own: Option<String>) -> Self {
        let (written, asking) = Default::default();
        Self(Framing::Registered { registry: Box::new(registry), subject, own, written, asking })
    }

    /// Messages that all have this schema, and do not name it.
    pub fn bare(schema: &str) -> Result<Self> {
        Schemas::parse(schema, &[]).map(|schemas| Self(Framing::Bare(schemas)))
    }

    /// Parses a message, for a record whose type is not known until the program runs.
    pub fn read(&self, bytes: &[u8]) -> Result<Parsed, Cause> {
        match (&self.0, bytes) {
            (Framing::Bare(schemas), _) => Parsed::new(Arc::clone(schemas), bytes),
            (Framing::Registered { registry, .. }, &[MAGIC, a, b, c, d, ref body @ ..]) => {
                Parsed::new(registry.schema(u32::from_be_bytes([a, b, c, d]))?, body)
            }
            _ => Err("it does not start with a zero and a schema's id, as a registry's messages do".into()),
        }
    }

    /// Appends such a record as a message.
    pub fn write(&self, record: Datum<'_>, out: &mut Vec<u8>) -> Result<(), Cause> {
        let schemas = match &self.0 {
            Framing::Bare(schemas) => schemas,
            Framing::Registered { registry, subject, own, written, asking } => {
                let _turn = written.get().is_none().then(|| asking.lock());
                let (id, schemas) = match written.get() {
                    Some(known) => known,
                    None => registry.for_writing(subject, own.as_deref()).map(|found| written.get_or_init(|| found))?,
                };
                out.push(MAGIC);
                out.extend(id.to_be_bytes());
                schemas
            }
        };
        Ok(write::Writer { schemas, out }.value(record, &schemas.root)?)
    }
}

impl<T: DeserializeOwned> Decoder<T> for Avro {
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause> {
        let parsed = self.read(bytes)?;
        Datum::decode(|| parsed.datum())
    }
}

/// A record is written as its JSON would be, so NaN is null.
impl<T: Serialize> Encoder<T> for Avro {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.write((&serde_json::to_value(record)?).into(), out)
    }
}
