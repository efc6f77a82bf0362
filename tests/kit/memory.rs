//! What spilling must do, beyond giving the same results.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sluiceway::aggregate::{Count, Sum};
use sluiceway::testing::{Crashes, JobHarness, spilling};
use sluiceway::window::{Counting, Sliding};
use sluiceway::{Data, Dedup, Job, Settings, Stream};

use crate::{MINUTE, assert_says, at, in_order, on_workers};

fn within(mebibytes: u64) -> Settings {
    let mut settings = spilling(on_workers(1));
    (settings.memory, settings.table_bytes) = (Some(mebibytes << 20), None);
    settings
}

#[test]
fn the_heap_behind_a_state_counts() {
    static HELD: AtomicUsize = AtomicUsize::new(0);

    #[derive(Serialize, Deserialize)]
    #[serde(from = "String")]
    struct Counted(String);

    impl From<String> for Counted {
        fn from(text: String) -> Self {
            HELD.fetch_add(text.len(), SeqCst);
            Self(text)
        }
    }

    impl Drop for Counted {
        fn drop(&mut self) {
            HELD.fetch_sub(self.0.len(), SeqCst);
        }
    }

    // The keys are few and all there early on, so only their heap grows: to 48 MB.
    let mut settings = within(16);
    settings.chunk_bytes = 64 * 4;
    let job = Job::new("hoard", settings);
    let hoard = |_, texts: &mut Vec<Counted>| {
        texts.push("x".repeat(8000).into());
        (texts.len(), HELD.load(SeqCst))
    };
    let seen = job.iter((0..200).chain((0..200).flat_map(|key| [key; 29]))).key_by(|&key| key).map_with_state(hoard);
    let seen = seen.collect();
    job.run().unwrap();
    let (lengths, held): (Vec<_>, Vec<_>) = seen.take().into_iter().unzip();
    assert!(lengths[200..].chunks(29).all(|lengths| lengths.iter().copied().eq(2..=30)));
    let most = held.into_iter().max().unwrap();
    assert!((2 << 20..16 << 20).contains(&most), "{most} bytes were held");
}

#[test]
fn a_key_larger_than_the_budget_is_named() {
    let job = Job::new("hoard", within(16));
    let keyed = job.iter(0..100_000).key_by(|_| ());
    keyed.map_with_state(|_, text: &mut String| text.push_str(&"x".repeat(1000))).name("hoarder").for_each(drop);
    assert_says(job.run().unwrap_err(), "one key of `hoarder` holds");
}

#[test]
fn a_state_that_does_not_read_back_is_named() {
    #[derive(Default, Serialize, Deserialize)]
    struct Lopsided {
        #[serde(rename(serialize = "other"))]
        count: u32,
    }

    let mut settings = spilling(on_workers(1));
    settings.chunk_bytes = 64;
    let job = Job::new("lopsided", settings);
    job.iter(0..10).key_by(|_| ()).map_with_state(|_, state: &mut Lopsided| state.count += 1).for_each(drop);
    assert_says(job.run().unwrap_err(), "`map_with_state` does not read back as it was written: missing field");
}

/// Its windows hold far more entries than a spilling job may load at once.
fn in_slices<T: Data + PartialEq + std::fmt::Debug>(windows: impl Fn(Stream<(i64, u32)>) -> Stream<T>) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..1500).map(|nth| (nth / 50 + rng.i64(..4).rem_euclid(4), rng.u32(..120))).collect();
    let describe = |job: &Job| windows(job.iter(records.clone()).event_time(|&(second, _)| at(second)));
    let expected = Crashes::seeded(1).runs(2).settings(in_order()).check(describe).unwrap();

    let mut settings = spilling(in_order());
    settings.chunk_bytes = 64 * 100;
    let job = Job::new("slices", settings);
    let results = describe(&job).collect();
    job.run().unwrap();
    assert_eq!(results.take(), expected);
    expected
}

