//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm:ss`, in English.

use chrono::{Datelike, Timelike};

use crate::value::Fault;
use crate::value::time::{self, DAY, HOUR, MINUTE, SECOND, Zone};

const MONTHS: &str = "January February March April May June July August September October November December";
const DAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";
/// Stands for the older `u`.
const WEEKDAY: u8 = b'#';

#[derive(Clone)]
pub(super) struct DatePattern(Vec<Piece>);

#[derive(Clone, Copy)]
enum Piece {
    Literal(u8),
    /// A letter, and how often it stands there.
    Field(u8, usize),
}

impl DatePattern {
    pub(super) fn compile(pattern: &str) -> Result<Self, Fault> {
        let (mut pieces, mut quoted, mut previous) = (Vec::new(), false, 0);
        for byte in pattern.bytes() {
            match (byte, pieces.last_mut()) {
                (b'\'', _) => {
                    quoted = !quoted;
                    if previous == b'\'' {
                        pieces.push(Piece::Literal(byte));
                        previous = 0;
                        continue;
                    }
                }
                _ if quoted || !byte.is_ascii_alphabetic() => pieces.push(Piece::Literal(byte)),
                (_, Some(Piece::Field(_, count))) if previous == byte => *count += 1,
                _ if b"yuYMLwdDEeQaHhkKmsSXZ".contains(&byte) => pieces.push(Piece::Field(byte, 1)),
                _ => return Err(format!("the letter `{}` in a date pattern is not supported", char::from(byte))),
            }
            previous = byte;
        }
        Ok(Self(pieces))
    }

    /// For the functions that go by Java's older patterns, in which `u` is the day of the week from Monday.
    pub(super) fn compile_older(pattern: &str) -> Result<Self, Fault> {
        let older = |piece| if let Piece::Field(b'u', count) = piece { Piece::Field(WEEKDAY, count) } else { piece };
        Ok(Self(Self::compile(pattern)?.0.into_iter().map(older).collect()))
    }

    /// For a time that is in no zone.
    pub(super) fn compile_local(pattern: &str) -> Result<Self, Fault> {
        let pattern = Self::compile(pattern)?;
        match pattern.0.iter().any(|piece| matches!(piece, Piece::Field(b'X' | b'Z', _))) {
            true => Err("this pattern cannot have an offset, as the time is in no zone".into()),
            false => Ok(pattern),
        }
    }

    /// `micros` is a local time, which is `offset` ahead of UTC.
    pub(super) fn write(&self, micros: i64, offset: i64, out: &mut Vec<u8>) {
        let time = time::civil(micros);
        // Weeks start on Sundays, and belong to the year in which they end.
        let week_end = || time::civil(micros.saturating_add(i64::from(7 - time.weekday().number_from_sunday()) * DAY));
        for &piece in &self.0 {
            let (letter, count) = match piece {
                Piece::Literal(byte) => {
                    out.push(byte);
                    continue;
                }
                Piece::Field(letter @ (b'X' | b'Z'), count) => {
                    write_offset(offset, letter, count, out);
                    continue;
                }
                Piece::Field(letter, count) => (letter, count),
            };
            let mut word = |words: &str, nth: u32| {
                let word = words.split(' ').nth(nth as usize).unwrap_or_default();
                out.extend(word.bytes().take(if count < 4 { 3 } else { usize::MAX }));
            };
            let number = match (letter, count) {
                (b'M' | b'L', 3..) => Err((MONTHS, time.month0())),
                (b'E', _) | (b'e', 3..) => Err((DAYS, time.weekday().num_days_from_monday())),
                (b'a', _) => Err(("AM PM", time.hour() / 12)),
                (b'y' | b'u' | b'Y', _) => {
                    let year = if letter == b'Y' { week_end().year() } else { time.year() };
                    Ok(year as u32 % if count == 2 { 100 } else { 10_000 })
                }
                (b'w', _) => Ok(week_end().ordinal0() / 7 + 1),
                (b'e', _) => Ok(time.weekday().number_from_sunday()),
                (WEEKDAY, _) => Ok(time.weekday().number_from_monday()),
                (b'M' | b'L', _) => Ok(time.month()),
                (b'Q', _) => Ok(time.quarter()),
                (b'd', _) => Ok(time.day()),
                (b'D', _) => Ok(time.ordinal()),
                (b'H', _) => Ok(time.hour()),
                (b'k', _) => Ok((time.hour() + 23) % 24 + 1),
                (b'K', _) => Ok(time.hour() % 12),
                (b'h', _) => Ok(time.hour12().1),
                (b'm', _) => Ok(time.minute()),
                (b's', _) => Ok(time.second()),
                _ => Ok(time.nanosecond() / 10_u32.pow(9 - count.min(9) as u32)),
            };
            match number {
                Ok(number) => time::write_padded(number.into(), count, out),
                Err((words, nth)) => word(words, nth),
            }
        }
    }

