//! The names of a folder's files, which are also all the progress that it stores.
//!
//! | name | is |
//! | --- | --- |
//! | `part-0000000000000400-250-5f3a9c01.jsonl` | 250 published records, from number 400 on, of the run `5f3a9c01` |
//! | `part-0000000000000003-5f3a9c01.jsonl` | the fourth file of a run whose output shows at once |
//! | `.part-….7.draft` | a part that the run's seventh epoch has yet to publish |

use sluiceway_formats::{Compression, Format};
use xxhash_rust::xxh3::xxh3_64;

use super::target::Target;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub(super) number: u64,
    /// How many records it holds, if it was published whole.
    pub(super) records: Option<u64>,
}

impl Part {
    /// The number of the part that follows it.
    pub(super) fn next(self) -> u64 {
        self.number.saturating_add(self.records.unwrap_or(1))
    }
}

/// How one run names its parts.
pub(super) struct Naming {
    /// The run's tag and the extensions.
    ending: String,
}

impl Naming {
    /// The parts of `clicks.csv.gz/` end in `.csv.gz`. Where a folder's name gives no format, the encoder does.
    pub(super) fn new(target: &Target, slot: &str) -> Self {
        let (folder, tag) = (target.as_path(), format!("{:08x}", xxh3_64(slot.as_bytes()) as u32));
        if let Some(container) = &target.container {
            return Self { ending: format!("{tag}.{}", container.extension()) };
        }
        let extension = target.format.map(|format| match format {
            Format::Json => "jsonl",
            Format::Csv => "csv",
            Format::Lines => "txt",
        });
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let mut extensions = name.rsplit('.');
        let compression = Compression::of_path(folder).and_then(|_| extensions.next());
        let format = Format::of_path(folder).and_then(|_| extensions.next()).or(extension);
        Self { ending: [Some(&*tag), format, compression].into_iter().flatten().collect::<Vec<_>>().join(".") }
    }

    pub(super) fn name(&self, Part { number, records }: Part) -> String {
        match records {
            Some(records) => format!("part-{number:016}-{records}-{}", self.ending),
            None => format!("part-{number:016}-{}", self.ending),
        }
    }

    pub(super) fn draft(&self, part: Part, epoch: u64) -> String {
        format!(".{}.{epoch}.draft", self.name(part))
    }

    /// `None` unless this run gave the name.
    pub(super) fn parse(&self, name: &str) -> Option<Part> {
        let mut numbers = name.strip_prefix("part-")?.strip_suffix(&self.ending)?.split_terminator('-').map(str::parse);
        Some(Part { number: numbers.next()?.ok()?, records: numbers.next().transpose().ok()? })
    }
}

/// Whether a reader of `part-*` would take it for output, whoever wrote it.
pub(super) fn is_part(name: &str) -> bool {
    name.starts_with("part-")
}

pub(super) fn is_draft(name: &str) -> bool {
    name.starts_with(".part-") && name.ends_with(".draft")
}
