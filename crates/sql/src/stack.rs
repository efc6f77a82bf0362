//! Room for code that recurses.

use crate::{Error, Result};

/// The parser and DataFusion recurse, within limits that a thread's usual stack would not hold in a debug build.
const STACK_BYTES: usize = 256 << 20;

pub(crate) fn on_a_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|threads| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work).map_err(Error::new)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