    /// The local time at the start of `text`, its zone if it has an offset, and what is left.
    pub(super) fn parse<'a>(&self, mut text: &'a [u8]) -> Option<(i64, Option<Zone>, &'a [u8])> {
        let mut zone = None;
        let (mut year, mut month, mut day, mut ordinal, mut micros) = (1970, 1, 1, 1, 0);
        for (nth, &piece) in self.0.iter().enumerate() {
            let mut word = |words: &str, count| {
                words.split(' ').zip(0..).find_map(|(word, nth)| {
                    let word = if count < 4 { &word[..word.len().min(3)] } else { word };
                    let (start, rest) = text.split_at_checked(word.len())?;
                    start.eq_ignore_ascii_case(word.as_bytes()).then(|| text = rest).map(|()| nth)
                })
            };
            match piece {
                Piece::Literal(byte) => text = text.strip_prefix(&[byte])?,
                Piece::Field(b'M' | b'L', count @ 3..) => month = word(MONTHS, count)? + 1,
                Piece::Field(b'E', count) => _ = word(DAYS, count)?,
                Piece::Field(b'X' | b'Z', _) => {
                    let digits = text.get(1..)?.iter().take_while(|it| it.is_ascii_digit() || **it == b':').count();
                    let offset;
                    (offset, text) = text.split_at(1 + digits);
                    zone = Some(Zone::parse(str::from_utf8(offset).ok()?)?);
                }
                Piece::Field(b'a', _) => micros += word("AM PM", 1)? * 12 * HOUR,
                Piece::Field(letter, count) => {
                    let most = if matches!(self.0.get(nth + 1), Some(Piece::Field(..))) { count.min(9) } else { 9 };
                    let digits;
                    (digits, text) = text.split_at(text.iter().take(most).take_while(|it| it.is_ascii_digit()).count());
                    let number: i64 = str::from_utf8(digits).ok()?.parse().ok()?;
                    match (letter, number) {
                        (b'y' | b'u' | b'Y', ..10_000) => year = number + if count == 2 { 2000 } else { 0 },
                        (b'M' | b'L', _) => month = number,
                        (b'd', _) => day = number,
                        (b'D', 1..=366) => ordinal = number,
                        (b'H', ..24) | (b'k', 1..=24) => micros += number % 24 * HOUR,
                        (b'K', ..12) | (b'h', 1..=12) => micros += number % 12 * HOUR,
                        (b'm', ..60) => micros += number * MINUTE,
                        (b's', ..60) => micros += number * SECOND,
                        (b'S', _) => micros += number * 10_i64.pow(9 - digits.len() as u32) / 1000,
                        _ => return None,
                    }
                }
            }
        }
        Some(((time::days(year, month, day)? + ordinal - 1) * DAY + micros, zone, text))
    }
}

fn write_offset(offset: i64, letter: u8, count: usize, out: &mut Vec<u8>) {
    if letter == b'X' && offset == 0 {
        return out.push(b'Z');
    }
    out.push(if offset < 0 { b'-' } else { b'+' });
    time::write_padded(offset.abs() / HOUR, 2, out);
    if (letter, count) != (b'X', 1) {
        out.extend((letter == b'X' && count > 2).then_some(b':'));
        time::write_padded(offset.abs() % HOUR / MINUTE, 2, out);
    }
}
