use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use sluiceway::Result;
use sluiceway::connector::{
    Chunk, Decoded, RawChunk, Read, Reader, Sharing, Source, SourceContext, SourceInfo, Split, codec,
};

use super::RECORD_BYTES;

/// An endless source that can be read again, like a broker's topic. Clones share the records.
#[derive(Clone)]
pub(crate) struct Topic<T> {
    name: &'static str,
    state: Arc<Mutex<State<T>>>,
}

struct State<T> {
    partitions: Vec<(Vec<T>, Tail)>,
    wakers: Vec<Waker>,
    handed_out: usize,
}

/// What a partition says once its records have been read.
#[derive(Clone, Copy)]
pub(crate) enum Tail {
    Behind,
    CaughtUp,
    End,
}

impl<T: Clone> Topic<T> {
    pub(crate) fn new(name: &'static str, partitions: usize) -> Self {
        let partitions = vec![(Vec::new(), Tail::CaughtUp); partitions];
        Self { name, state: Arc::new(Mutex::new(State { partitions, wakers: Vec::new(), handed_out: 0 })) }
    }

    pub(crate) fn send(&self, partition: usize, records: impl IntoIterator<Item = T>) {
        self.change(|partitions| partitions[partition].0.extend(records));
    }

    pub(crate) fn set_tail(&self, partition: usize, tail: Tail) {
        self.change(|partitions| partitions[partition].1 = tail);
    }

    pub(crate) fn end(&self) {
        self.change(|partitions| partitions.iter_mut().for_each(|partition| partition.1 = Tail::End));
    }

    /// How many records all its readers have taken.
    pub(crate) fn handed_out(&self) -> usize {
        self.state.lock().handed_out
    }

    fn change(&self, change: impl FnOnce(&mut [(Vec<T>, Tail)])) {
        let mut state = self.state.lock();
        change(&mut state.partitions);
        state.wakers.iter().for_each(Waker::wake_by_ref);
    }
}

impl<T: Clone + Send + Sync + 'static> Source<T> for Topic<T> {
    fn info(&self) -> SourceInfo {
        SourceInfo { name: self.name.into(), identity: self.name.into(), replayable: true, ..SourceInfo::default() }
    }

    fn sharing(&self) -> Sharing {
        Sharing::by_split::<usize>()
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        let count = self.state.lock().partitions.len();
        let offsets = cx.saved()?.unwrap_or(vec![0; count]);
        let split = |partition| Split { name: format!("{}, partition {partition}", self.name), unit: "offset" };
        self.state.lock().wakers.push(cx.waker);
        Ok(Box::new(TopicReader { topic: self.clone(), splits: (0..count).map(split).collect(), offsets }))
    }
}

struct TopicReader<T> {
    topic: Topic<T>,
    splits: Vec<Split>,
    offsets: Vec<usize>,
}

impl<T: Clone + Send + Sync + 'static> Reader<T> for TopicReader<T> {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, split: usize, bytes: usize) -> Result<Read<T>> {
        let (state, first) = (&mut *self.topic.state.lock(), self.offsets[split]);
        let (records, tail) = &state.partitions[split];
        let records: Vec<_> = records[first..].iter().take(bytes.div_ceil(RECORD_BYTES)).cloned().collect();
        self.offsets[split] += records.len();
        state.handed_out += records.len();
        Ok(match tail {
            _ if !records.is_empty() => Read::Chunk(Arc::new(Fetched { first, records })),
            Tail::Behind => Read::Behind,
            Tail::CaughtUp => Read::CaughtUp,
            Tail::End => Read::End,
        })
    }

    fn position(&mut self, _: u64) -> Result<Vec<u8>> {
        codec::encode(&self.offsets)
    }
}

struct Fetched<T> {
    first: usize,
    records: Vec<T>,
}

impl<T: Send + Sync> RawChunk for Fetched<T> {
    fn size(&self) -> usize {
        self.records.len() * RECORD_BYTES
    }

    fn originals(&self, visit: &mut dyn FnMut(u64, &[u8])) {
        (self.first as u64..).take(self.records.len()).for_each(|at| visit(at, format!("message {at}").as_bytes()));
    }
}

impl<T: Clone + Send + Sync> Chunk<T> for Fetched<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        (self.first as u64..).zip(&self.records).for_each(|(offset, record)| out.push(offset, Ok(record.clone())));
    }
}
