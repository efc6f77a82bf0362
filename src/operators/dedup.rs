//! Keeping the first record of each key.
//!
//! Only keys travel. A record stays on the worker that decoded it, which asks the key's owner whether it is new. So a
//! duplicate is never moved, and no record is freed on another thread.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use sluiceway_cluster::wire::{self, Reader, Wire, Writer};
use sluiceway_connector::{Result, Timestamp};

use crate::duration::Spelled;
use crate::runtime::batch::{Batch, Header};
use crate::runtime::graph::{Interleaving, Role};
use crate::runtime::pipe::{both, pipe};
use crate::runtime::stamp::{Stamp, merge_stretches, separate_siblings};
use crate::runtime::worker::Site;
use crate::state::bloom::BloomTable;
use crate::state::key;
use crate::state::outline::outline;
use crate::state::seen::{Lease, SeenTable, WARM_KEYS};
use crate::stream::{KeyOf, Port};
use crate::{Key, KeyedStream, Stream};

/// How [`KeyedStream::dedup`] remembers keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dedup {
    false_positive_rate: Option<f64>,
    ttl: Option<Duration>,
}

impl Dedup {
    /// Remembers every key whole.
    pub fn exact() -> Self {
        Self::default()
    }

    /// Remembers a few bytes for each key, and drops at most this share of new records by mistake, however many
    /// keys arrive.
    ///
    /// A Bloom filter cannot forget, so with a [`ttl`](Self::ttl) it keeps each key's 64-bit hash instead.
    pub fn bloom(false_positive_rate: f64) -> Self {
        Self { false_positive_rate: Some(false_positive_rate), ttl: None }
    }

    /// Takes a copy for new if its event time is this much or more after the kept copy's.
    ///
    /// A key is also forgotten, and its memory freed, once the watermark is this far past both the kept copy's time and
    /// where the watermark stood when that was kept. A record with no time never expires, and none is ever late.
    #[must_use]
    pub fn ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { ttl: ttl.into(), ..self }
    }

    fn shape(self) -> String {
        let how = self.false_positive_rate.map_or("exact".to_owned(), |rate| format!("approximate (to {rate})"));
        let how_long = self.ttl.map_or(String::new(), |ttl| format!(" for {}", Spelled(ttl)));
        format!("{how} deduplication{how_long}")
    }
}

impl<K: Key, T: Send + 'static> KeyedStream<K, T> {
    /// Keeps the first record of each key, in input order. A key that is `None` equals no other.
    pub fn dedup(self, dedup: Dedup) -> Stream<T> {
        let Self { stream, key } = self;
        if dedup.false_positive_rate.is_some_and(|rate| !(1e-12..1.0).contains(&rate)) {
            stream.refuse("a false-positive rate must be at least 1e-12 and below 1");
        }
        if dedup.ttl.is_some() {
            stream.require_time("deduplication with a time to live");
        }
        let role = Role::stateful("dedup", format!("{} by {}", dedup.shape(), outline::<K>()), Interleaving::Matters);
        stream.then(role, async move |site, input, output| run(&site, dedup, &key, input, output).await)
    }
}

/// The keys that one worker asks another about.
struct Questions {
    /// Those of the whole batch, end to end.
    keys: Arc<Vec<u8>>,
    list: Vec<Question>,
}

struct Question {
    stamp: Stamp,
    hash: u64,
    key: Range<u32>,
}

impl Questions {
    #[inline]
    fn key(&self, question: &Question) -> &[u8] {
        &self.keys[question.key.start as usize..question.key.end as usize]
    }
}

/// Another process gets only the keys that it is asked about, and hashes them again.
impl Wire for Questions {
    fn put(&self, out: &mut Writer) -> wire::Result<()> {
        let size: usize = self.list.iter().map(|question| question.key.len()).sum();
        out.reserve(size + 8 * self.list.len());
        out.number(self.list.len() as u64);
        out.number(size as u64);
        for question in &self.list {
            question.stamp.pack(out);
            out.bytes(self.key(question));
        }
        Ok(())
    }

