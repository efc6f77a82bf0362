//! Lists and maps that checkpoints store entry by entry, although they are plain fields of a key's state.
//!
//! A long list serializes differently while its table saves it: as a short [`Reference`], with its changed entries
//! handed to the table's [`Shelf`] on the side. Serde has no room for such a context, so it is a thread-local.

mod list;
mod map;
mod shelf;

pub use self::list::StateList;
pub use self::map::StateMap;

pub(super) use self::shelf::Shelf;
pub(crate) use self::shelf::{Reference, is_list_entry};
