use std::sync::Arc;

use parking_lot::Mutex;
use sluiceway_connector::{
    Chunk, Decoded, RawChunk, Read, Reader, Result, Source, SourceContext, SourceInfo, Split, codec,
};

use super::{NOMINAL_RECORD_BYTES, only_split, records_in};

const NAME: &str = "an iterator";

pub(crate) struct IterSource<I>(pub(crate) I);

/// What a finite source in memory says of itself.
pub(super) fn finite(name: &str) -> SourceInfo {
    let (name, identity) = (name.to_owned(), name.to_owned());
    SourceInfo { name, identity, finite: true, sequential: true, replayable: true, paths: Vec::new() }
}

impl<I> Source<I::Item> for IterSource<I>
where
    I: IntoIterator<Item: Send + 'static, IntoIter: Send> + Clone + Send + Sync + 'static,
{
    fn info(&self) -> SourceInfo {
        finite(NAME)
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<I::Item>>> {
        let taken: u64 = cx.saved()?.unwrap_or(0);
        let rest = self.0.clone().into_iter().skip(taken as usize).fuse();
        Ok(Box::new(IterReader { splits: only_split(NAME), rest, taken }))
    }
}

struct IterReader<I> {
    splits: [Split; 1],
    rest: I,
    taken: u64,
}

impl<I: Iterator<Item: Send + 'static> + Send> Reader<I::Item> for IterReader<I> {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, _: usize, bytes: usize) -> Result<Read<I::Item>> {
        let records = self.rest.by_ref().take(records_in(bytes)).collect();
        Ok(Values::take(records, &mut self.taken).unwrap_or(Read::End))
    }

    fn position(&mut self, _: u64) -> Result<Vec<u8>> {
        codec::encode(&self.taken)
    }
}

/// Records that need no decoding.
pub(super) struct Values<T> {
    records: Mutex<Vec<T>>,
    first: u64,
    len: usize,
}

impl<T: Send + 'static> Values<T> {
    /// A chunk of the records that follow the `taken` ones, if there are any.
    pub(super) fn take(records: Vec<T>, taken: &mut u64) -> Option<Read<T>> {
        let (first, len) = (*taken + 1, records.len());
        *taken += len as u64;
        (len > 0).then(|| Read::Chunk(Arc::new(Self { records: Mutex::new(records), first, len })))
    }
}

impl<T: Send> RawChunk for Values<T> {
    fn size(&self) -> usize {
        self.len * NOMINAL_RECORD_BYTES
    }
}

impl<T: Send> Chunk<T> for Values<T> {
    fn decode(&self, out: &mut Decoded<T>) {
        out.records.append(&mut self.records.lock());
        out.indexes.extend((self.first..).take(self.len));
    }
}
