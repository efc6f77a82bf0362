//! Dates and times as numbers, in zones, and as text. Years run from 0 to 9999 wherever they are spelled out.

use chrono::{DateTime, Datelike, MappedLocalTime, Months, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{GapInfo, Tz};

pub(crate) const MILLISECOND: i64 = 1000;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
/// The microseconds of the years 0 to 9999.
pub(crate) const RANGE: std::ops::Range<i64> = -719_528 * DAY..2_932_897 * DAY;

/// The value of `table.local-time-zone`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Zone {
    /// So many microseconds ahead of UTC.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name.strip_prefix("GMT").or(name.strip_prefix("UTC")).unwrap_or(name) {
            "" | "Z" if !name.is_empty() => Some(Self::UTC),
            offset if offset.starts_with(['+', '-']) => {
                let packed = offset[1..].split_at_checked(2).filter(|(_, minutes)| minutes.len() == 2);
                let (hours, minutes) = offset[1..].split_once(':').or(packed).unwrap_or((&offset[1..], "0"));
                let size = number(hours.as_bytes(), 18)? * HOUR + number(minutes.as_bytes(), 59)? * MINUTE;
                Some(Self::Fixed(if offset.starts_with('-') { -size } else { size }))
            }
            _ => name.parse().ok().map(Self::Named),
        }
    }

    /// What the zone's clocks show at an instant.
    #[inline]
    pub(crate) fn local(self, instant: i64) -> i64 {
        instant.saturating_add(match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => micros(zone.offset_from_utc_datetime(&civil(instant))),
        })
    }

    /// The first instant at which the clocks show this. A time that they skip is moved on by the gap, as in Java.
    #[inline]
    pub(crate) fn instant(self, local: i64) -> i64 {
        local.saturating_sub(match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => match zone.offset_from_local_datetime(&civil(local)).earliest() {
                Some(offset) => micros(offset),
                None => micros(zone.offset_from_utc_datetime(&civil(local - DAY))),
            },
        })
    }

    /// The instant from which the clocks never again show less than this.
    pub(crate) fn past(self, local: i64) -> i64 {
        let Self::Named(zone) = self else { return self.instant(local) };
        let before = civil(local.saturating_sub(1));
        match zone.offset_from_local_datetime(&before) {
            MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(_, offset) => {
                local.saturating_sub(micros(offset))
            }
            MappedLocalTime::None => {
                GapInfo::new(&before, &zone).and_then(|gap| gap.end).map_or(local, |end| end.timestamp_micros())
            }
        }
    }
}

fn micros(offset: impl Offset) -> i64 {
    i64::from(offset.fix().local_minus_utc()) * SECOND
}

#[inline]
pub(crate) fn civil(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros.clamp(RANGE.start, RANGE.end - 1)).unwrap_or_default().naive_utc()
}

#[inline]
pub(crate) fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)?;
    Some(date.to_epoch_days().into())
}

/// The day stays within its month.
pub(crate) fn add_months(time: i64, months: i64) -> Option<i64> {
    let (time, size) = (civil(time), Months::new(months.unsigned_abs().try_into().ok()?));
    let moved = if months < 0 { time.checked_sub_months(size) } else { time.checked_add_months(size) };
    Some(moved?.and_utc().timestamp_micros())
}

/// Drops all but so many digits of the fraction.
#[inline]
pub(crate) fn truncate(micros: i64, digits: u8) -> i64 {
    match digits {
        3 => micros - micros.rem_euclid(MILLISECOND),
        6.. => micros,
        _ => micros - micros.rem_euclid(10_i64.pow(6 - u32::from(digits))),
    }
}

#[inline(always)]
fn number(digits: &[u8], most: i64) -> Option<i64> {
    if digits.is_empty() || digits.len() > 9 {
        return None;
    }
    let add = |sum, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'));
    digits.iter().try_fold(0, add).filter(|&number| number <= most)
}

/// `2024-02-29`, in days.
#[inline]
pub(crate) fn parse_date(text: &[u8]) -> Option<i64> {
    if let [_, _, _, _, b'-', _, _, b'-', _, _] = text {
        return days(number(&text[..4], 9999)?, number(&text[5..7], 12)?, number(&text[8..], 31)?);
    }
    let mut parts = text.split(|&byte| byte == b'-');
    let mut next = |most| number(parts.next()?, most);
    days(next(9999)?, next(12)?, next(31)?).filter(|_| parts.next().is_none())
}

