use std::ops::Range;

/// Encoded records on their way to a sink, in the order in which they must arrive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// What [`Encoder::header`](crate::Encoder::header) gave for the first record. Empty if there is no record.
    pub header: Vec<u8>,
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    value_start: usize,
    end: usize,
}

/// One record of an [`Output`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputRecord<'a> {
    /// The key of a keyed stream: text as it is, anything else as JSON. Empty if there is none.
    pub key: &'a [u8],
    /// What the sink's encoder wrote.
    pub value: &'a [u8],
}

impl Output {
    /// Adds a record.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        if !key.is_empty() {
            self.bytes.extend_from_slice(key);
        }
        let value_start = self.bytes.len();
        self.bytes.extend_from_slice(value);
        self.spans.push(Span { value_start, end: self.bytes.len() });
    }

    /// Adds the record that `write` appends, unless that fails.
    #[inline]
    pub fn push_with<E>(&mut self, key: &[u8], write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let start = self.bytes.len();
        if !key.is_empty() {
            self.bytes.extend_from_slice(key);
        }
        write(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        self.spans.push(Span { value_start: start + key.len(), end: self.bytes.len() });
        Ok(())
    }

    /// Adds some consecutive records of another output, whose header it takes if they are its first.
    #[inline]
    pub fn extend_from(&mut self, other: &Self, records: Range<usize>) {
        let spans = &other.spans[records.clone()];
        let Some(last) = spans.last() else { return };
        if self.is_empty() {
            self.header.clone_from(&other.header);
        }
        let (from, to) = (other.start(records.start), self.bytes.len());
        self.bytes.extend_from_slice(&other.bytes[from..last.end]);
        let moved = |span: &Span| Span { value_start: span.value_start - from + to, end: span.end - from + to };
        self.spans.extend(spans.iter().map(moved));
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.spans[previous].end)
    }

    /// The record at `index`, which must be below [`len`](Self::len).
    #[inline]
    pub fn get(&self, index: usize) -> OutputRecord<'_> {
        let start = self.start(index);
        let Span { value_start, end } = self.spans[index];
        OutputRecord { key: &self.bytes[start..value_start], value: &self.bytes[value_start..end] }
    }

    /// The records, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = OutputRecord<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// How many records it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether it holds no record.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The bytes of all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Makes room for so many more records and bytes.
    pub fn reserve(&mut self, records: usize, bytes: usize) {
        self.spans.reserve(records);
        self.bytes.reserve(bytes);
    }

    /// Empties it, keeping its memory.
    pub fn clear(&mut self) {
        self.header.clear();
        self.bytes.clear();
        self.spans.clear();
    }
}
