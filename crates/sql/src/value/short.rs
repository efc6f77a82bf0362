//! Most values, keys and names are a few bytes long, for which calling `memcpy` or `memcmp` costs more than the work.

/// At most 16 bytes, padded with zeros. It reads the first and the last few, which may overlap.
#[inline(always)]
pub(super) fn word(bytes: &[u8]) -> u128 {
    let size = bytes.len();
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let rest = u64::from_le_bytes(last).unbounded_shr(8 * (16 - size as u32));
        u128::from(u64::from_le_bytes(first)) | u128::from(rest) << 64
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (size - 4))).into()
    } else if size > 0 {
        let byte = |nth: usize| u32::from(bytes[nth]) << (8 * nth);
        (byte(0) | byte(size / 2) | byte(size - 1)).into()
    } else {
        0
    }
}

#[inline(always)]
pub(crate) fn append(bytes: &[u8], out: &mut Vec<u8>) {
    if bytes.len() <= 16 { append_word(word(bytes), bytes.len(), out) } else { out.extend_from_slice(bytes) }
}

/// Appends the word's first bytes.
#[inline(always)]
pub(super) fn append_word(word: u128, size: usize, out: &mut Vec<u8>) {
    let end = out.len() + size;
    out.extend_from_slice(&word.to_le_bytes());
    out.truncate(end);
}

#[inline(always)]
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 16 { word(a) == word(b) } else { a == b }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Row;

    #[test]
    fn every_length_is_copied_and_compared_as_a_slice_is() {
        for size in 0..40 {
            let (bytes, mut out) = (Vec::from_iter(200..200 + size), vec![7]);
            append(&bytes, &mut out);
            assert_eq!((&out[1..], Row::new(&bytes).bytes()), (&bytes[..], &bytes[..]));
            assert!(same(&bytes, &out[1..]));
            for nth in 0..bytes.len() {
                let mut other = bytes.clone();
                other[nth] = 0;
                assert!(!same(&bytes, &other) && Row::new(&bytes) != Row::new(&other));
            }
        }
    }
}
