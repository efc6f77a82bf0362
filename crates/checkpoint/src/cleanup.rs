//! Deleting what no checkpoint can need any more.

use std::collections::BTreeSet;

use bytes::Bytes;
use sluiceway_connector::Result;

use crate::manifest::STARTED;
use crate::store::{DataId, Object, Store, WriteId};

const NOTICE: &str = "A Sluiceway job keeps its checkpoints here. To start it afresh, give it another location.\n";

/// What must stay, as of one complete checkpoint.
///
/// Every later checkpoint of any run descends from that one, so a sweep is safe however late it happens, and even
/// after a newer run has taken over.
pub(crate) struct Sweep {
    /// The checkpoint's manifest. Nothing written after it is touched.
    pub(crate) complete: WriteId,
    pub(crate) needed: BTreeSet<DataId>,
    /// Compactions whose objects no manifest lists yet.
    pub(crate) unfinished: BTreeSet<WriteId>,
}

impl Sweep {
    pub(crate) fn run(&self, store: &Store) -> Result<()> {
        let names = store.list()?;
        if !names.iter().any(|name| name == STARTED) {
            store.try_create(STARTED, &[Bytes::from_static(NOTICE.as_bytes())])?;
        }
        let mut garbage: Vec<_> = names
            .iter()
            .filter_map(|name| Some((Object::parse(name).filter(|&object| self.frees(object))?, name)))
            .collect();
        // Manifests go first, so that none is left with holes.
        garbage.sort_by_key(|&(object, name)| (!matches!(object, Object::Manifest(_)), name));
        garbage.into_iter().try_for_each(|(_, name)| store.delete(name))
    }

    fn frees(&self, object: Object) -> bool {
        let needed = matches!(object, Object::Data(id) if self.needed.contains(&id));
        object.write() < self.complete && !needed && !self.unfinished.contains(&object.write())
    }
}
