//! The names of objects. Clean-up deletes nothing whose name does not parse here.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names one commit or compaction. No two share one, and a later one's is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WriteId {
    pub(crate) epoch: u64,
    pub(crate) serial: u64,
}

impl WriteId {
    pub(crate) fn manifest_name(self) -> String {
        format!("{self}.manifest")
    }
}

impl fmt::Display for WriteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{:06}-w{:010}", self.epoch, self.serial)
    }
}

/// Names one of the data objects of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DataId {
    pub(crate) write: WriteId,
    pub(crate) part: u64,
}

impl fmt::Display for DataId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-p{:04}.state", self.write, self.part)
    }
}

/// What a name in a location stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    Manifest(WriteId),
    Data(DataId),
    /// What a crash left of a file in a folder, which is written as `NAME#1` and then renamed.
    Unfinished(WriteId),
}

impl Object {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name.split_once('#') {
            Some((name, attempt)) => {
                attempt.parse::<u32>().ok().and(Self::finished(name)).map(|object| Self::Unfinished(object.write()))
            }
            None => Self::finished(name),
        }
    }

    fn finished(name: &str) -> Option<Self> {
        let mut fields = name.split(['-', '.']);
        let mut number = |letter| fields.next()?.strip_prefix(letter)?.parse().ok();
        let write = WriteId { epoch: number('e')?, serial: number('w')? };
        match number('p').map(|part| DataId { write, part }) {
            Some(data) => (data.to_string() == name).then_some(Self::Data(data)),
            None => (write.manifest_name() == name).then_some(Self::Manifest(write)),
        }
    }

    pub(crate) fn write(self) -> WriteId {
        match self {
            Self::Manifest(write) | Self::Unfinished(write) | Self::Data(DataId { write, .. }) => write,
        }
    }
}
