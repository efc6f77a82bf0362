//! Byte strings end to end, in pages that never move, so that growing copies nothing and leaves no holes.

/// No entry starts further into a page than this. One that is larger has a page to itself.
const PAGE_BYTES: usize = 1 << 15;
const FIRST_PAGE_BYTES: usize = 256;
const LENGTH_BYTES: usize = size_of::<u32>();

/// A page and an offset. Later entries have greater addresses.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address(u32);

impl Address {
    fn new(page: usize, offset: usize) -> Option<Self> {
        u32::try_from(page * PAGE_BYTES + offset.min(PAGE_BYTES)).ok().map(Self)
    }

    #[inline]
    fn parts(self) -> (usize, usize) {
        (self.0 as usize / PAGE_BYTES, self.0 as usize % PAGE_BYTES)
    }
}

#[derive(Default)]
pub(super) struct Log {
    pages: Vec<Vec<u8>>,
    bytes: usize,
}

impl Log {
    /// Adds the parts as one entry, unless the log is full at about 4 GiB.
    #[inline]
    pub(super) fn push(&mut self, parts: [&[u8]; 2]) -> Option<Address> {
        let length = parts[0].len() + parts[1].len();
        let size = LENGTH_BYTES + length;
        if self.pages.last().is_none_or(|page| page.len() + size > page.capacity().min(PAGE_BYTES)) {
            let usual = self.pages.last().map_or(FIRST_PAGE_BYTES, |page| PAGE_BYTES.min(2 * page.capacity()));
            Address::new(self.pages.len() + 1, 0)?;
            self.pages.push(Vec::with_capacity(usual.max(size)));
            self.bytes += usual.max(size);
        }
        let address = self.end();
        let page = self.pages.last_mut()?;
        page.extend_from_slice(&u32::try_from(length).ok()?.to_le_bytes());
        parts.iter().filter(|part| !part.is_empty()).for_each(|part| page.extend_from_slice(part));
        Some(address)
    }

    /// Above every entry so far, and not above any later one.
    #[inline]
    pub(super) fn end(&self) -> Address {
        self.pages.last().and_then(|page| Address::new(self.pages.len() - 1, page.len())).unwrap_or_default()
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn get(&self, address: Address) -> &[u8] {
        let (page, offset) = address.parts();
        take_entry(&mut &self.pages[page][offset..]).expect("an address is that of an entry")
    }

    /// Where an entry of this length would lie, found without reading it.
    #[inline]
    pub(super) fn around(&self, address: Address, length: usize) -> &[u8] {
        let (page, offset) = address.parts();
        let rest = &self.pages[page][offset..];
        &rest[..rest.len().min(LENGTH_BYTES + length)]
    }

    /// The entries from `start` on.
    pub(super) fn since(&self, start: Address) -> impl Iterator<Item = &[u8]> {
        let (first, offset) = start.parts();
        self.pages.iter().skip(first).enumerate().flat_map(move |(nth, page)| {
            let mut rest = &page[if nth == 0 { offset } else { 0 }..];
            std::iter::from_fn(move || take_entry(&mut rest))
        })
    }
}

#[inline]
fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let entry;
    (entry, *bytes) = rest.split_at(u32::from_le_bytes(*length) as usize);
    Some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_of_any_size_are_found_by_address_and_by_scan() {
        let sizes = [0, 1, 300, PAGE_BYTES - 4, 7, PAGE_BYTES - 3, 3 * PAGE_BYTES, 9, PAGE_BYTES, PAGE_BYTES / 2, 5];
        let entries: Vec<_> = sizes.iter().enumerate().map(|(nth, &size)| vec![nth as u8; size]).collect();
        let mut log = Log::default();
        let marks: Vec<_> = entries.iter().map(|entry| (log.end(), log.push([entry, &[]]).unwrap())).collect();
        for (nth, (end_before, address)) in marks.into_iter().enumerate() {
            assert!(end_before <= address);
            assert_eq!(log.get(address), entries[nth]);
            assert_eq!(log.since(end_before).collect::<Vec<_>>(), entries[nth..]);
        }
    }
}
