//! The suite for sinks. Each function is one check, and needs a fresh fixture.
//!
//! The checks hold a sink to the `Support` that it states. One that has only a writer must refuse to open a publisher.

mod checks;
mod run;

use std::time::Duration;

use sluiceway_connector::Sink;

pub use checks::*;
pub use run::{Pending, Run};

use crate::{PATIENCE, Row};

/// A fresh, empty place to write to, such as a topic or a table.
pub trait SinkFixture {
    /// The sink under test, writing to this place. Each call stands for a new process.
    fn sink(&self) -> Box<dyn Sink<Row>>;

    /// All that a reader of the place can see, in order, by the service's own client.
    ///
    /// It is called many times. If reading consumes, as from a queue, keep what earlier calls took.
    fn read_back(&self) -> Vec<Row>;

    /// Whether only the rows of one [key](Row::key) stay in order, as in a topic with several partitions.
    fn partitioned(&self) -> bool {
        false
    }

    /// More rows than the sink can send in one request.
    fn large_commit_rows(&self) -> u64 {
        70_000
    }

    /// How long to wait for something that should happen.
    fn patience(&self) -> Duration {
        PATIENCE
    }
}

/// Makes a test of each check in [`sink`](crate::sink), from an expression that gives a fresh [`SinkFixture`] and any
/// attributes for the tests: `sink_tests!(Table::create(), #[ignore = "needs a database"])`.
#[macro_export]
macro_rules! sink_tests {
    ($fixture:expr $(, #[$attribute:meta])* $(,)?) => {
        $crate::tests!(sink, $fixture, [$($attribute)*],
            writer_delivers_in_order
            writer_shows_output_at_once
            writer_keeps_earlier_output
            writer_keeps_awkward_text
            publisher_delivers_in_order
            publisher_keeps_awkward_text
            publisher_takes_a_large_commit
            a_repeated_commit_is_harmless
            a_stale_publisher_doubles_nothing
            an_older_checkpoint_is_refused
            a_fresh_slot_skips_nothing
        );
    };
}
