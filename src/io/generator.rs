use std::ops::Range;
use std::sync::Arc;

use sluiceway_connector::{
    Backlog, Chunk, Decoded, RawChunk, Read, Reader, Result, Sharing, Source, SourceContext, SourceInfo, Split, codec,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::iter::finite;
use super::{NOMINAL_RECORD_BYTES, only_split, records_in};
use crate::operators::read::NOTHING;

const NAME: &str = "the generator";

/// Made-up records, the same on every run. They are made on all workers.
pub struct Generator<F> {
    make: Arc<F>,
    seed: u64,
    numbers: Range<u64>,
}

/// A generator's seeded randomness for one record.
#[derive(Debug)]
pub struct Random(u64);

impl Random {
    /// A number from 0 up to, and not including, `bound`; or 0 if that is 0.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = xxh3_64_with_seed(&self.0.to_le_bytes(), 0);
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// A number from 0 up to, and not including, 1.
    pub fn unit(&mut self) -> f64 {
        self.below(1 << 53) as f64 / (1_u64 << 53) as f64
    }

    /// One of the choices, of which there must be some.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len() as u64) as usize]
    }
}

impl<F> Generator<F> {
    /// `count` records, each made from its number, which starts at 0.
    pub fn new<T>(count: u64, make: F) -> Self
    where
        F: Fn(u64, &mut Random) -> T + Send + Sync + 'static,
    {
        Self { make: Arc::new(make), seed: 0, numbers: 0..count }
    }

    /// Makes other records.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    fn part(&self, numbers: Range<u64>) -> Self {
        Self { make: Arc::clone(&self.make), seed: self.seed, numbers }
    }
}

impl<T> Generator<fn(u64, &mut Random) -> T> {
    /// No records at all.
    pub fn empty() -> Self {
        Self { make: Arc::new(|_, _| unreachable!("it is asked for no record")), seed: 0, numbers: 0..0 }
    }
}

impl<T: 'static, F: Fn(u64, &mut Random) -> T + Send + Sync + 'static> Source<T> for Generator<F> {
    fn info(&self) -> SourceInfo {
        let identity = match self.numbers.end {
            0 => NOTHING.to_owned(),
            count => format!("{count} records made from seed {}", self.seed),
        };
        SourceInfo { identity, ..finite(NAME) }
    }

    fn sharing(&self) -> Sharing {
        Sharing::ByChunk
    }

    fn open(&self, cx: SourceContext) -> Result<Box<dyn Reader<T>>> {
        let rest = self.part(cx.saved()?.unwrap_or(0)..self.numbers.end);
        Ok(Box::new(GeneratorReader { splits: only_split(NAME), rest }))
    }
}

struct GeneratorReader<F> {
    splits: [Split; 1],
    rest: Generator<F>,
}

impl<T: 'static, F: Fn(u64, &mut Random) -> T + Send + Sync + 'static> Reader<T> for GeneratorReader<F> {
    fn splits(&mut self) -> Result<&[Split]> {
        Ok(&self.splits)
    }

    fn read(&mut self, _: usize, bytes: usize) -> Result<Read<T>> {
        let Range { start, end } = self.rest.numbers;
        if start >= end {
            return Ok(Read::End);
        }
        self.rest.numbers.start = end.min(start.saturating_add(records_in(bytes) as u64));
        Ok(Read::Chunk(Arc::new(Part(self.rest.part(start..self.rest.numbers.start)))))
    }

    fn backlog(&self, _: usize) -> Option<Backlog> {
        Some(Backlog::Records(self.rest.numbers.end.saturating_sub(self.rest.numbers.start)))
    }

    fn position(&mut self, _: u64) -> Result<Vec<u8>> {
        codec::encode(&self.rest.numbers.start)
    }
}

struct Part<F>(Generator<F>);

impl<F: Send + Sync> RawChunk for Part<F> {
    fn size(&self) -> usize {
        self.0.numbers.clone().count() * NOMINAL_RECORD_BYTES
    }
}

impl<T, F: Fn(u64, &mut Random) -> T + Send + Sync> Chunk<T> for Part<F> {
    fn decode(&self, out: &mut Decoded<T>) {
        let Generator { make, seed, numbers } = &self.0;
        for number in numbers.clone() {
            let mut random = Random(xxh3_64_with_seed(&number.to_le_bytes(), *seed));
            out.push(number + 1, Ok(make(number, &mut random)));
        }
    }
}
