//! Where records come from and go: locations named by the user, and the host program's own memory.

mod channel;
mod collect;
mod formats;
mod generator;
mod iter;
mod location;
#[cfg(any(feature = "kafka", feature = "pulsar", feature = "rabbitmq"))]
mod messages;

use sluiceway_connector::Split;

pub use self::channel::Feed;
pub(crate) use self::channel::channel;
pub use self::collect::Collected;
pub use self::generator::{Generator, Random};
pub(crate) use self::iter::IterSource;
pub use self::location::Location;

/// What a record in memory counts as, where the engine asks for so many bytes of input.
const NOMINAL_RECORD_BYTES: usize = 64;

fn records_in(bytes: usize) -> usize {
    bytes.div_ceil(NOMINAL_RECORD_BYTES)
}

/// The one split of a source in memory.
fn only_split(name: &str) -> [Split; 1] {
    [Split { name: name.to_owned(), unit: "record" }]
}