    fn take(from: &mut Reader<'_>) -> wire::Result<Self> {
        let count = from.count()?;
        let (mut keys, mut list) = (Vec::with_capacity(from.count()?), Vec::with_capacity(count));
        for _ in 0..count {
            let (stamp, key, start) = (Stamp::unpack(from)?, from.bytes()?, keys.len() as u32);
            keys.extend_from_slice(key);
            list.push(Question { stamp, hash: SeenTable::hash(key), key: start..keys.len() as u32 });
        }
        Ok(Self { keys: Arc::new(keys), list })
    }
}

/// Who decides on a record.
#[derive(Clone, Copy)]
enum Judge {
    Worker(u8),
    AlwaysNew,
    Rejected,
}

async fn run<K: Key, T>(site: &Site, dedup: Dedup, key: &KeyOf<K, T>, input: Port<T>, output: Port<T>) -> Result<()> {
    let ((mut ask, mut questions), (mut answer, mut answers)) = (site.channel(), site.channel::<Vec<bool>>());
    let ((to_judge, judging), (to_keep, keeping)) = (pipe::<Header>(), pipe());
    let mut memory = Memory::restore(site, dedup)?;
    let asking = async {
        loop {
            let mut batch = input.next().await;
            separate_siblings(&mut batch.records);
            let (questions, judges) = questions_about(&batch, key, dedup, site.workers());
            ask.send_each(questions);
            to_judge.send(batch.header.clone());
            to_keep.send((batch, judges));
        }
    };
    let answering = async {
        loop {
            let (questions, header) = (questions.next().await, judging.next().await);
            answer.send_each(memory.judge(&header, &questions)?);
            memory.end_round(site, &header)?;
        }
    };
    let sifting = async {
        loop {
            let mut answers: Vec<_> = answers.next().await.into_iter().map(Vec::into_iter).collect();
            let (mut batch, judges): (Batch<T>, Vec<Judge>) = keeping.next().await;
            let (mut judges, mut duplicates) = (judges.into_iter(), 0);
            batch.records.retain(|_| match judges.next() {
                Some(Judge::Worker(worker)) => {
                    let is_new = answers[usize::from(worker)].next() == Some(true);
                    duplicates += u64::from(!is_new);
                    is_new
                }
                judge => matches!(judge, Some(Judge::AlwaysNew)),
            });
            batch.header.turn.report().counts.duplicates += duplicates;
            output.send(batch);
        }
    };
    both(asking, both(answering, sifting)).await
}

fn questions_about<K: Key, T>(
    batch: &Batch<T>,
    key_of: &KeyOf<K, T>,
    dedup: Dedup,
    workers: usize,
) -> (Vec<Questions>, Vec<Judge>) {
    let count = batch.records.len();
    let (mut keys, mut ends, mut judges) = (Vec::with_capacity(40 * count), Vec::with_capacity(count), Vec::new());
    judges.extend(batch.records.iter().map(|(stamp, record)| {
        let start = keys.len();
        let judge = match key::encode(&*key_of(record), &mut keys) {
            Ok(()) if keys[start..] == *key::NONE => Judge::AlwaysNew,
            Ok(()) => Judge::Worker(0),
            Err(cause) => {
                batch.header.turn.reject(stamp, format_args!("its key cannot be serialized: {cause}"), None);
                Judge::Rejected
            }
        };
        if let Dedup { false_positive_rate: Some(_), ttl: Some(_) } = dedup {
            let fingerprint = SeenTable::hash(&keys[start..]);
            keys.splice(start.., fingerprint.to_le_bytes());
        }
        ends.push(keys.len());
        judge
    }));

    // Hashing in a pass of its own, because reading bytes that were only just written stalls the processor.
    let keys = Arc::new(keys);
    let with_room = |_| Questions { keys: Arc::clone(&keys), list: Vec::with_capacity(count * 5 / 4 / workers) };
    let (mut all, mut start): (Vec<_>, _) = ((0..workers).map(with_room).collect(), 0);
    for (((stamp, _), end), judge) in batch.records.iter().zip(ends).zip(&mut judges) {
        if let Judge::Worker(worker) = judge {
            let hash = SeenTable::hash(&keys[start..end]);
            *worker = key::owner(hash, workers) as u8;
            all[usize::from(*worker)].list.push(Question { stamp: *stamp, hash, key: start as u32..end as u32 });
        }
        start = end;
    }
    (all, judges)
}

