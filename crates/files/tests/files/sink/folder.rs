//! Exactly once to a folder.

use sluiceway_conformance::source::Reading;
use sluiceway_files::FileSource;
use sluiceway_formats::Format;

use super::*;

#[test]
fn parts_are_split_by_size_and_each_has_the_header() {
    let place = Place::new("out.csv/").part_size(24);
    let mut run = place.start();
    run.commit(&[Row::numbered(0..3), Row::padded(3..4, 20)].concat());
    run.commit(&Row::numbered(4..5));
    let parts: Vec<_> = place.files().iter().map(|path| text(path).replace("id,text\n", "^")).collect();
    assert_eq!(parts, ["^0,row 0\n1,row 1\n", "^2,row 2\n", "^3,xxxxxxxxxxxxxxxxxxxx\n", "^4,row 4\n"]);
    assert!(place.names().iter().all(|name| name.starts_with("part-") && name.ends_with(".csv")));
}

#[test]
fn a_half_published_commit_is_finished_at_any_part_size() {
    let place = Place::new("out/").part_size(100);
    let mut run = place.start();
    let pending = run.commit(&Row::numbered(0..30));
    let names = place.names();
    fs::rename(place.path.join(&names[3]), place.path.join(format!(".{}.0.draft", names[3]))).unwrap();
    names[4..].iter().for_each(|name| fs::remove_file(place.path.join(name)).unwrap());

    let place = place.part_size(170);
    run.resume(place.sink()).publish(&pending).unwrap();
    assert_eq!(place.read_back(), Row::numbered(0..30));
    assert_eq!(place.names()[..3], names[..3], "the draft should be gone, and the published parts kept");
}

#[test]
fn an_empty_commit_does_not_touch_the_folder() {
    let place = Place::new("out/");
    let mut run = place.start();
    run.commit(&[]);
    fs::remove_dir(&place.path).expect("the folder should be empty");
    run.commit(&[]);
}

#[test]
fn a_stale_run_publishes_nothing_and_leaves_no_draft() {
    let place = Place::new("out/");
    let mut old = place.start();
    old.commit(&[]);
    let _new = old.resume(place.sink());
    assert_eq!(old.publish(&old.stage(&Row::numbered(0..1))).unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(place.names(), [""; 0]);
}

#[test]
fn every_part_but_the_newest_may_be_taken_away() {
    let place = Place::new("out/");
    let mut run = place.start();
    run.commit(&Row::numbered(0..5));
    let pending = run.commit(&Row::numbered(5..10));

    fs::remove_file(&place.files()[0]).unwrap();
    run.resume(place.sink()).publish(&pending).unwrap();
    assert_eq!(place.read_back(), Row::numbered(5..10));

    fs::remove_file(&place.files()[0]).unwrap();
    assert_says(&place.failure(run.resume(place.sink()).publish(&pending)), "may or may not have arrived");
}

#[test]
fn a_folder_that_another_run_replaced_is_refused() {
    let place = Place::new("out/");
    let mut run = place.start();
    let pending = run.commit(&Row::numbered(0..5));
    place.start_overwriting().commit(&Row::numbered(5..10));
    assert_says(&place.failure(run.resume(place.sink()).publish(&pending)), "not a part that this job wrote");
}

#[test]
fn a_job_may_go_on_at_least_once() {
    let place = Place::new("out/").part_size(100);
    let mut run = place.start();
    run.commit(&Row::numbered(0..10));
    write(&run.resume(place.sink()), &Row::numbered(10..20));
    assert_eq!(place.read_back(), Row::numbered(0..20));
}

#[test]
fn the_file_source_reads_back_what_was_written() {
    for name in ["out/", "out.csv.gz/", "out.tsv.zst/", "out.csv.gz", "out.zst"] {
        let (published, written) = (Place::new(name).part_size(100), Place::new(name).part_size(100));
        let mut run = published.start();
        run.commit(&[]);
        run.commit(&Row::numbered(0..30));
        write(&written.start(), &Row::numbered(0..30));
        for place in [published, written] {
            let mut reading = Reading::open(&FileSource::by_name(place.path.to_str().unwrap(), Format::Json), None);
            reading.settle(place.files().len());
            assert_eq!(reading.rows(), Row::numbered(0..30), "{name}");
        }
    }
}
