//! The start of a file. It is read by a job, so that folders, globs and compressed files work too.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use sluiceway::connector::Source;
use sluiceway::files::FileSource;
use sluiceway::formats::Lines;
use sluiceway::{Job, Settings};

use super::Columns;
use crate::error::fail;
use crate::{Error, Result};

const LINES: usize = 1000;

/// Its first lines, or its columns if it is a file that stores them.
pub(super) fn sample(path: &str) -> Result<(Vec<String>, Option<Columns>)> {
    let (source, stored) = (FileSource::new(path, Lines), Arc::<OnceLock<Columns>>::default());
    #[cfg(feature = "parquet")]
    let source = source.with_containers("parquet", super::parquet::ColumnsOfFirst(Arc::clone(&stored)));
    if !source.info().replayable {
        fail!("a pipe cannot be read twice, so its columns must be declared with CREATE TABLE");
    }
    let mut settings = Settings::default();
    settings.parallelism = Some(NonZeroUsize::MIN);
    let job = Job::new("sample", settings);
    let (lines, stopper) = (job.read_from(source).into_channel(LINES), job.stopper());
    let running = job.spawn();
    let sample: Vec<_> = lines.into_iter().filter(|line: &String| !line.trim().is_empty()).take(LINES).collect();
    stopper.stop();
    match running.join() {
        Err(error) if sample.is_empty() => Err(Error::new(error)),
        _ => Ok((sample, stored.get().cloned())),
    }
}
