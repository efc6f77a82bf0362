//! The progress bar and the status line, on a terminal that `script` lends.

use std::path::Path;

use crate::harness::{Folder, Running, Workload, example};

/// What a terminal is sent while a shell runs the line, in which `dedup` is the example.
fn on_terminal(folder: &Folder, line: &str) -> String {
    let mut script = folder.command_for(Path::new("/usr/bin/script"), "--quiet --return --command");
    script.arg(format!("stty cols 200; {}", line.replacen("dedup", example("dedup").to_str().unwrap(), 1)));
    script.arg("/dev/null").envs([("TERM", "xterm"), ("PATH", "/usr/bin:/bin")]);
    Running::start(&mut script).wait().success("").stdout
}

#[test]
#[ignore = "needs script"]
fn a_finite_input_has_a_bar_unless_its_output_is_piped() {
    let folder = Folder::new();
    let slowly = format!("{} --chunk-bytes 1 --parallelism 1", Workload::Dedup.in_files(&folder, 30_000));
    let shown = on_terminal(&folder, &format!("{slowly} > out"));
    assert!(["░", "%", " left: ", "/s, "].iter().all(|part| shown.contains(part)), "{shown}");
    assert!(shown.rsplit("\r\x1b[K").next().unwrap().starts_with("dedup finished in"), "{shown}");
    for quiet in ["| cat > out", "--no-progress > out"] {
        assert!(on_terminal(&folder, &format!("{slowly} {quiet}")).starts_with("dedup finished in"));
    }
}

#[test]
#[ignore = "needs script"]
fn an_endless_input_has_a_line_that_makes_way_for_results() {
    let (folder, record) = (Folder::new(), &Workload::Dedup.records(1, 1)[0]);
    let shown = on_terminal(&folder, &format!("(sleep 2; echo '{record}'; sleep 1) | dedup --input -"));
    assert!(shown.contains("0 read, 0/s, 0 written. ") && shown.contains("\r\x1b[K{\"msg_header\""), "{shown}");
}
