//! Runs `scripts/services`, for the tests of the built-in connectors.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Starts the server and waits until it is ready.
pub fn up(server: &str) {
    run(&["up", server]);
}

/// Stops the server in good order.
pub fn down(server: &str) {
    run(&["down", server]);
}

/// Stops the server as a crash would.
pub fn kill(server: &str) {
    run(&["kill", server]);
}

/// The folder of programs, data and logs.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| run(&["dir"]).trim_end().into());
    &FOLDER
}

/// The authority that signed the servers' certificate.
pub fn ca() -> PathBuf {
    folder().join("tls/ca.pem")
}

/// An authority that signed no server's certificate.
pub fn other_ca() -> PathBuf {
    folder().join("tls/other-ca.pem")
}

fn run(arguments: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services");
    let output = Command::new(script).args(arguments).output().expect("cannot run scripts/services");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "scripts/services {}: {complaint}", arguments.join(" "));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
