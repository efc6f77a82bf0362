use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use sluiceway_conformance::{Row, SourceFixture};
use sluiceway_connector::{
    Cause, Message, MessageChunk, Read, Reader, Result, Source, SourceContext, SourceInfo, Split, codec,
};

const PARTITIONS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    DropsARecord,
    RestartsIndexes,
    ResumesOneLate,
    ResumesFromTheStart,
    RenamesSplits,
    AcknowledgesAllItRead,
    CatchesUpEarly,
    NeverCatchesUp,
    NeverWakes,
    AlwaysWakes,
    TrimsOriginals,
    ServesSplitsInTurn,
    LeaksItsWaker,
}

/// A broker in memory, which deletes what is acknowledged.
#[derive(Clone, Default)]
struct Topic {
    finite: bool,
    /// Whether it resumes from what was acknowledged rather than from a position.
    queue: bool,
    fault: Option<Fault>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    partitions: [Vec<Vec<u8>>; PARTITIONS],
    acknowledged: Offsets,
    waker: Option<Waker>,
}

type Offsets = [usize; PARTITIONS];

impl Topic {
    fn with(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }
}

impl SourceFixture for Topic {
    fn source(&self) -> Box<dyn Source<Row>> {
        Box::new(self.clone())
    }

    fn append(&self, split: usize, records: &[Vec<u8>]) {
        let mut state = self.state.lock().unwrap();
        state.partitions[split].extend_from_slice(records);
        state.waker.iter().filter(|_| !self.has(Fault::NeverWakes)).for_each(Waker::wake_by_ref);
    }

    fn splits(&self) -> usize {
        PARTITIONS
    }

    fn backlog_bytes(&self) -> usize {
        256 << 10
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(if self.fault.is_some() { 1 } else { 30 })
    }
}

impl Source<Row> for Topic {
    fn info(&self) -> SourceInfo {
        SourceInfo { finite: self.finite, replayable: !self.queue, ..SourceInfo::default() }
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<Row>>> {
        let saved = cx.saved::<Offsets>()?.filter(|_| !self.queue && !self.has(Fault::ResumesFromTheStart));
        let mut state = self.state.lock().unwrap();
        let mut next = saved.unwrap_or(state.acknowledged);
        if self.has(Fault::ResumesOneLate) && next[0] > 0 {
            next[0] += 1;
        }
        let prefix = if self.has(Fault::RenamesSplits) && saved.is_some() { "restored" } else { "partition" };
        let splits = (0..PARTITIONS).map(|number| Split { name: format!("{prefix} {number}"), unit: "offset" });
        state.waker = Some(cx.waker);
        Ok(Box::new(Consumer { topic: self.clone(), splits: splits.collect(), next, checkpoints: Vec::new() }))
    }
}

struct Consumer {
    topic: Topic,
    splits: Vec<Split>,
    next: Offsets,
    checkpoints: Vec<(u64, Offsets)>,
}

impl Reader<Row> for Consumer {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<Row>> {
        let topic = &self.topic;
        let state = topic.state.lock().unwrap();
        let (messages, start) = (&state.partitions[split], self.next[split].max(state.acknowledged[split]));
        state.waker.iter().filter(|_| topic.has(Fault::AlwaysWakes)).for_each(Waker::wake_by_ref);
        if topic.has(Fault::ServesSplitsInTurn) && split > 0 && self.next[0] < state.partitions[0].len() {
            return Ok(Read::Behind);
        }
        if start >= messages.len() || topic.has(Fault::CatchesUpEarly) && start > 0 {
            return Ok(match topic.fault {
                Some(Fault::NeverCatchesUp) => Read::Behind,
                _ if topic.finite => Read::End,
                _ => Read::CaughtUp,
            });
        }

        let mut chunk = MessageChunk::new(Arc::new(decode));
        let mut size = 0;
        for (offset, mut value) in messages.iter().map(Vec::as_slice).enumerate().skip(start) {
            self.next[split] = offset + 1;
            if topic.has(Fault::TrimsOriginals) && !value.ends_with(b"}") {
                value = &value[1..];
            }
            if !(topic.has(Fault::DropsARecord) && offset == 1000) {
                let offset = if topic.has(Fault::RestartsIndexes) { offset - start } else { offset } as u64;
                chunk.push(&Message { value: Some(value), offset, ..Message::default() });
            }
            size += value.len();
            if size >= bytes {
                break;
            }
        }
        Ok(Read::Chunk(Arc::new(chunk)))
    }

    fn position(&mut self, checkpoint: u64) -> Result<Vec<u8>> {
        self.checkpoints.push((checkpoint, self.next));
        codec::encode(&self.next)
    }

    fn checkpoint_completed(&mut self, checkpoint: u64) -> Result<()> {
        let (_, covered) = self.checkpoints.iter().find(|(number, _)| *number == checkpoint).unwrap();
        let acknowledged = if self.topic.has(Fault::AcknowledgesAllItRead) { self.next } else { *covered };
        self.topic.state.lock().unwrap().acknowledged = acknowledged;
        Ok(())
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if !self.topic.has(Fault::LeaksItsWaker) {
            self.topic.state.lock().unwrap().waker = None;
        }
    }
}

fn decode(message: &Message<'_>) -> Result<Option<Row>, Cause> {
    Ok(message.value.map(serde_json::from_slice).transpose()?)
}

mod endless {
    sluiceway_conformance::source_tests!(super::Topic::default());
}

mod finite {
    sluiceway_conformance::source_tests!(super::Topic { finite: true, ..Default::default() });
}

mod queue {
    sluiceway_conformance::source_tests!(super::Topic { queue: true, ..Default::default() });
}

crate::catches! { source, Topic::with;
    catches_a_lost_record: DropsARecord, reads_every_record_in_order, "for 6000 records";
    catches_falling_indexes: RestartsIndexes, reads_every_record_in_order, "indexes must rise";
    catches_a_gap_on_resume: ResumesOneLate, resumes_from_any_position, "waited";
    catches_repeats_on_resume: ResumesFromTheStart, resumes_from_any_position, "more records came than were due";
    catches_unstable_splits: RenamesSplits, resumes_from_any_position, "not listed in their old order";
    catches_early_acknowledgement: AcknowledgesAllItRead, resumes_after_a_completed_checkpoint, "waited";
    catches_false_idleness: CatchesUpEarly, settles_only_after_its_backlog, "said CaughtUp after";
    catches_a_held_watermark: NeverCatchesUp, settles_when_empty, "every split to catch up or end";
    catches_a_lost_wake: NeverWakes, wakes_for_new_records_and_otherwise_rests, "without waking";
    catches_a_busy_loop: AlwaysWakes, wakes_for_new_records_and_otherwise_rests, "woke the job";
    catches_a_changed_original: TrimsOriginals, keeps_bad_records_whole, "originals of the bad records differ";
    catches_starvation: ServesSplitsInTurn, an_unread_split_starves_no_other, "while no other is read";
    catches_a_leaked_thread: LeaksItsWaker, stops_promptly_when_dropped, "still holds the waker";
}

crate::catches! { source, |fault| Topic { queue: true, ..Topic::with(fault) };
    catches_a_queue_that_loses_records: AcknowledgesAllItRead, resumes_after_a_completed_checkpoint, "the rest";
}