/// `13:45`, `13:45:30` or `13:45:30.123`.
#[inline]
pub(crate) fn parse_time(text: &[u8]) -> Option<i64> {
    let (whole, fraction) = match text.iter().position(|&byte| byte == b'.') {
        Some(point) => (&text[..point], &text[point + 1..]),
        None => (text, &b"0"[..]),
    };
    let (hour, minute, second) = match whole {
        [_, _, b':', _, _, b':', _, _] => (&whole[..2], &whole[3..5], &whole[6..]),
        _ => {
            let mut parts = whole.splitn(3, |&byte| byte == b':');
            (parts.next()?, parts.next()?, parts.next().unwrap_or(b"0"))
        }
    };
    let fraction = number(fraction, i64::MAX)? * 10_i64.pow(9 - fraction.len() as u32) / 1000;
    Some(number(hour, 23)? * HOUR + number(minute, 59)? * MINUTE + number(second, 59)? * SECOND + fraction)
}

/// A date, perhaps with a time after a space or a `T`.
#[inline]
pub(crate) fn parse_timestamp(text: &[u8]) -> Option<i64> {
    // The usual spelling, whose parts need no search.
    if let Ok(text @ [_, _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', _, _, b':', _, _, b':', _, _, b'.', _, _, _]) =
        <&[u8; 23]>::try_from(text)
    {
        let time = number(&text[11..13], 23)? * HOUR
            + number(&text[14..16], 59)? * MINUTE
            + number(&text[17..19], 59)? * SECOND;
        return Some(parse_date(&text[..10])? * DAY + time + number(&text[20..], 999)? * MILLISECOND);
    }
    match text.iter().position(|&byte| matches!(byte, b' ' | b'T')) {
        Some(gap) => Some(parse_date(&text[..gap])? * DAY + parse_time(&text[gap + 1..])?),
        None => Some(parse_date(text)? * DAY),
    }
}

/// Flink's formats can read a `T` between a date and its time, but its casts and functions cannot.
pub(crate) fn is_iso(text: &[u8]) -> bool {
    text.contains(&b'T')
}

/// A timestamp that may end in `Z` or an offset, and is otherwise in `zone`.
pub(crate) fn parse_instant(text: &str, zone: Zone) -> Option<i64> {
    let (local, zone) = match text.rfind(['Z', '+', '-']).filter(|&start| start > 10) {
        Some(start) => (&text[..start], Zone::parse(&text[start..])?),
        None => (text, zone),
    };
    parse_timestamp(local.trim_end().as_bytes()).map(|local| zone.instant(local))
}

#[inline]
pub(crate) fn write_padded(number: i64, width: usize, out: &mut Vec<u8>) {
    if width == 2 && (0..100).contains(&number) {
        return out.extend_from_slice(&[b'0' + number as u8 / 10, b'0' + number as u8 % 10]);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

pub(crate) fn write_date(days: i64, out: &mut Vec<u8>) {
    let date = civil(days.saturating_mul(DAY));
    write_padded(date.year().into(), 4, out);
    for part in [date.month(), date.day()] {
        out.push(b'-');
        write_padded(part.into(), 2, out);
    }
}

/// With so many digits of the fraction, or else as many as it needs.
pub(crate) fn write_time(micros: i64, digits: Option<u8>, out: &mut Vec<u8>) {
    let micros = micros.rem_euclid(DAY);
    write_padded(micros / HOUR, 2, out);
    for part in [micros / MINUTE, micros / SECOND] {
        out.push(b':');
        write_padded(part % 60, 2, out);
    }
    let point = out.len();
    out.push(b'.');
    write_padded(micros % SECOND, 6, out);
    let needed = || out[point + 1..].iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
    let digits = digits.map_or_else(needed, usize::from);
    out.resize(point + digits + usize::from(digits > 0), b'0');
}

pub(crate) fn write_timestamp(micros: i64, separator: u8, digits: Option<u8>, out: &mut Vec<u8>) {
    write_date(micros.div_euclid(DAY), out);
    out.push(separator);
    write_time(micros, digits, out);
}
