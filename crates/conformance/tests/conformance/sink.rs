use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sluiceway_conformance::{Row, SinkFixture};
use sluiceway_connector::{
    Cause, Commit, Destination, Encoder, Error, Output, Publisher, Result, Sink, SinkContext, Support, Writer,
};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Reorders,
    WaitsForAFlush,
    ClearsOnResume,
    TrimsText,
    CapsACommit,
    StoresNoCount,
    CachesItsCount,
    AcceptsAnyCount,
    SharesOneCount,
}

/// A table in memory, with a count for each slot.
#[derive(Clone)]
struct Table {
    support: Support,
    fault: Option<Fault>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    rows: Vec<Row>,
    counts: HashMap<String, u64>,
}

impl Table {
    fn promising(support: Support) -> Self {
        Self { support, fault: None, state: Arc::default() }
    }

    fn with(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::promising(Support::ExactlyOnce) }
    }

    fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    fn connect(&self, cx: &SinkContext) -> Box<Connection> {
        let slot = if self.has(Fault::SharesOneCount) { String::new() } else { cx.slot.clone() };
        Box::new(Connection { table: self.clone(), slot, unsent: Vec::new(), last_count: None })
    }

    fn rows(&self, output: &Output) -> Vec<Row> {
        let mut rows: Vec<_> = output.iter().map(|record| Row::from_json(record.value)).collect();
        match self.fault {
            Some(Fault::Reorders) => rows.reverse(),
            Some(Fault::TrimsText) => rows.iter_mut().for_each(|row| row.text = row.text.trim().into()),
            Some(Fault::CapsACommit) => rows.truncate(1000),
            _ => {}
        }
        rows
    }
}

impl SinkFixture for Table {
    fn sink(&self) -> Box<dyn Sink<Row>> {
        Box::new(self.clone())
    }

    fn read_back(&self) -> Vec<Row> {
        self.state.lock().unwrap().rows.clone()
    }

    fn large_commit_rows(&self) -> u64 {
        2000
    }

    fn patience(&self) -> Duration {
        Duration::from_millis(100)
    }
}

impl Encoder<Row> for Table {
    fn encode(&self, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(serde_json::to_writer(out, row)?)
    }
}

impl Destination for Table {
    fn name(&self) -> String {
        "memory".into()
    }

    fn prepare(&self, _: &SinkContext) -> Result<Support> {
        Ok(self.support.clone())
    }

    fn writer(&self, cx: &SinkContext) -> Result<Box<dyn Writer>> {
        if self.has(Fault::ClearsOnResume) && cx.overwrite {
            self.state.lock().unwrap().rows.clear();
        }
        Ok(self.connect(cx))
    }

    fn publisher(&self, cx: &SinkContext) -> Result<Box<dyn Publisher>> {
        match &self.support {
            Support::AtLeastOnce(why) => Err(Error::lasting(why)),
            _ => Ok(self.connect(cx)),
        }
    }
}

struct Connection {
    table: Table,
    slot: String,
    unsent: Vec<Row>,
    last_count: Option<u64>,
}

impl Writer for Connection {
    fn write(&mut self, output: &Output) -> Result<()> {
        self.unsent.extend(self.table.rows(output));
        if self.table.has(Fault::WaitsForAFlush) { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.table.state.lock().unwrap().rows.append(&mut self.unsent);
        Ok(())
    }
}

impl Publisher for Connection {
    fn publish(&mut self, commit: &Commit<'_>) -> Result<u64> {
        let table = &self.table;
        let mut state = table.state.lock().unwrap();
        let stored = state.counts.get(&self.slot).copied();
        let skip = match table.fault {
            _ if table.support != Support::ExactlyOnce => 0,
            Some(Fault::StoresNoCount) => 0,
            Some(Fault::CachesItsCount) => commit.already_published(self.last_count.or(stored))?,
            Some(Fault::AcceptsAnyCount) => commit.already_published(stored).unwrap_or(usize::MAX),
            _ => commit.already_published(stored)?,
        };
        state.rows.extend(table.rows(commit.output).into_iter().skip(skip));
        state.counts.insert(self.slot.clone(), commit.end());
        self.last_count = Some(commit.end());
        Ok(0)
    }
}

mod exactly_once {
    use super::*;
    sluiceway_conformance::sink_tests!(Table::promising(Support::ExactlyOnce));
}

mod identical_repeats {
    use super::*;
    sluiceway_conformance::sink_tests!(Table::promising(Support::IdenticalRepeats("it stores no count".into())));
}

mod at_least_once {
    use super::*;
    sluiceway_conformance::sink_tests!(Table::promising(Support::AtLeastOnce("it is a stream".into())));
}

crate::catches! { sink, Table::with;
    catches_reordered_writes: Reorders, writer_delivers_in_order, "after a flush";
    catches_reordered_commits: Reorders, publisher_delivers_in_order, "after a commit";
    catches_held_output: WaitsForAFlush, writer_shows_output_at_once, "with no flush";
    catches_lost_earlier_output: ClearsOnResume, writer_keeps_earlier_output, "after a resumed writer";
    catches_changed_writes: TrimsText, writer_keeps_awkward_text, "writing awkward text";
    catches_changed_commits: TrimsText, publisher_keeps_awkward_text, "publishing awkward text";
    catches_a_cut_commit: CapsACommit, publisher_takes_a_large_commit, "after a large commit";
    catches_a_doubled_commit: StoresNoCount, a_repeated_commit_is_harmless, "after a repeated commit";
    catches_an_unfenced_publisher: CachesItsCount, a_stale_publisher_doubles_nothing, "after a stale commit";
    catches_a_step_back: AcceptsAnyCount, an_older_checkpoint_is_refused, "an older checkpoint was accepted";
    catches_skipped_output: SharesOneCount, a_fresh_slot_skips_nothing, "after a fresh run";
}