enum Memory {
    Keys { seen: SeenTable, dedup: Dedup, watermark: Timestamp },
    Bloom { filters: BloomTable, rate: f64 },
}

impl Memory {
    fn restore(site: &Site, dedup: Dedup) -> Result<Self> {
        if let Dedup { false_positive_rate: Some(rate), ttl: None } = dedup {
            let mut filters = BloomTable::new();
            return site.restore_table(&mut filters).map(|()| Self::Bloom { filters, rate });
        }
        let (mut seen, watermark) = (SeenTable::new(dedup.ttl.is_some()), site.restore_value()?);
        site.restore_table(&mut seen)?;
        Ok(Self::Keys { seen, dedup, watermark: watermark.unwrap_or(Timestamp::MIN) })
    }

    /// Whether each key is new, by asker.
    fn judge(&mut self, header: &Header, askers: &[Questions]) -> Result<Vec<Vec<bool>>> {
        let lists: Vec<_> = askers.iter().map(|questions| questions.list.as_slice()).collect();
        let mut answers: Vec<_> = lists.iter().map(|list| Vec::with_capacity(list.len())).collect();
        let mut stretches = Vec::new();
        merge_stretches(&lists, |question| &question.stamp.order, |asker, range| stretches.push((asker, range)));
        for (asker, range) in stretches {
            for questions in lists[asker][range].chunks(WARM_KEYS) {
                if let Self::Keys { seen, .. } = self {
                    seen.warm(questions.iter().map(|question| (question.hash, question.key.len())));
                }
                for question in questions {
                    answers[asker].push(self.is_new(header, question, askers[asker].key(question))?);
                }
            }
        }
        Ok(answers)
    }

    #[inline]
    fn is_new(&mut self, header: &Header, &Question { stamp, hash, .. }: &Question, key: &[u8]) -> Result<bool> {
        match self {
            Self::Keys { seen, dedup: Dedup { ttl: None, .. }, .. } => seen.claim(hash, key, Lease::FOR_EVER, |_| true),
            Self::Keys { seen, dedup: Dedup { ttl: Some(ttl), .. }, watermark } => {
                let watermark = header.progress.before(&stamp).max(*watermark);
                let lease = stamp
                    .event_time()
                    .map_or(Lease::FOR_EVER, |time| Lease { renews: time + *ttl, lapses: time.max(watermark) + *ttl });
                seen.claim(hash, key, lease, |kept| stamp.time < kept.renews && watermark < kept.lapses)
            }
            Self::Bloom { filters, rate } => Ok(filters.insert(hash, *rate)),
        }
    }

    fn end_round(&mut self, site: &Site, Header { turn, progress }: &Header) -> Result<()> {
        match self {
            Self::Keys { seen, dedup, watermark } => {
                if dedup.ttl.is_some() {
                    *watermark = progress.watermark.max(*watermark);
                    seen.sweep(*watermark)?;
                }
                seen.tend(*watermark)?;
                site.save_value(turn, watermark)?;
                site.save_table(turn, seen, *watermark)
            }
            Self::Bloom { filters, .. } => site.save_table(turn, filters, Timestamp::MIN),
        }
    }
}
