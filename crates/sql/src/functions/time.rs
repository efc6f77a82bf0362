//! Functions of dates and times.

use chrono::Datelike;
use datafusion_expr::Operator;

use super::Family;
use super::date_pattern::DatePattern;
use crate::error::fail;
use crate::expr::operators::arithmetic;
use crate::expr::{Call, Typed, cast};
use crate::types::BIGINT;
use crate::types::Type::{self, Date, Double, Instant, Interval, Months, Text, Time, Timestamp};
use crate::value::time::{self, DAY, HOUR, MILLISECOND, MINUTE, SECOND, Zone};
use crate::value::{Value, text};
use crate::{Error, Result};

const LOCAL: Type = Timestamp(6);
const USUAL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const ALL: Family = &[
    ("PROCTIME NOW CURRENT_TIMESTAMP CURRENT_ROW_TIMESTAMP", |call| now(call, &Instant(3))),
    ("LOCALTIMESTAMP", |call| now(call, &Timestamp(3))),
    ("CURRENT_DATE", |call| now(call, &Date)),
    ("CURRENT_TIME LOCALTIME", |call| now(call, &Time(0))),
    ("DATE TIME TIMESTAMP", literal),
    ("INTERVAL", interval),
    ("EXTRACT", |mut call| {
        let unit = call.constant(0)?.text().to_owned();
        call.args.remove(0);
        call.name.clone_from(&unit);
        extract(call)
    }),
    ("YEAR QUARTER MONTH WEEK DAYOFYEAR DAYOFMONTH DAYOFWEEK HOUR MINUTE SECOND", extract),
    ("TIMESTAMPADD", |call| {
        let [_, count, time] = &call.args[..] else { return Err(call.misfit()) };
        let (size, ty) = span(call.constant(0)?.text())?;
        let time = match (&time.ty, &ty) {
            (Date, Interval) if size < DAY => cast::implicit(time.clone(), &LOCAL, call.zone)?,
            _ => time.clone(),
        };
        let span = Call::new("INTERVAL", vec![count.clone(), Typed::literal(Value::Int(size), BIGINT)], call.zone);
        let span = span.takes_many(2, &BIGINT)?.gives(ty, |args, _| {
            args[0].int().checked_mul(args[1].int()).map(Value::Int).ok_or_else(|| "it is too long".into())
        })?;
        arithmetic(Operator::Plus, time, span, call.zone)
    }),
    ("TIMESTAMPDIFF", |call| {
        let (size, unit) = span(call.constant(0)?.text())?;
        let ty = if matches!((call.ty(1), call.ty(2)), (Instant(_), Instant(_))) { Instant(6) } else { LOCAL };
        call.takes(&[Text, ty.clone(), ty], &[])?.gives(crate::types::INT, move |args, _| {
            let (from, to) = (args[1].int(), args[2].int());
            Ok(Value::Int(text::wrap(
                if unit == Months { months_between(from, to) } else { to.wrapping_sub(from) } / size,
                32,
            )))
        })
    }),
    ("DATE_FORMAT", |mut call| {
        if call.ty(0) == Text {
            call.args[0] = cast::explicit(call.args[0].clone(), &LOCAL, call.zone, true)?;
        }
        let call = call.takes(&[LOCAL, Text], &[])?;
        let pattern = call.pattern(1, DatePattern::compile_local)?;
        call.gives(Text, move |args, out| {
            pattern.get(args[1])?.write(args[0].int(), 0, out);
            Ok(Value::Bytes(out))
        })
    }),
    ("FROM_UNIXTIME", |mut call| {
        if call.ty(0).is_number() {
            call.args[0] = cast::explicit(call.args[0].clone(), &BIGINT, call.zone, false)?;
        }
        let call = call.takes(&[BIGINT], &[Text])?.or_default(1, Typed::text(USUAL_PATTERN));
        let (pattern, zone) = (call.pattern(1, DatePattern::compile_older)?, call.zone);
        call.gives(Text, move |args, out| {
            let Some(instant) = in_range(args[0].int().checked_mul(SECOND)) else { return Ok(Value::Null) };
            let local = zone.local(instant);
            pattern.get(args[1])?.write(local, local - instant, out);
            Ok(Value::Bytes(out))
        })
    }),
    ("UNIX_TIMESTAMP", |call| {
        if call.args.is_empty() {
            return call.volatile().gives(BIGINT, |_, _| Ok(Value::Int(sluiceway::Timestamp::now().millis() / 1000)));
        }
        let call = call.takes(&[Text], &[Text])?.or_default(1, Typed::text(USUAL_PATTERN));
        let (pattern, zone) = (call.pattern(1, DatePattern::compile)?, call.zone);
        call.gives(BIGINT, move |args, _| {
            let parsed = pattern.get(args[1])?.parse(args[0].bytes());
            Ok(Value::Int(parsed.map_or(i64::MIN, |(local, own, _)| own.unwrap_or(zone).instant(local) / SECOND)))
        })
    }),
    ("TO_TIMESTAMP", |call| parse(call, Timestamp(3), |local, _| time::truncate(local, 3))),
    ("TO_DATE", |call| parse(call, Date, |local, _| local.div_euclid(DAY))),
    ("TO_TIMESTAMP_LTZ", |mut call| {
        if call.ty(0) == Text {
            if call.args.len() == 3 {
                call.zone = zone(call.constant(2)?).map_err(Error::new)?;
                call.name = format!("{} IN {}", call.name, call.constant(2)?.text());
                call.args.pop();
            }
            return parse(call, Instant(3), |local, zone| time::truncate(zone.instant(local), 3));
        }
        let number = if matches!(call.ty(0), Type::Integer(_)) { BIGINT } else { Double };
        let call = call.takes(&[number], &[BIGINT])?.or_default(1, Typed::literal(Value::Int(3), BIGINT));
        let (unit, digits) = match call.constant(1)?.int() {
            precision @ 0..=6 => (10_i64.pow(6 - precision as u32), precision.max(3) as u8),
            _ => fail!("the precision of `TO_TIMESTAMP_LTZ` is 0 for seconds, 3 for milliseconds, and at most 6"),
        };
        call.gives(Instant(digits), move |args, _| {
            let micros = match args[0] {
                Value::Float(number) => number.is_finite().then_some((number * unit as f64) as i64),
                number => number.int().checked_mul(unit),
            };
            Ok(in_range(micros).map_or(Value::Null, |micros| Value::Int(time::truncate(micros, digits))))
        })
    }),
    ("CONVERT_TZ", |call| {
        call.takes(&[Text, Text, Text], &[])?.gives(Text, |args, out| {
            let Some(local) = time::parse_timestamp(args[0].bytes()) else { return Ok(Value::Null) };
            time::write_timestamp(zone(args[2])?.local(zone(args[1])?.instant(local)), b' ', Some(0), out);
            Ok(Value::Bytes(out))
        })
    }),
];

