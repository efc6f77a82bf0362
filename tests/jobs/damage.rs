//! What may happen to a job's files between two runs, or beside one.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::{Folder, Running, Workload, assert_same_rows, example, rows};

/// A job that has read the first half of its input, and has the second still to read.
struct Halfway {
    folder: Folder,
    command: String,
    expected: String,
}

impl Halfway {
    /// With the job, which has published all that it has read and waits for more.
    fn running(output: &str) -> (Self, Running) {
        let folder = Folder::new();
        let expected = folder.run(&Workload::Dedup.in_files(&folder, 2000)).success("finished").stdout;
        let command = Workload::Dedup.in_files(&folder, 1000);
        let half = folder.run(&command).success("finished").stdout.len() as u64;
        let command = format!("{command} --output {output} --checkpoints state --checkpoint-interval 10ms");
        let mut job = folder.start(&format!("{command} --follow"));
        job.until("the first half is out", || folder.size(output) == half);
        (Self { folder, command, expected }, job)
    }

    fn stopped() -> Self {
        let (halfway, job) = Self::running("out");
        job.stop("TERM").success("stopped");
        Workload::Dedup.in_files(&halfway.folder, 2000);
        halfway
    }

    #[track_caller]
    fn refuses(&self, words: &[&str]) {
        let before = self.folder.read("out");
        self.folder.run(&self.command).failure(words);
        assert!(self.folder.read("out") == before, "the output changed");
    }

    #[track_caller]
    fn finishes(&self, output: &str) {
        self.folder.run(&self.command).success("resuming");
        assert_same_rows(&rows(&self.folder.read(output)), &rows(&self.expected));
    }
}

#[test]
fn a_newer_run_fences_an_older_one() {
    for output in ["out", "out/"] {
        let (halfway, older) = Halfway::running(output);
        let mut newer = halfway.folder.start(&format!("{} --follow", halfway.command));
        newer.until_it_says("resuming");
        let mut input = fs::File::options().append(true).open(halfway.folder.path("input")).unwrap();
        for record in &Workload::Dedup.records(1, 2000)[1000..] {
            writeln!(input, "{record}").unwrap();
        }
        older.wait().failure(&["state", "taken over"]);
        newer.stop("TERM").success("stopped");
        halfway.finishes(output);
    }
}

#[test]
fn a_damaged_checkpoint_is_named_and_a_good_copy_mends_it() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes.iter_mut().skip(40).for_each(|b| *b ^= 1)];
    let halfway = Halfway::stopped();
    for kind in [".manifest", ".state"] {
        for damage in damages {
            let path = halfway.folder.list("state", |name| name.ends_with(kind)).pop().unwrap();
            let good = fs::read(&path).unwrap();
            let mut bad = good.clone();
            damage(&mut bad);
            fs::write(&path, bad).unwrap();
            halfway.refuses(&["damaged", path.file_name().unwrap().to_str().unwrap()]);
            fs::write(&path, good).unwrap();
        }
    }
    halfway.finishes("out");
}

#[test]
fn a_lost_checkpoint_is_not_taken_for_a_fresh_start() {
    for kind in [".manifest", ".state"] {
        let halfway = Halfway::stopped();
        halfway
            .folder
            .list("state", |name| name.ends_with(kind))
            .iter()
            .for_each(|path| fs::remove_file(path).unwrap());
        halfway.refuses(&["damaged", "state"]);
    }
}

#[test]
fn an_input_that_was_replaced_or_cut_short_is_named() {
    let halfway = Halfway::stopped();
    let input = halfway.folder.read("input");
    for other in [&input[..input.len() / 4], &Workload::Dedup.records(2, 2000).join("\n")] {
        halfway.folder.write("input", other);
        halfway.refuses(&["input", "replaced"]);
    }
    halfway.folder.write("input", input);
    halfway.finishes("out");
}

#[test]
fn an_output_that_was_cut_short_is_named() {
    let halfway = Halfway::stopped();
    halfway.folder.write("out", &halfway.expected[..1000]);
    halfway.refuses(&["out", "cut short"]);
}

#[test]
fn another_job_or_other_steps_cannot_resume() {
    let Halfway { folder, command, .. } = Halfway::stopped();
    folder.run(&command.replace("dedup", "hot_items")).failure(&["`dedup`", "`hot-items`"]);
    folder.run(&format!("{command} --filter bloom")).failure(&["`by uuid`", "--drop-state"]);
}

#[test]
fn a_change_of_clock_is_refused_and_a_new_input_is_not() {
    let folder = Folder::new();
    let stop_after = |command: &str| {
        let mut job = folder.start(&format!("{command} --follow --checkpoint-interval 10ms --overwrite"));
        job.until("the first row", || folder.size("out") > 0);
        job.stop("TERM").success("stopped");
    };
    Workload::Matchmaking.in_files(&folder, 100);
    let matchmaking = "matchmaking --left left --right left --output out --checkpoints pairs";
    stop_after(&format!("{matchmaking} --clock processing"));
    folder.run(matchmaking).failure(&["in processing time"]);

    fs::remove_file(folder.path("out")).unwrap();
    Workload::IotAlarms.in_files(&folder, 100);
    let alarms = "iot_alarms --input input --above var2=0 --output out --checkpoints alarms";
    stop_after(alarms);
    folder.run(&format!("{alarms} --rules rules")).success("101 read");
}

#[test]
fn an_open_quote_in_a_followed_file_is_named() {
    let folder = Folder::new();
    folder.write("in.csv", "a,1,2,pv,1511658000\n\"b,1,2,pv,1511658000\nc,1,2,pv,1511658000\n");
    folder.start("unique_visitors --input in.csv --follow").until_it_says("a quote is still open");
}

#[test]
fn an_unwritable_folder_is_named() {
    const NOBODY: u32 = 65534;
    let folder = Folder::new();
    // Root may write anywhere, so another user runs the job, from a place within that user's reach.
    let (program, is_root) = (folder.path("dedup"), folder.path("").metadata().unwrap().uid() == 0);
    // A copy made by this process could still be open in another thread's child, and so refuse to run.
    assert!(Command::new("cp").arg(example("dedup")).arg(&program).status().unwrap().success());
    fs::create_dir(folder.path("locked")).unwrap();
    for (name, mode) in [("", 0o755), ("dedup", 0o755), ("locked", 0o555)] {
        fs::set_permissions(folder.path(name), Permissions::from_mode(mode)).unwrap();
    }
    for flag in ["--checkpoints locked", "--checkpoints locked/state", "--output locked/", "--output locked/out"] {
        let mut command = folder.command_for(&program, flag);
        if is_root {
            command.uid(NOBODY);
        }
        Running::start(&mut command).wait().failure(&["locked", "denied"]);
    }
}