#[test]
fn a_window_larger_than_memory_gives_the_same_results_to_the_last_bit() {
    let sliding = || Sliding::of(Duration::from_secs(6)).every(Duration::from_secs(1));
    let keyed = |records: Stream<(i64, u32)>| records.key_by(|&(_, key)| key).window(sliding());
    let sums = in_slices(|records| {
        let sums =
            keyed(records).aggregate(Sum(|&(second, key): &(i64, u32)| 0.1 * second as f64 + 1.0 / f64::from(key + 3)));
        sums.results().map(|sum| (sum.key, sum.value))
    });
    let top = in_slices(|records| {
        keyed(records).aggregate(Count).top(3, |&key, &count| (count, Reverse(key % 2))).map(|top| (top.key, top.value))
    });
    let distinct = in_slices(|records| {
        records.window(sliding()).count_distinct(Counting::Exact, |&(_, key)| key).map(|count| count.value)
    });
    assert!(distinct.iter().max() > Some(&64) && top.len() > 90);
    assert_eq!(sums.len() as u64, distinct.iter().sum::<u64>());
}

#[test]
fn keys_that_share_a_row_on_the_disk_stay_apart() {
    // A row is found by the top 8 and the low 32 bits of the hash of the encoded key.
    let row = |id: u64| xxhash_rust::xxh3::xxh3_64(&[&[4][..], &id.to_le_bytes()].concat()) & 0xFF00_0000_FFFF_FFFF;
    let (a, b) = (430393, 587610);
    assert_eq!(row(a), row(b));
    let mut settings = spilling(on_workers(1));
    settings.chunk_bytes = 64;
    let job = Job::new("twins", settings);
    let kept = job.iter([a, a, b, a, b]).key_by(|&id| id).dedup(Dedup::exact()).collect();
    job.run().unwrap();
    assert_eq!(kept.take(), [a, b]);
}

fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(file) if file.is_file() => file.len(),
        _ => bytes_in(&entry.path()),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).sum()
}

/// Of 10,000 keys at the first second and 100 at the thousandth, the first expire. Later so do the others.
fn frees_the_disk(keep: impl FnOnce(Stream<(u32, i64)>)) {
    let mut settings = spilling(on_workers(1));
    let scratch = tempfile::tempdir_in(settings.scratch.unwrap_or_else(std::env::temp_dir)).unwrap();
    settings.scratch = Some(scratch.path().to_owned());
    let test = JobHarness::with_settings(settings);
    let (input, stream) = test.timed_input(|&(_, second): &(u32, i64)| at(second));
    keep(stream);
    // Twice, because a pane's first spill is to files without names.
    for _ in 0..2 {
        input.send_all((0..10_100).map(|key| (key, if key < 10_000 { 1 } else { 1000 }))).unwrap();
    }
    input.watermark(at(2)).unwrap();
    let full = bytes_in(scratch.path());
    assert!(full > 100_000, "only {full} bytes have spilled");

    for (mut watermark, left) in [(at(500), full / 10), (at(2000), 0)] {
        let start = Instant::now();
        while bytes_in(scratch.path()) > left {
            assert!(start.elapsed() < MINUTE, "{} of {full} bytes are left", bytes_in(scratch.path()));
            watermark = watermark + Duration::from_millis(1);
            input.watermark(watermark).unwrap();
        }
        assert_eq!(bytes_in(scratch.path()) > 0, left > 0);
    }
}

#[test]
fn expired_state_frees_the_disk() {
    let keyed = |records: Stream<(u32, i64)>| records.key_by(|&(key, _)| key);
    frees_the_disk(|records| drop(keyed(records).dedup(Dedup::exact().ttl(MINUTE)).for_each(drop)));
    frees_the_disk(|records| drop(keyed(records).ttl(MINUTE).reduce(|first, _| first).for_each(drop)));
    frees_the_disk(|records| {
        keyed(records).window(Sliding::of(MINUTE).every(MINUTE)).aggregate(Count).results().for_each(drop);
    });
}
