//! Checkpoints kept under a name. Each is a whole copy in a subfolder, where clean-up never looks.

use std::collections::BTreeSet;

use sluiceway_connector::{Error, Result};

use crate::manifest::{Checkpoint, REREADS};
use crate::store::{DataId, Object, Store};

const FOLDER: &str = "kept";
const MANIFEST: &str = "kept.manifest";

pub(crate) struct Kept {
    pub(crate) store: Store,
}

impl Kept {
    pub(crate) fn at(location: &Store, name: &str) -> Result<Self> {
        if !is_name(name) {
            return Err(Error::lasting(
                "a checkpoint's name is 1 to 64 letters, digits, dots, hyphens and underscores, and starts with no dot",
            ));
        }
        Ok(Self { store: location.child(FOLDER).child(name) })
    }

    /// The names in use, some perhaps by copies that were never finished.
    pub(crate) fn names(location: &Store) -> Result<BTreeSet<String>> {
        Ok(location.child(FOLDER).list()?.into_iter().filter(|name| is_name(name)).collect())
    }

    pub(crate) fn read(&self) -> Result<Option<Checkpoint>> {
        Checkpoint::read(&self.store, MANIFEST)
    }

    pub(crate) fn require(&self) -> Result<Checkpoint> {
        self.read()?.ok_or_else(|| self.absent())
    }

    /// The copy of `checkpoint` that is kept here, if any. It fails if the name is taken by another.
    pub(crate) fn holds(&self, checkpoint: Option<&Checkpoint>) -> Result<Option<Checkpoint>> {
        match self.read()? {
            Some(kept) if checkpoint.is_none_or(|it| it.manifest.fingerprint() != kept.manifest.fingerprint()) => {
                Err(Error::lasting("another checkpoint is kept there; forget it, or choose another name")
                    .at(&self.store))
            }
            kept => Ok(kept),
        }
    }

    /// Copies the newest checkpoint of `location`, even while a job goes on replacing it.
    pub(crate) fn keep(&self, location: &Store) -> Result<Checkpoint> {
        let mut copied = BTreeSet::new();
        let mut missing = String::new();
        'newest: for _ in 0..REREADS {
            let (_, checkpoint) = Checkpoint::newest(location)?.ok_or_else(|| no_checkpoint(location))?;
            if let Some(kept) = self.holds(Some(&checkpoint))? {
                return Ok(kept);
            }
            let objects = checkpoint.manifest.objects();
            for object in &objects - &copied {
                if !location.copy_to(&self.store, &object.to_string())? {
                    missing = object.to_string();
                    continue 'newest;
                }
                copied.insert(object);
            }
            self.store.create(MANIFEST, &[checkpoint.manifest.encode(&checkpoint.pending)?])?;
            self.delete_data_except(&objects)?;
            return Ok(checkpoint);
        }
        Err(location.missing(&missing))
    }

    pub(crate) fn forget(&self) -> Result<()> {
        if self.store.list()?.is_empty() {
            return Err(self.absent());
        }
        // The manifest goes first, so that a crash leaves no checkpoint with holes.
        self.store.delete(MANIFEST)?;
        self.delete_data_except(&BTreeSet::new())?;
        self.store.remove_if_empty();
        Ok(())
    }

    fn delete_data_except(&self, needed: &BTreeSet<DataId>) -> Result<()> {
        for name in self.store.list()? {
            if Object::parse(&name).is_some_and(|object| !matches!(object, Object::Data(id) if needed.contains(&id))) {
                self.store.delete(&name)?;
            }
        }
        Ok(())
    }

    fn absent(&self) -> Error {
        Error::lasting("no checkpoint is kept there; `sluiceway checkpoints LOCATION` lists those that are")
            .at(&self.store)
    }
}

pub(crate) fn no_checkpoint(location: &Store) -> Error {
    Error::lasting(format_args!("{location} holds no checkpoint"))
}

fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (1..=64).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(allowed)
}
