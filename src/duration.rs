//! Durations as flags and messages spell them.

use std::fmt;
use std::time::Duration;

use sluiceway_connector::{Error, Result};

/// In milliseconds, largest first.
const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Parses a whole number and a unit, such as `200ms`, `10s`, `1m`, `1h` or `1d`. It suits clap's `value_parser`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = text[..text.len() - unit.len()].parse::<u64>().ok();
    let unit = UNITS.iter().find(|(name, _)| *name == unit || text == "0");
    let millis = number.zip(unit).and_then(|(number, (_, millis))| number.checked_mul(*millis));
    millis.map(Duration::from_millis).ok_or_else(|| Error::lasting("expected a whole number and ms, s, m, h or d"))
}

/// Shows a duration in the largest unit that holds it exactly. Checkpoints compare this text.
pub(crate) struct Spelled(pub(crate) Duration);

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        let (unit, size) = UNITS.into_iter().find(|&(_, size)| millis.is_multiple_of(size.into())).unwrap_or(("ms", 1));
        write!(f, "{}{unit}", millis / u128::from(size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_they_are_spelled() {
        for text in ["200ms", "1500ms", "10s", "90s", "1m", "1h", "7d"] {
            assert_eq!(Spelled(parse_duration(text).unwrap()).to_string(), text);
        }
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        for text in ["", "5", "s", "-1s", "1.5s", "1 s", "1w", "99999999999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