fn zone(name: Value<'_>) -> Result<Zone, String> {
    Zone::parse(name.text()).ok_or_else(|| format!("unknown time zone `{}`", name.text()))
}

fn in_range(micros: Option<i64>) -> Option<i64> {
    micros.filter(|micros| time::RANGE.contains(micros))
}

fn now(call: Call, ty: &Type) -> Result<Typed> {
    let zone = call.zone;
    let now = call.takes(&[], &[])?.volatile();
    let now = now.gives(Instant(3), |_, _| Ok(Value::Int(sluiceway::Timestamp::now().millis() * MILLISECOND)))?;
    cast::implicit(now, ty, zone)
}

/// Such as `DATE '2024-02-29'`.
fn literal(call: Call) -> Result<Typed> {
    let call = call.takes(&[Text], &[])?;
    let text = call.constant(0)?.text();
    let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
    if fraction.trim_end_matches('0').len() > 6 {
        fail!("a time can have at most 6 digits after its seconds");
    }
    let digits = fraction.len().min(6) as u8;
    let ty = match &*call.name {
        "DATE" => Date,
        "TIME" => Time(digits),
        _ => Timestamp(digits),
    };
    Ok(Typed::literal(text::parse(text, &ty, call.zone).map_err(Error::new)?, ty))
}

