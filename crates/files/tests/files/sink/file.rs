//! Exactly once to a file.

use std::fs;
use std::io::Write;

use super::*;

#[test]
fn a_commit_torn_at_any_byte_is_finished() {
    for name in ["out.csv", "out.csv.gz", "out.csv.zst"] {
        let place = Place::new(name);
        let mut run = place.start();
        let mut start = 0;
        for rows in [Row::numbered(0..0), Row::numbered(0..2), Row::numbered(2..3)] {
            let pending = run.commit(&rows);
            let whole = fs::read(&place.path).unwrap();
            for length in start..=whole.len() {
                fs::write(&place.path, &whole[..length]).unwrap();
                run = run.resume(place.sink());
                run.publish(&pending).unwrap();
                assert_eq!(fs::read(&place.path).unwrap(), whole, "{name}, torn at {length}");
            }
            start = whole.len();
        }
        assert_eq!(place.text(), "id,text\n0,row 0\n1,row 1\n2,row 2\n");
    }
}

#[test]
fn zeros_left_by_a_power_cut_are_filled_in() {
    let place = Place::new("out");
    let mut run = place.start();
    let pending = run.commit(&Row::numbered(0..10));
    let mut bytes = fs::read(&place.path).unwrap();
    bytes[20..90].fill(0);
    fs::write(&place.path, bytes).unwrap();
    run.resume(place.sink()).publish(&pending).unwrap();
    assert_eq!(place.read_back(), Row::numbered(0..10));
}

#[test]
fn a_commit_that_another_compressor_packed_is_recognised() {
    let place = Place::new("out.gz");
    let mut run = place.start();
    let pending = run.commit(&Row::numbered(0..10));
    let mut stored = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    stored.write_all(place.text().as_bytes()).unwrap();
    fs::write(&place.path, stored.finish().unwrap()).unwrap();

    let mut run = run.resume(place.sink());
    run.publish(&pending).unwrap();
    run.commit(&Row::numbered(10..20));
    assert_eq!(place.read_back(), Row::numbered(0..20));
}

#[test]
fn a_file_that_changed_is_refused_and_left_alone() {
    type Change = fn(String) -> String;
    let changes: [(Change, &str); 4] = [
        (|text| text + "more\n", "knows of only"),
        (|text| text[..10].into(), "cut short"),
        (|text| text.replace("row 0", "ROW 0"), "replaced or edited"),
        (|text| text.replace("row 9", "ROW 9"), "replaced or edited"),
    ];
    for (change, words) in changes {
        let place = Place::new("out");
        let mut run = place.start();
        run.commit(&Row::numbered(0..5));
        let pending = run.commit(&Row::numbered(5..10));
        let changed = change(place.text());
        fs::write(&place.path, &changed).unwrap();
        assert_says(&place.failure(run.resume(place.sink()).publish(&pending)), words);
        assert_eq!(place.text(), changed);
    }
}

#[test]
fn a_file_that_is_removed_while_the_job_runs_ends_it() {
    let place = Place::new("out");
    let mut run = place.start();
    run.commit(&Row::numbered(0..5));
    fs::remove_file(&place.path).unwrap();
    assert_says(&place.failure(run.publish(&run.stage(&Row::numbered(5..6)))), "is gone");
    assert!(!place.path.exists());
}

#[test]
fn no_output_leaves_a_valid_archive() {
    for name in ["out.gz", "out.zst"] {
        let (published, written) = (Place::new(name), Place::new(name));
        published.start().commit(&[]);
        write(&written.start(), &[]);
        for place in [published, written] {
            assert!(!fs::read(&place.path).unwrap().is_empty());
            assert_eq!(place.text(), "");
        }
    }
}
