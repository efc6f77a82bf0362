use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The record that the suites read and write.
///
/// A table for it needs a 64-bit `id`, and a `text` that holds 60,000 bytes of any Unicode but NUL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// Tells the row from every other in a check. It is below 2<sup>63</sup>.
    pub id: u64,
    /// Anything.
    pub text: String,
}

impl Row {
    /// A short row for each id.
    pub fn numbered(ids: Range<u64>) -> Vec<Self> {
        ids.map(|id| Self { id, text: format!("row {id}") }).collect()
    }

    /// A row for each id, with so many bytes of text.
    pub fn padded(ids: Range<u64>, bytes: usize) -> Vec<Self> {
        ids.map(|id| Self { id, text: "x".repeat(bytes) }).collect()
    }

    /// Rows that careless quoting, escaping or rounding would change.
    pub fn awkward() -> Vec<Self> {
        let texts = [
            "",
            "  spaces  ",
            "it's \"quoted\", `twice`; -- and /* more */",
            "back\\slash\\",
            "line\nbreak\r\nand\ttab\r",
            "\\N",
            "\\.",
            "NULL",
            "? $1 :name %s {} ${HOME}",
            "\u{feff}mark \u{1}\u{1a}\u{7f}\u{2028}",
            "naïve 商品 🦀",
        ];
        // From the first integer that a double cannot hold.
        ((1 << 53) + 1..).zip(texts).map(|(id, text)| Self { id, text: text.into() }).collect()
    }

    /// The key that the sink suite sends it with: one of a few.
    pub fn key(&self) -> String {
        format!("key-{}", self.id % 5)
    }

    /// The row as one line of JSON.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a row is always valid JSON")
    }

    /// Reads back [`to_json`](Self::to_json), or panics.
    #[track_caller]
    pub fn from_json(bytes: &[u8]) -> Self {
        match serde_json::from_slice(bytes) {
            Ok(row) => row,
            Err(error) => panic!("{:.200} is not a row: {error}", String::from_utf8_lossy(bytes)),
        }
    }
}

/// As `assert_eq!`, but shows only the first difference, since there may be megabytes of rows.
#[track_caller]
pub(crate) fn assert_same(found: &[Row], expected: &[Row], what: &str) {
    let Some(at) = (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at)) else { return };
    let show = |rows: &[Row]| rows.get(at).map_or("nothing".into(), |row| format!("{row:?}"));
    panic!(
        "{what}: found {} rows and expected {}; at {at}, found {:.200} and expected {:.200}",
        found.len(),
        expected.len(),
        show(found),
        show(expected)
    );
}