/// A unit as an interval.
fn span(unit: &str) -> Result<(i64, Type)> {
    Ok(match unit {
        "YEAR" => (12, Months),
        "QUARTER" => (3, Months),
        "MONTH" => (1, Months),
        "WEEK" => (7 * DAY, Interval),
        "DAY" => (DAY, Interval),
        "HOUR" => (HOUR, Interval),
        "MINUTE" => (MINUTE, Interval),
        "SECOND" => (SECOND, Interval),
        "MILLISECOND" => (MILLISECOND, Interval),
        "MICROSECOND" => (1, Interval),
        _ => {
            return Err(Error::unknown(
                "unit of time",
                unit,
                "YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND".split(' '),
            ));
        }
    })
}

/// Of the text, and its first and last unit.
fn interval(call: Call) -> Result<Typed> {
    let (text, (first, ty), (last, last_ty)) =
        (call.constant(0)?.text().trim(), span(call.constant(1)?.text())?, span(call.constant(2)?.text())?);
    let lower = if ty == Months { &[1][..] } else { &[HOUR, MINUTE, SECOND] };
    let units: Vec<_> =
        [first].into_iter().chain(lower.iter().copied().filter(|unit| (last..first).contains(unit))).collect();
    let numbers: Vec<_> = text.trim_start_matches(['-', '+']).split([' ', ':', '-']).collect();
    let total = numbers.iter().zip(&units).try_fold(0_i64, |total, (number, &unit)| {
        let size = match unit {
            SECOND => {
                text::parse(number, &Type::Decimal(18, 6), Zone::UTC).ok().filter(|it| !it.is_null())?.digits() as i64
            }
            _ => i64::from(number.parse::<u32>().ok()?).checked_mul(unit)?,
        };
        total.checked_add(size).filter(|&total| total < time::RANGE.end)
    });
    match total.filter(|_| numbers.len() == units.len() && ty == last_ty && last <= first) {
        Some(total) => Ok(Typed::literal(Value::Int(if text.starts_with('-') { -total } else { total }), ty)),
        None => fail!("'{text}' is not a valid interval in those units"),
    }
}

/// The part that the call is named after.
fn extract(call: Call) -> Result<Typed> {
    let part: fn(i64) -> i64 = match (&*call.name, call.ty(0)) {
        ("DAY", Interval) => |span| span / DAY,
        ("HOUR", Interval | Time(_)) => |span| span % DAY / HOUR,
        ("MINUTE", Interval | Time(_)) => |span| span % HOUR / MINUTE,
        ("SECOND", Interval | Time(_)) => |span| span % MINUTE / SECOND,
        ("MILLISECOND", Interval | Time(_)) => |span| span % SECOND / MILLISECOND,
        ("YEAR", Months) => |months| months / 12,
        ("MONTH", Months) => |months| months % 12,
        (_, Interval | Months | Time(_)) => return Err(call.misfit()),
        ("MILLENNIUM", _) => |time| (i64::from(time::civil(time).year()) + 999) / 1000,
        ("CENTURY", _) => |time| (i64::from(time::civil(time).year()) + 99) / 100,
        ("DECADE", _) => |time| i64::from(time::civil(time).year()) / 10,
        ("YEAR", _) => |time| time::civil(time).year().into(),
        ("ISOYEAR", _) => |time| time::civil(time).iso_week().year().into(),
        ("QUARTER", _) => |time| time::civil(time).quarter().into(),
        ("MONTH", _) => |time| time::civil(time).month().into(),
        ("WEEK", _) => |time| time::civil(time).iso_week().week().into(),
        ("DOY" | "DAYOFYEAR", _) => |time| time::civil(time).ordinal().into(),
        ("DAY" | "DAYOFMONTH", _) => |time| time::civil(time).day().into(),
        ("DOW" | "DAYOFWEEK", _) => |time| time::civil(time).weekday().number_from_sunday().into(),
        ("ISODOW", _) => |time| time::civil(time).weekday().number_from_monday().into(),
        ("HOUR", _) => |time| time.rem_euclid(DAY) / HOUR,
        ("MINUTE", _) => |time| time.rem_euclid(HOUR) / MINUTE,
        ("SECOND", _) => |time| time.rem_euclid(MINUTE) / SECOND,
        ("MILLISECOND", _) => |time| time.rem_euclid(SECOND) / MILLISECOND,
        ("MICROSECOND", _) => |time| time.rem_euclid(SECOND),
        ("EPOCH", _) => |time| time.div_euclid(SECOND),
        (unit, _) => return Err(span(unit).err().unwrap_or_else(|| call.misfit())),
    };
    let ty = Some(call.ty(0)).filter(|ty| matches!(ty, Interval | Months | Time(_))).unwrap_or(LOCAL);
    call.takes(&[ty], &[])?.gives(BIGINT, move |args, _| Ok(Value::Int(part(args[0].int()))))
}

