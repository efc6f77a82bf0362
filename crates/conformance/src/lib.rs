//! Test suites that hold a Sluiceway source or sink to its contract. The built-in connectors pass them, and yours can.
//!
//! Implement [`SourceFixture`] or [`SinkFixture`] for a fresh topic, table or folder, using the service's own client.
//! Then [`source_tests!`] or [`sink_tests!`] makes a test of each check, with a new fixture for each:
//!
//! ```
//! # use sluiceway_conformance::{Row, SinkFixture};
//! # use sluiceway_connector::Sink;
//! # struct Table;
//! # impl Table {
//! #     fn create() -> Self { Self }
//! #     fn my_sink(&self) -> Box<dyn Sink<Row>> { unimplemented!() }
//! #     fn select_all(&self) -> Vec<Row> { unimplemented!() }
//! # }
//! impl SinkFixture for Table {
//!     fn sink(&self) -> Box<dyn Sink<Row>> {
//!         self.my_sink()
//!     }
//!
//!     fn read_back(&self) -> Vec<Row> {
//!         self.select_all()
//!     }
//! }
//!
//! sluiceway_conformance::sink_tests!(Table::create(), #[ignore = "needs a database"]);
//! ```
//!
//! For what is particular to a connector, [`source::Reading`] and [`sink::Run`] drive it as the engine would, and a
//! [`Proxy`] breaks its connections. Everything here reports a failure by panicking.

pub mod sink;
pub mod source;

// For this repository's own tests: it runs a script that no package includes.
#[doc(hidden)]
pub mod services;

mod proxy;
mod row;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub use proxy::Proxy;
pub use row::Row;
pub use sink::SinkFixture;
pub use source::SourceFixture;

/// How long a check waits for something that should happen, unless its fixture says otherwise.
const PATIENCE: Duration = Duration::from_secs(30);

/// `prefix` followed by lower-case letters and digits that no other call gives: a name for a topic, table or slot.
pub fn unique_name(prefix: &str) -> String {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("{prefix}{now:x}p{:x}n{}", std::process::id(), CALLS.fetch_add(1, Ordering::Relaxed))
}

/// Makes a test of each named check in a suite.
#[doc(hidden)]
#[macro_export]
macro_rules! tests {
    ($suite:ident, $fixture:expr, $attributes:tt, $($check:ident)*) => {
        $($crate::tests!(@one $suite, $fixture, $attributes, $check);)*
    };
    (@one $suite:ident, $fixture:expr, [$($attribute:meta)*], $check:ident) => {
        #[test]
        $(#[$attribute])*
        fn $check() {
            $crate::$suite::$check(&$fixture);
        }
    };
}
