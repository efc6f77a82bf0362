use std::iter::repeat_n;

/// A decimal number as it was written, less its leading and trailing zeros: `digits × 10^exponent`.
#[derive(Debug)]
pub(super) struct Decimal<'a> {
    negative: bool,
    /// Empty for zero. It may still hold the point.
    digits: &'a str,
    exponent: i64,
}

impl<'a> Decimal<'a> {
    /// Reads `-12.50` or `1e-7`.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let magnitude = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        {
            return None;
        }
        let trimmed = magnitude.trim_end_matches(['0', '.']);
        let zeros = magnitude[trimmed.len()..].matches('0').count();
        Some(match trimmed.trim_start_matches(['0', '.']) {
            "" => Self { negative: false, digits: "", exponent: 0 },
            digits => Self {
                negative: number.starts_with('-'),
                digits,
                exponent: exponent + zeros as i64 - fraction.len() as i64,
            },
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(|&byte| byte != b'.')
    }

    /// Replaces `out` with the number in plain notation, if `DECIMAL(precision, scale)` holds it.
    pub(super) fn write_within(
        &self,
        precision: i32,
        scale: i32,
        unsigned: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        out.clear();
        let before_point = self.digits().count() as i64 + self.exponent;
        if self.digits.is_empty() {
            out.push(b'0');
            return Ok(());
        } else if unsigned && self.negative {
            return Err("is negative".to_owned());
        } else if before_point > i64::from(precision - scale) {
            return Err("is too large".to_owned());
        } else if -self.exponent > i64::from(scale) {
            return Err(format!("would be rounded to {scale} decimal places"));
        }
        let zeros = |count: i64| repeat_n(b'0', count.max(0) as usize);
        out.extend(self.negative.then_some(b'-'));
        out.extend(zeros(1 - before_point).chain(self.digits()).chain(zeros(self.exponent)));
        if self.exponent < 0 {
            out.insert(out.len() - self.exponent.unsigned_abs() as usize, b'.');
        }
        Ok(())
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.negative, self.exponent) == (other.negative, other.exponent) && self.digits().eq(other.digits())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(text: &str, precision: i32, scale: i32) -> Option<String> {
        let mut out = Vec::new();
        Decimal::parse(text)?.write_within(precision, scale, false, &mut out).ok()?;
        String::from_utf8(out).ok()
    }

    #[test]
    fn equal_numbers_are_written_alike() {
        let cases = [("-012.50", "-12.5"), ("1e-3", "0.001"), ("1.5E3", "1500"), ("100.", "100"), (".5", "0.5")];
        for (text, expected) in cases.into_iter().chain([("-0.00", "0"), ("0e99", "0"), ("10.01", "10.01")]) {
            assert_eq!(plain(text, 7, 3).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_does_not_fit_or_is_no_number_is_refused() {
        for text in ["10000", "0.0001", "1e2000000000", "1e-2000000000", "", ".", "-", "1.2.3", "--1", "NaN", "1e"] {
            assert_eq!(plain(text, 7, 3), None, "{text}");
        }
        assert_eq!(plain("1200", 2, -2).as_deref(), Some("1200"));
        assert_eq!(plain("1250", 2, -2), None);
    }
}