/// `FLOOR(time TO unit)`, or `CEIL` if `up`.
pub(super) fn round(call: Call, up: bool) -> Result<Typed> {
    let (ty, (size, unit)) = (call.ty(0), span(call.constant(1)?.text())?);
    if !ty.is_timestamp() && !matches!(ty, Date | Time(_)) {
        return Err(call.misfit());
    }
    let (zone, scale) =
        (if matches!(ty, Instant(_)) { call.zone } else { Zone::UTC }, if ty == Date { DAY } else { 1 });
    call.gives(ty, move |args, _| {
        let local = zone.local(args[0].int().saturating_mul(scale)).clamp(time::RANGE.start, time::RANGE.end);
        let (floor, next) = if unit == Months {
            let (year, month) = (time::civil(local).year(), i64::from(time::civil(local).month0()));
            let floor = time::days(year.into(), month - month % size + 1, 1).unwrap_or_default() * DAY;
            (floor, time::add_months(floor, size).unwrap_or(floor))
        } else {
            // Weeks start on Sundays, the first of which was three days into 1970.
            let floor = local - (local - 3 * DAY).rem_euclid(size);
            (floor, floor + size)
        };
        Ok(Value::Int(zone.instant(if up && floor < local { next } else { floor }).div_euclid(scale)))
    })
}

/// As in Flink, the time of day counts only if the months end on the very day, and then always rounds down.
fn months_between(from: i64, to: i64) -> i64 {
    let (first, last) = (from.div_euclid(DAY) * DAY, to.div_euclid(DAY) * DAY);
    let month = |time| i64::from(time::civil(time).year()) * 12 + i64::from(time::civil(time).month());
    let (early, late) = (first.min(last), first.max(last));
    let months = month(late) - month(early);
    let months = months - i64::from(time::add_months(early, months).is_some_and(|reached| reached > late));
    let months = if last < first { -months } else { months };
    months - i64::from(time::add_months(first, months) == Some(last) && to - last < from - first)
}

/// Text that does not fit the pattern gives null.
fn parse(call: Call, ty: Type, finish: fn(i64, Zone) -> i64) -> Result<Typed> {
    let call = call.takes(&[Text], &[Text])?;
    let pattern = (call.args.len() > 1).then(|| call.pattern(1, DatePattern::compile)).transpose()?;
    let (zone, may_have_more) = (call.zone, ty == Date);
    call.gives(ty, move |args, _| {
        let text = args[0].bytes().trim_ascii();
        let parsed = match &pattern {
            Some(pattern) => pattern.get(args[1])?.parse(text).filter(|(.., rest)| may_have_more || rest.is_empty()),
            None => None,
        };
        let plain = || time::parse_timestamp(text).filter(|_| may_have_more || !time::is_iso(text)).zip(Some(zone));
        let parsed = parsed.map(|(local, own, _)| (local, own.unwrap_or(zone))).or_else(plain);
        Ok(parsed.map_or(Value::Null, |(local, zone)| Value::Int(finish(local, zone))))
    })
}
