use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sluiceway::testing::{Crashes, spilling};
use sluiceway::{Data, Job, Settings, StateList, StateMap};

use crate::{MINUTE, at, checkpointed, in_order, stored};

/// Each collection beside the plain one that it must equal.
#[derive(Default, Serialize, Deserialize)]
struct Twins {
    list: StateList<u32>,
    other_list: StateList<u32>,
    deque: VecDeque<u32>,
    other_deque: VecDeque<u32>,
    map: StateMap<u32, StateList<u32>>,
    tree: BTreeMap<u32, Vec<u32>>,
}

fn change(seed: u64, twins: &mut Twins) -> usize {
    let mut rng = fastrand::Rng::with_seed(seed);
    let Twins { list, other_list, deque, other_deque, map, tree } = twins;
    let (value, key, position) = (rng.u32(..), rng.u32(..40), rng.usize(..30));
    match rng.u32(..400) {
        0..120 => drop((list.push(value), deque.push_back(value))),
        120..150 => assert_eq!(list.pop_front(), deque.pop_front()),
        150..180 => assert_eq!(list.pop_back(), deque.pop_back()),
        180..210 => [list.get_mut(position), deque.get_mut(position)].into_iter().flatten().for_each(|it| *it = value),
        210..213 => drop((list.retain(|it| it % 8 > 0), deque.retain(|it| it % 8 > 0))),
        213..216 => drop((std::mem::swap(list, other_list), std::mem::swap(deque, other_deque))),
        216 => (*other_list, *other_deque) = (list.clone(), deque.clone()),
        217 => drop((list.clear(), deque.clear())),
        218 => *twins = Twins::default(),
        219 => drop((map.insert(key, std::mem::take(list)), tree.insert(key, std::mem::take(deque).into()))),
        220..223 => drop((map.retain(|key, _| key % 5 > 0), tree.retain(|key, _| key % 5 > 0))),
        223..240 => assert_eq!(map.pop_first().map(|it| it.0), tree.pop_first().map(|it| it.0)),
        240..290 => assert_eq!(map.remove(&key).map(Vec::from_iter), tree.remove(&key)),
        _ => drop((map.get_or_default(key).push(value), tree.entry(key).or_default().push(value))),
    }
    assert!(twins.list.iter().eq(&twins.deque) && twins.other_list.iter().eq(&twins.other_deque));
    assert!(twins.map.iter().map(|(&key, list)| (key, Vec::from_iter(list.clone()))).eq(twins.tree.clone()));
    twins.list.len().min(twins.map.len())
}

#[test]
fn lists_and_maps_equal_plain_ones_through_crashes() {
    let sizes = Crashes::seeded(1).runs(6).check(|job| job.iter(0..4000).key_by(|n| n % 5).map_with_state(change));
    assert!(sizes.unwrap().iter().filter(|&&size| size > 10).count() > 1000);
}

#[test]
fn they_expire_with_their_key() {
    let lengths = Crashes::seeded(1).settings(in_order()).check(|job| {
        let keyed = job.iter(0..1500).event_time(|&second| at(second)).key_by(|second| second / 100 % 3);
        keyed.ttl(MINUTE).map_with_state(|second, list: &mut StateList<i64>| {
            list.push(second);
            list.len()
        })
    });
    assert!(lengths.unwrap().into_iter().eq((0..1500).map(|second| second % 100 + 1)));
}

/// Resumes a job with one key, changes its state once and stops. Returns the entries and bytes then stored.
fn resume<S: Data + Default>(folder: &Path, workers: usize, change: fn(&mut S)) -> (u64, u64) {
    resume_with(checkpointed(workers, folder), folder, change)
}

fn resume_with<S: Data + Default>(settings: Settings, folder: &Path, change: fn(&mut S)) -> (u64, u64) {
    let job = Job::new("hot key", settings);
    let (feed, stream) = job.channel(1);
    let done = stream.key_by(|()| 1).map_with_state(move |(), state| change(state)).into_channel(1);
    let running = job.spawn();
    let _ = (feed.send(()), done.recv());
    running.stop();
    running.join().unwrap();
    let step = stored(folder, "map_with_state");
    (step.entries, step.bytes)
}

#[derive(Default, Serialize, Deserialize)]
struct Both {
    list: StateList<u32>,
    map: StateMap<u32, u32>,
}

#[test]
fn a_checkpoint_holds_only_what_changed_in_a_huge_key() {
    let folder = tempfile::tempdir().unwrap();
    let (entries, whole) = resume(folder.path(), 1, |Both { list, map }| {
        (*list, *map) = ((0..20_000).collect(), (0..20_000).zip(0..).collect());
    });
    assert_eq!(entries, 40_001);
    let (entries, bytes) = resume(folder.path(), 3, |Both { list, map }| {
        list.push(7);
        list.pop_front();
        map.insert(500, 7);
        map.remove(&600);
    });
    assert_eq!(entries, 40_000);
    assert!(bytes.abs_diff(whole) < 500, "{whole} bytes became {bytes}");

    // The key goes to the disk as it is restored, comes back, and goes again.
    let (entries, spilled) =
        resume_with(spilling(checkpointed(2, folder.path())), folder.path(), |Both { map, .. }| {
            map.insert(501, 7);
        });
    assert!(entries == 40_000 && spilled.abs_diff(bytes) < 500, "{bytes} bytes became {spilled} in {entries} entries");

    #[derive(Default, Serialize, Deserialize)]
    struct WithoutTheMap {
        list: StateList<u32>,
        #[serde(rename = "map", default, skip_serializing)]
        _dropped: StateMap<u32, u32>,
    }
    let check = |WithoutTheMap { list, .. }: &mut _| assert!(list.iter().copied().eq((1..20_000).chain([7])));
    assert_eq!(resume(folder.path(), 2, check).0, 20_001);
    assert_eq!(resume(folder.path(), 2, |WithoutTheMap { list, .. }| list.clear()).0, 0);
}

#[test]
fn a_vec_can_become_a_list() {
    for room in [std::convert::identity, spilling] {
        let folder = tempfile::tempdir().unwrap();
        let check = |list: &mut StateList<u32>| assert_eq!(list.len(), 100);
        assert_eq!(resume(folder.path(), 1, |list: &mut Vec<u32>| list.extend(0..100)).0, 1);
        assert_eq!(resume_with(room(checkpointed(1, folder.path())), folder.path(), check).0, 101);
        assert_eq!(resume(folder.path(), 1, check).0, 101);
    }
}
