//! The status line at the foot of a terminal, which makes way for whatever else is written there.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use console::Term;
use parking_lot::Mutex;

const ERASE: &str = "\r\x1b[K";

/// A process has one terminal.
static LINE: Mutex<Line> = Mutex::new(Line { text: String::new(), writers: 0 });

struct Line {
    text: String,
    /// How many threads it has made way for.
    writers: usize,
}

impl Line {
    fn draw(&self, text: &str) {
        if self.writers == 0 {
            let _ = stderr().write_all(format!("{ERASE}{text}").as_bytes());
        }
    }
}

/// In a pipeline, the terminal belongs to the last program.
pub(crate) fn is_ours() -> bool {
    let output = stdout().as_fd().try_clone_to_owned().and_then(|output| File::from(output).metadata());
    let is_piped = output.is_ok_and(|output| output.file_type().is_fifo() || output.file_type().is_socket());
    stderr().is_terminal() && !is_piped && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Empty text takes the line away.
pub(crate) fn show(text: &str) {
    let (mut line, (_, columns)) = (LINE.lock(), Term::stderr().size());
    let text = console::truncate_str(text, usize::from(columns).saturating_sub(1), "…");
    if line.text != text {
        line.draw(&text);
        line.text = text.into_owned();
    }
}

/// No lock is held meanwhile, so `write` may block, or log.
pub(crate) fn making_way<T>(write: impl FnOnce() -> T) -> T {
    let step = |aside: bool| {
        let mut line = LINE.lock();
        line.writers -= usize::from(!aside);
        if !line.text.is_empty() {
            line.draw(if aside { "" } else { &line.text });
        }
        line.writers += usize::from(aside);
    };
    step(true);
    let written = write();
    step(false);
    written
}

/// Text that may quote the input, kept to one line and from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
