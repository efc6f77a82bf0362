//! The suite for sources. Each function is one check, and needs a fresh fixture.
//!
//! The checks follow the source's `SourceInfo`, so run them on each of its kinds, such as finite and endless.

mod checks;
mod reading;

use std::time::Duration;

use sluiceway_connector::Source;

pub use checks::*;
pub use reading::{Answer, Reading, SplitLog};

use crate::{PATIENCE, Row};

/// A fresh, empty place to read from, such as a topic or a folder.
pub trait SourceFixture {
    /// The source under test, reading this place from its start.
    fn source(&self) -> Box<dyn Source<Row>>;

    /// Adds records to a split with the service's own client, and returns once they can be read.
    ///
    /// For a finite source it is called only before the first open.
    fn append(&self, split: usize, records: &[Vec<u8>]);

    /// How many splits the place has, even while they are empty. Give it several if it can have them.
    fn splits(&self) -> usize {
        1
    }

    /// The bytes that the source decodes into this row. JSON by default.
    fn encode(&self, row: &Row) -> Vec<u8> {
        row.to_json()
    }

    /// Records that the source cannot decode.
    fn bad_records(&self) -> Vec<Vec<u8>> {
        [&br#"{"text":"x","id":12ab"#[..], b"{\"id\":1,\"text\":\"\xff\xfe\"}", br#"{"id":"one","text":""}"#]
            .map(Vec::from)
            .into()
    }

    /// More bytes than the source fetches ahead of its reader.
    fn backlog_bytes(&self) -> usize {
        8 << 20
    }

    /// How long to wait for something that should happen.
    fn patience(&self) -> Duration {
        PATIENCE
    }
}

/// Makes a test of each check in [`source`](crate::source), from an expression that gives a fresh [`SourceFixture`]
/// and any attributes for the tests: `source_tests!(Topic::create(), #[ignore = "needs a broker"])`.
#[macro_export]
macro_rules! source_tests {
    ($fixture:expr $(, #[$attribute:meta])* $(,)?) => {
        $crate::tests!(source, $fixture, [$($attribute)*],
            reads_every_record_in_order
            reads_awkward_text
            resumes_from_any_position
            resumes_after_a_completed_checkpoint
            settles_only_after_its_backlog
            settles_when_empty
            wakes_for_new_records_and_otherwise_rests
            keeps_bad_records_whole
            an_unread_split_starves_no_other
            stops_promptly_when_dropped
        );
    };
}
