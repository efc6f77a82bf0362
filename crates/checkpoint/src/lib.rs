//! Sluiceway's checkpoint store and commit protocol.
