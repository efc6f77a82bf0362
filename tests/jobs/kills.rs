//! SIGKILL at random moments, with another parallelism and budget after each, changes neither the rows nor the summary.

use std::collections::BTreeSet;

use crate::harness::{Folder, Workload, assert_same_rows, next_parallelism, pause_up_to, rows};
use crate::memory::quick_scratch;

const KILLS: u64 = 50;

fn survives_kills(workload: Workload, flags: &str, output: &str, checkpoints: fn() -> String) {
    // A job that outruns the kills proves too little, and is tried again with more to do.
    let proven = [10_000, 30_000, 90_000].into_iter().any(|records| {
        let folder = Folder::new();
        let command = format!("{} {flags}", workload.in_files(&folder, records));
        let undisturbed = folder.run(&command).success("finished");
        let size = undisturbed.stdout.len() as u64;

        let scratch = quick_scratch();
        let places =
            format!("--output {output} --checkpoints {} --scratch {}", checkpoints(), scratch.path().display());
        let command = format!("{command} {places}");
        let sizes = kill_repeatedly(&folder, &command, output, size);
        assert_eq!(folder.run(&command).success("finished").counts(), undisturbed.counts());
        assert_same_rows(&rows(&folder.read(output)), &undisturbed.rows());
        assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "scratch files were left");

        println!("{records} records, killed at these of {size} bytes: {sizes:?}");
        assert!(sizes.is_sorted(), "output was taken back");
        let distinct = |parts: u64| sizes.iter().map(|at| at * parts / size).collect::<BTreeSet<_>>().len();
        sizes.iter().filter(|&&at| at < size).count() as u64 == KILLS && distinct(5) == 5 && distinct(size) >= 25
    });
    assert!(proven, "the kills were not spread over the run");
}

/// Gives the size of the output at each kill.
fn kill_repeatedly(folder: &Folder, command: &str, output: &str, size: u64) -> Vec<u64> {
    let (mut random, mut parallelism) = (fastrand::Rng::with_seed(size), 1);
    let kill = |nth: u64| {
        parallelism = next_parallelism(parallelism, &mut random);
        let pace = format!("--parallelism {parallelism} --chunk-bytes {} --checkpoint-interval 2ms", 400 / parallelism);
        let room = ["", "", "--table-bytes 0", "--table-bytes 20000"][nth as usize % 4];
        let mut job = folder.start(&format!("{command} {pace} {room}"));
        // One in five waits for no progress, and so falls in the start, the restore or the replay.
        if nth.is_multiple_of(5) {
            pause_up_to(20, &mut random);
        } else {
            job.runs_until("more output", || folder.size(output) > size * nth / KILLS * 9 / 10);
            pause_up_to(5, &mut random);
        }
        let exit = job.kill();
        if exit.was_killed() {
            return Some(folder.size(output));
        }
        exit.success("finished");
        None
    };
    (0..KILLS).map_while(kill).collect()
}

macro_rules! kills {
    (@one [$($attribute:meta)*] $checkpoints:expr, $name:ident, $workload:ident, $flags:literal, $output:literal) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            super::survives_kills(super::Workload::$workload, $flags, $output, $checkpoints);
        }
    };
    ($attributes:tt $checkpoints:expr; $($name:ident: $workload:ident, $flags:literal, $output:literal;)*) => {
        $(kills!(@one $attributes $checkpoints, $name, $workload, $flags, $output);)*
    };
}

mod on_disk {
    kills! {
        [] || "state".into();
        dedup_to_a_file: Dedup, "--by-title", "out";
        dedup_to_a_folder: Dedup, "--ttl 2m --out-of-orderness 1s", "out/";
        dedup_by_bloom_filter: Dedup, "--filter bloom --false-positive-rate 0.05", "out";
        hot_items_to_a_file: HotItems, "--out-of-orderness 1s", "out";
        hot_items_to_a_folder: HotItems, "--size 7s --slide 2s --out-of-orderness 0s", "out/";
        iot_alarms_to_a_file: IotAlarms, "", "out";
        iot_alarms_to_a_folder: IotAlarms, "--below var2=0.1", "out/";
        matchmaking_to_a_file: Matchmaking, "--out-of-orderness 3s", "out";
        matchmaking_to_a_folder: Matchmaking, "--timeout 2s --out-of-orderness 1s", "out/";
        unique_visitors_to_a_file: UniqueVisitors, "--size 10s --slide 2s --out-of-orderness 1s", "out";
        unique_visitors_to_a_folder: UniqueVisitors, "--size 2s --count bloom --out-of-orderness 3s", "out/";
        unique_visitors_by_hll: UniqueVisitors, "--size 6s --slide 3s --count hll --out-of-orderness 1s", "out";
    }
}

#[cfg(feature = "s3")]
mod on_s3 {
    kills! {
        [ignore = "needs s3"] || format!("s3://sluiceway/kills/{:x}", fastrand::u64(..));
        dedup: Dedup, "--by-title", "out/";
        hot_items: HotItems, "--out-of-orderness 1s", "out/";
        iot_alarms: IotAlarms, "", "out";
        matchmaking: Matchmaking, "--out-of-orderness 1s", "out";
        unique_visitors: UniqueVisitors, "--size 10s --slide 2s --out-of-orderness 1s", "out/";
    }
}
