//! Writers to files and folders, across crashes.

use sluiceway_formats::Lines;

use super::*;

#[test]
fn a_write_torn_at_any_byte_leaves_whole_records_and_one_header() {
    let broken = [Row { id: 1, text: "a\n\"b\"\nc".into() }];
    let lines = ["id,text\n", "0,row 0\n", "1,\"a\n\"\"b\"\"\nc\"\n"];
    for name in ["out.csv", "out.csv.gz", "out.csv.zst", "out.csv/", "out.csv.gz/"] {
        let place = Place::new(name);
        let run = place.start();
        write(&run, &Row::numbered(0..1));
        let [path] = &place.files()[..] else { panic!("there should be one file") };
        let flushed = fs::read(path).unwrap().len();
        write(&run.resume(place.sink()), &broken);
        let whole = fs::read(path).unwrap();

        for length in 0..=whole.len() {
            fs::write(path, &whole[..length]).unwrap();
            write(&run.resume(place.sink()), &Row::numbered(2..3));
            let kept = 1 + usize::from(length >= flushed) + usize::from(length == whole.len());
            assert_eq!(place.text(), lines[..kept].concat() + "2,row 2\n", "{name}, torn at {length}");
        }
    }
}

#[test]
fn a_long_torn_line_is_cut_off() {
    let place = Place::new("out");
    let run = place.start();
    write(&run, &Row::numbered(0..1));
    fs::write(&place.path, place.text() + &"x".repeat(600_000)).unwrap();
    write(&run.resume(place.sink()), &Row::numbered(1..2));
    assert_eq!(place.read_back(), Row::numbered(0..2));
}

#[test]
fn a_lone_quote_is_only_text_unless_the_encoder_writes_csv() {
    let place = Place::new("out.csv");
    fs::write(&place.path, "5\" disk\nmore\n").unwrap();
    let sink = FileSink::new(place.path.to_str().unwrap(), Lines);
    let cx = SinkContext { resumed: true, ..SinkContext::fresh("slot") };
    sluiceway_connector::Destination::writer(&sink, &cx).unwrap();
    assert_eq!(place.text(), "5\" disk\nmore\n");
}

#[test]
fn a_damaged_archive_is_refused_and_left_alone() {
    for name in ["out.gz", "out.zst"] {
        let place = Place::new(name);
        let run = place.start();
        write(&run, &Row::numbered(0..10));
        let mut bytes = fs::read(&place.path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&place.path, &bytes).unwrap();
        assert_says(&place.failure(place.sink().writer(&run.resume(place.sink()).cx)), "the archive is damaged");
        assert_eq!(fs::read(&place.path).unwrap(), bytes);
    }
}

#[test]
fn parts_fill_across_writes_and_restarts() {
    let place = Place::new("out/").part_size(100);
    let mut run = place.start();
    for first in (10..40).step_by(2) {
        write(&run, &Row::numbered(first..first + 2));
        run = run.resume(place.sink());
    }
    assert_eq!(place.read_back(), Row::numbered(10..40));
    assert_eq!(place.files().iter().map(|path| text(path).lines().count()).collect::<Vec<_>>(), [3; 10]);
}

#[test]
fn a_file_that_is_replaced_fails_the_next_flush() {
    let place = Place::new("out");
    let run = place.start();
    let mut writer = run.writer();
    fs::rename(&place.path, place.root.path().join("moved")).unwrap();
    fs::write(&place.path, "").unwrap();
    writer.write(&run.encode(&Row::numbered(0..1))).unwrap();
    assert_says(&place.failure(writer.flush()), "removed or replaced");
}
