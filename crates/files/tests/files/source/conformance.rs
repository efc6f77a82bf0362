use sluiceway_conformance::{Row, SourceFixture, source_tests};
use sluiceway_connector::Source;
use sluiceway_files::FileSource;
use sluiceway_formats::Format;

use super::{Folder, packed};

const NAMES: [&str; 3] = ["a.jsonl", "b.jsonl.gz", "c.jsonl.zst"];

struct Files {
    folder: Folder,
    follow: bool,
}

impl Files {
    fn create(follow: bool) -> Self {
        let files = Self { folder: Folder::new(), follow };
        (0..NAMES.len()).for_each(|split| files.append(split, &[]));
        files
    }
}

impl SourceFixture for Files {
    fn source(&self) -> Box<dyn Source<Row>> {
        let source = FileSource::by_name(&self.folder.at(""), Format::Json);
        Box::new(if self.follow { source.follow() } else { source })
    }

    fn append(&self, split: usize, records: &[Vec<u8>]) {
        let lines: Vec<_> = records.iter().map(|record| [record, &b"\n"[..]].concat()).collect();
        self.folder.append(NAMES[split], packed(NAMES[split], &lines.concat()));
    }

    fn splits(&self) -> usize {
        NAMES.len()
    }
}

mod finite {
    super::source_tests!(super::Files::create(false));
}

mod followed {
    super::source_tests!(super::Files::create(true));
}
