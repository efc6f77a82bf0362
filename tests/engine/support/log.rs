//! The log of all tests together. A test finds its own lines by a name that only it uses.

use std::io::{self, Write};

use parking_lot::Mutex;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn capture() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).init());
}

/// The lines that mention `name`.
pub(crate) fn logged(name: &str) -> Vec<String> {
    String::from_utf8_lossy(&LOG.lock()).lines().filter(|line| line.contains(name)).map(str::to_owned).collect()
}
