//! What a fresh run makes, refuses and replaces.

use super::*;

#[test]
fn missing_parents_are_made_but_not_before_it_opens() {
    for name in ["a/b/out.jsonl", "a/b/out/"] {
        let place = Place::new(name);
        let mut run = place.start();
        assert!(!place.root.path().join("a").exists());
        run.commit(&Row::numbered(0..2));
        assert_eq!(place.read_back(), Row::numbered(0..2));
    }
}

#[test]
fn a_file_with_data_is_replaced_only_on_request() {
    let place = Place::new("out");
    fs::write(&place.path, "").unwrap();
    let run = place.start();

    fs::write(&place.path, "precious\n").unwrap();
    assert_says(&place.refusal(), "--overwrite");
    assert_says(&place.failure(place.sink().writer(&run.cx)), "--overwrite");
    let run = place.start_overwriting();
    assert_eq!(place.text(), "precious\n");

    write(&run, &Row::numbered(0..1));
    assert_eq!(place.read_back(), Row::numbered(0..1));
}

#[test]
fn overwriting_a_folder_removes_only_parts() {
    let place = Place::new("out");
    fs::create_dir(&place.path).unwrap();
    fs::write(place.path.join(".keep"), "").unwrap();
    place.start().commit(&Row::numbered(0..1));
    assert_says(&place.refusal(), "already holds data, such as \"part-");

    fs::write(place.path.join("notes.txt"), "precious").unwrap();
    place.start_overwriting().commit(&[]);
    assert_eq!(place.names(), [".keep", "notes.txt"]);
    assert_says(&place.refusal(), "notes.txt");
}

#[test]
fn a_file_in_the_way_of_a_folder_is_named() {
    for name in ["taken/", "taken/out.jsonl"] {
        let place = Place::new(name);
        fs::write(place.root.path().join("taken"), "").unwrap();
        assert_says(&place.refusal(), "Not a directory");
    }
}

#[test]
fn an_empty_name_is_refused() {
    let sink: &dyn Sink<Row> = &FileSink::by_name("");
    assert_says(&sink.prepare(&SinkContext::fresh("slot")).unwrap_err().to_string(), "name is empty");
}

#[test]
fn spellings_of_one_path_share_an_identity() {
    for location in ["a/out", "a/out/", "./a//out"] {
        let sink: &dyn Sink<Row> = &FileSink::by_name(location);
        assert_eq!(Path::new(&sink.identity()).as_os_str(), Path::new("a").join("out").as_os_str());
    }
}
