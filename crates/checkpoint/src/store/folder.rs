use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

/// Creates the folder so that it outlasts a power cut.
pub(super) fn create(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    if cfg!(unix) {
        folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())?;
    }
    Ok(())
}

/// `object_store`'s own listing hides half-written files, and fails on a stranger's file with an odd name.
pub(super) fn list(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// `object_store` refuses to delete half-written files.
pub(super) fn delete(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
