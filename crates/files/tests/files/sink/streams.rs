//! Standard output, devices and pipes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, io, process, thread};

use sluiceway_connector::Support;

use super::*;

fn start(location: &str) -> Run {
    let run = Run::fresh(Box::new(FileSink::by_name(location)));
    assert!(matches!(run.support, Support::AtLeastOnce(_)));
    run
}

#[test]
fn the_null_device_is_written_at_least_once() {
    let mut run = start("/dev/null");
    write(&run, &Row::numbered(0..10));
    assert!(run.publish_once(&run.stage(&[])).is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_named() {
    let run = start("/dev/full");
    let error = run.writer().write(&run.encode(&Row::numbered(0..1))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Lasting);
    assert_says(&error.to_string(), "/dev/full: the disk is full");
}

#[test]
fn a_named_pipe_stays_open_and_has_one_header_across_writers() {
    let place = Place::new("pipe.csv");
    assert!(Command::new("mkfifo").arg(&place.path).status().unwrap().success());
    thread::scope(|scope| {
        let reader = scope.spawn(|| place.text());
        let run = start(place.path.to_str().unwrap());
        write(&run, &Row::numbered(0..1));
        write(&run, &Row::numbered(1..2));
        drop(run);
        assert_eq!(reader.join().unwrap(), "id,text\n0,row 0\n1,row 1\n");
    });
}

/// It runs itself again as a child, whose standard output it reads and then closes.
#[test]
fn standard_output_shows_each_write_and_reports_a_closed_pipe() {
    const SAW_CLOSED: i32 = 42;
    if env::var_os("WRITE_TO_STDOUT").is_some() {
        let run = start("-");
        let (mut writer, output) = (run.writer(), run.encode(&Row::numbered(0..1)));
        writer.write(&output).unwrap();
        io::stdin().read_line(&mut String::new()).unwrap();
        let error = std::iter::repeat_with(|| writer.write(&output)).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::Closed);
        process::exit(SAW_CLOSED);
    }

    let mut child = Command::new(env::current_exe().unwrap())
        .arg("standard_output_shows_each_write")
        .env("WRITE_TO_STDOUT", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let shown = BufReader::new(child.stdout.take().unwrap()).lines().any(|line| line.unwrap().ends_with(r#""row 0"}"#));
    assert_eq!(child.wait().unwrap().code(), Some(SAW_CLOSED));
    assert!(shown);
}
