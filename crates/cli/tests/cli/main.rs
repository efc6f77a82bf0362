//! Drives the real binary.

mod checkpoints;
mod run;

use std::process::Command;

/// The exit code, and standard output followed by standard error.
fn sluiceway(args: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_sluiceway")).args(args).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn it_tells_its_version() {
    assert_eq!(sluiceway(&["--version"]), (0, format!("sluiceway {}\n", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn it_completes_its_flags_and_its_help_has_examples() {
    for shell in ["bash", "zsh", "fish"] {
        let (code, script) = sluiceway(&["completions", shell]);
        assert!(code == 0 && script.contains("checkpoint-interval"), "{script}");
    }
    for command in [&[][..], &["run"], &["checkpoints"]] {
        assert!(sluiceway(&[command, &["--help"]].concat()).1.contains("Examples:\n  sluiceway "));
    }
}
