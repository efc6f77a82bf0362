//! Running with no room for state.

use std::path::PathBuf;

use crate::Settings;

/// The same settings, except that all state moves to disk after every round. That must change no result.
///
/// It shows whether a state reads back as it was written. Unless a scratch folder is set, the disk is `/dev/shm`.
pub fn spilling(settings: Settings) -> Settings {
    // Each spill waits for several syncs, which cost nothing there.
    let scratch = settings.scratch.clone().or(Some(PathBuf::from("/dev/shm")).filter(|folder| folder.is_dir()));
    Settings { table_bytes: Some(0), scratch, ..settings }
}
