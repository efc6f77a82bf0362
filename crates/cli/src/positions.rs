//! Where a checkpoint leaves each source, in words.

use serde::Deserialize;
use serde_json::Value;
use sluiceway::connector::codec;

/// What the built-in sources store, which is a part of the checkpoint format.
#[derive(Deserialize)]
#[serde(untagged)]
enum Position {
    Files(Vec<(String, File)>),
    Kafka(Vec<Offsets>),
    Pulsar { partitions: Vec<Counted> },
    Taken(u64),
    Other(Value),
}

#[derive(Deserialize)]
struct File {
    mark: Option<Counted>,
    finished: bool,
}

#[derive(Deserialize)]
struct Offsets {
    next: i64,
    end: Option<i64>,
}

#[derive(Deserialize)]
struct Counted {
    count: u64,
}

/// A line for each split.
pub(crate) fn describe(stored: &[u8]) -> Vec<String> {
    match codec::decode(stored) {
        Ok(Position::Files(files)) => describe_files(&files),
        Ok(Position::Kafka(partitions)) => numbered(partitions, |Offsets { next, end }| {
            format!("offset {next} is next{}", end.map(|end| format!(", until {end}")).unwrap_or_default())
        }),
        Ok(Position::Pulsar { partitions }) => numbered(partitions, |it| format!("after message {}", it.count)),
        Ok(Position::Taken(count)) => vec![format!("after record {count}")],
        Ok(Position::Other(json)) => vec![json.to_string()],
        Err(_) => Vec::from_iter((!stored.is_empty()).then(|| format!("{} bytes of its own", stored.len()))),
    }
}

fn numbered<T>(partitions: Vec<T>, describe: impl Fn(T) -> String) -> Vec<String> {
    partitions.into_iter().enumerate().map(|(nth, it)| format!("partition {nth}: {}", describe(it))).collect()
}

/// There may be thousands, of which few are under way.
fn describe_files(files: &[(String, File)]) -> Vec<String> {
    let under_way =
        files.iter().filter_map(|(name, file)| Some((name, file.mark.as_ref().filter(|_| !file.finished)?)));
    let mut lines: Vec<_> = under_way.map(|(name, mark)| format!("{name}: after line {}", mark.count)).collect();
    let finished = files.iter().filter(|(_, file)| file.finished).count();
    let others = [("read to the end", finished), ("not begun", files.len() - finished - lines.len())];
    lines.extend(others.iter().filter(|(_, count)| *count > 0).map(|(state, count)| format!("files {state}: {count}")));
    lines
}
