//! Functions of text. Positions and lengths count characters, from 1.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use sluiceway::connector::MAX_RECORD_BYTES;

use super::Family;
use crate::Result;
use crate::error::fail;
use crate::expr::{Call, Typed, cast};
use crate::types::Type::{self, Boolean, Bytes, Text};
use crate::types::{BIGINT, INT};
use crate::value::{Fault, Value};

pub(super) const ALL: Family = &[
    ("CHAR_LENGTH CHARACTER_LENGTH", |call| {
        call.takes(&[Text], &[])?.gives(INT, |args, _| Ok(Value::Int(length(args[0].text()))))
    }),
    ("UPPER", |call| recase(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)),
    ("LOWER", |call| recase(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)),
    ("INITCAP", |call| {
        call.takes(&[Text], &[])?.gives(Text, |args, out| {
            for &byte in args[0].bytes() {
                let continues = out.last().is_some_and(u8::is_ascii_alphanumeric);
                out.push(if continues { byte.to_ascii_lowercase() } else { byte.to_ascii_uppercase() });
            }
            Ok(Value::Bytes(out))
        })
    }),
    ("TRIM", |call| {
        let call = call.takes(&[Text, Text, Text], &[])?;
        let side = call.constant(2)?.text().to_owned();
        trim(call, side != "TRAILING", side != "LEADING")
    }),
    ("LTRIM", |call| trim(call.takes(&[Text], &[Text])?, true, false)),
    ("RTRIM", |call| trim(call.takes(&[Text], &[Text])?, false, true)),
    ("BTRIM", |call| trim(call.takes(&[Text], &[Text])?, true, true)),
    ("SUBSTRING SUBSTR", |call| {
        call.takes(&[Text, BIGINT], &[BIGINT])?.gives(Text, |args, _| {
            let (text, count) = (args[0].text(), args.get(2).map_or(i64::MAX, |count| count.int()));
            let start = if args[1].int() < 0 { length(text) + args[1].int() } else { (args[1].int() - 1).max(0) };
            Ok(match (start, count) {
                (_, ..0) => Value::Null,
                (..0, _) => Value::of_text(""),
                _ => Value::of_text(split(split(text, start).1, count).0),
            })
        })
    }),
    ("LEFT", |call| {
        call.takes(&[Text, BIGINT], &[])?
            .gives(Text, |args, _| Ok(Value::of_text(split(args[0].text(), args[1].int()).0)))
    }),
    ("RIGHT", |call| {
        call.takes(&[Text, BIGINT], &[])?.gives(Text, |args, _| {
            Ok(Value::of_text(split(args[0].text(), length(args[0].text()).saturating_sub(args[1].int())).1))
        })
    }),
    ("POSITION LOCATE", |call| {
        call.takes(&[Text, Text], &[BIGINT])?.gives(INT, |args, _| {
            Ok(position(args[1].text(), args[0].text(), args.get(2).map_or(1, |from| from.int())))
        })
    }),
    ("INSTR", |call| {
        call.takes(&[Text, Text], &[BIGINT, BIGINT])?.gives(INT, |args, _| {
            let ([from, nth], text) = ([2, 3].map(|nth| args.get(nth).map_or(1, |it| it.int())), args[0].text());
            let skipped = usize::try_from(nth.saturating_sub(1)).map_err(|_| "occurrences count from 1")?;
            let is_there = |offset: usize| text[offset..].starts_with(args[1].text());
            let mut places = text.char_indices().zip(1..).filter(|((offset, _), _)| is_there(*offset)).map(|it| it.1);
            // From a negative position, it searches backwards.
            let found = match from {
                0 => None,
                1.. => places.by_ref().filter(|&place| place >= from).nth(skipped),
                _ => {
                    let last = length(text) + 2 + from - length(args[1].text());
                    Vec::from_iter(places.take_while(|&place| place <= last)).into_iter().nth_back(skipped)
                }
            };
            Ok(Value::Int(found.unwrap_or((args[1].bytes().is_empty() && from > 0).into())))
        })
    }),
    ("OVERLAY", |call| {
        call.takes(&[Text, Text, BIGINT], &[BIGINT])?.gives(Text, |args, out| {
            let (text, start) = (args[0].text(), args[2].int());
            if !(1..=length(text)).contains(&start) {
                return Ok(args[0]);
            }
            let ((head, tail), count) =
                (split(text, start - 1), args.get(3).map_or(length(args[1].text()), |it| it.int()));
            joined([head, args[1].text(), if count > 0 { split(tail, count).1 } else { "" }], "", out)
        })
    }),
    ("REPLACE", |call| {
        let call = call.takes(&[Text, Text, Text], &[])?;
        call.gives(Text, |args, out| joined(args[0].text().split(args[1].text()), args[2].text(), out))
    }),
    ("TRANSLATE", |call| {
        call.takes(&[Text, Text, Text], &[])?.gives(Text, |args, out| {
            let place = |c| args[1].text().chars().position(|from| from == c);
            Ok(spelled(
                args[0].text().chars().filter_map(|c| place(c).map_or(Some(c), |nth| args[2].text().chars().nth(nth))),
                out,
            ))
        })
    }),
    ("LPAD RPAD", |call| {
        let pads_left = call.name == "LPAD";
        call.takes(&[Text, BIGINT, Text], &[])?.gives(Text, move |args, out| {
            let (size, pad) = (args[1].int(), args[2].text());
            if size < 0 || pad.is_empty() {
                return Ok(Value::Null);
            }
            let text = split(args[0].text(), size).0;
            let padding = pad.chars().cycle().take(within_limit((size - length(text)) as usize)?);
            Ok(if pads_left {
                spelled(padding.chain(text.chars()), out)
            } else {
                spelled(text.chars().chain(padding), out)
            })
        })
    }),
    ("REPEAT", |call| {
        call.takes(&[Text, BIGINT], &[])?.gives(Text, |args, out| {
            let times = if args[0].bytes().is_empty() { 0 } else { args[1].int().max(0) as usize };
            joined(std::iter::repeat_n(args[0].text(), times), "", out)
        })
    }),
    ("REVERSE", |call| {
        call.takes(&[Text], &[])?.gives(Text, |args, out| Ok(spelled(args[0].text().chars().rev(), out)))
    }),
    ("CONCAT ||", |call| as_text(call)?.gives(Text, |args, out| joined(args.iter().map(|arg| arg.text()), "", out))),
    ("CONCAT_WS", |call| {
        as_text(call)?.seeing_nulls().gives(Text, |args, out| match args[0] {
            Value::Null => Ok(Value::Null),
            between => joined(args[1..].iter().filter(|arg| !arg.is_null()).map(|arg| arg.text()), between.text(), out),
        })
    }),
    ("ELT", |call| {
        let types = Vec::from_iter([BIGINT].into_iter().chain(call.args.iter().skip(1).map(|_| Text)));
        call.takes(&types, &[])?.seeing_nulls().gives(Text, |args, _| {
            let nth = usize::try_from(args[0].int()).ok().filter(|&nth| nth > 0);
            Ok(nth.and_then(|nth| args.get(nth).copied()).unwrap_or(Value::Null))
        })
    }),
    ("SPLIT_INDEX", |mut call| {
        if matches!(call.ty(1), Type::Integer(_)) {
            call.args[1] = character(Call::new("CHR", vec![call.args[1].clone()], call.zone))?;
        }
        call.takes(&[Text, Text, BIGINT], &[])?.gives(Text, |args, _| {
            let (text, nth) = (args[0].text(), usize::try_from(args[2].int()).unwrap_or(usize::MAX));
            let piece = match *args[1].bytes() {
                _ if text.is_empty() => None,
                [] => text.split(char::is_whitespace).nth(nth),
                [byte] => text.split(char::from(byte)).nth(nth),
                _ => text.split(args[1].text()).nth(nth),
            };
            Ok(piece.map_or(Value::Null, Value::of_text))
        })
    }),
    ("SPLIT", |call| {
        call.takes(&[Text, Text], &[])?.gives(Type::Array(Text.into()), |args, out| {
            let pieces =
                args[0].text().split(args[1].text()).filter(|it| !it.is_empty() || !args[1].bytes().is_empty());
            pieces.filter(|_| !args[0].bytes().is_empty()).for_each(|piece| Value::of_text(piece).write(out));
            Ok(Value::Nested(out))
        })
    }),
    ("STARTSWITH", |call| {
        call.takes(&[Text, Text], &[])?
            .gives(Boolean, |args, _| Ok(Value::Bool(args[0].bytes().starts_with(args[1].bytes()))))
    }),
    ("ENDSWITH", |call| {
        call.takes(&[Text, Text], &[])?
            .gives(Boolean, |args, _| Ok(Value::Bool(args[0].bytes().ends_with(args[1].bytes()))))
    }),
    ("IS_DIGIT", |call| consists_of(call, char::is_numeric)),
    ("IS_ALPHA", |call| consists_of(call, char::is_alphabetic)),
    ("IS_DECIMAL", |call| {
        as_text(call)?
            .takes(&[Text], &[])?
            .seeing_nulls()
            .gives(Boolean, |args, _| Ok(Value::Bool(args[0].text().trim_ascii().parse().is_ok_and(f64::is_finite))))
    }),
    ("ASCII", |call| {
        let call = call.takes(&[Text], &[])?;
        call.gives(INT, |args, _| Ok(Value::Int(args[0].bytes().first().map_or(0, |&byte| (byte as i8).into()))))
    }),
    ("CHR", character),
    ("ENCODE", |call| in_utf8(call, Text)?.gives(Bytes, |args, _| Ok(args[0]))),
    ("DECODE", |call| {
        in_utf8(call, Bytes)?.gives(Text, |args, out| joined([&*String::from_utf8_lossy(args[0].bytes())], "", out))
    }),
    ("UNHEX", |call| {
        call.takes(&[Text], &[])?.gives(Bytes, |args, out| {
            // As in Flink, an odd digit at the start gives a zero.
            let (odd, digits) = args[0].bytes().split_at(args[0].bytes().len() % 2);
            out.resize(odd.len(), 0);
            Ok(hex::decode(digits).map(|bytes| out.extend(bytes)).map_or(Value::Null, |()| Value::Bytes(out)))
        })
    }),
    ("HEX", |call| match call.ty(0) {
        Text | Bytes => {
            of_bytes(call)?.gives(Text, |args, out| joined([&*hex::encode_upper(args[0].bytes())], "", out))
        }
        _ => {
            call.takes(&[BIGINT], &[])?.gives(Text, |args, out| Ok(formatted(format_args!("{:X}", args[0].int()), out)))
        }
    }),
    ("TO_BASE64", |call| {
        of_bytes(call)?.gives(Text, |args, out| joined([&*BASE64_STANDARD.encode(args[0].bytes())], "", out))
    }),
    ("FROM_BASE64", |call| {
        of_bytes(call)?.gives(Text, |args, out| {
            let bytes = BASE64_STANDARD.decode(args[0].bytes()).map_err(|cause| cause.to_string())?;
            joined([&*String::from_utf8_lossy(&bytes)], "", out)
        })
    }),
    ("MD5", digest::<Md5>),
    ("SHA1", digest::<Sha1>),
    ("SHA224", digest::<Sha224>),
    ("SHA256", digest::<Sha256>),
    ("SHA384", digest::<Sha384>),
    ("SHA512", digest::<Sha512>),
    ("SHA2", |call| {
        let mut call = call.takes(&[Text, BIGINT], &[])?;
        let bits = call.constant(1)?.int();
        call.args.truncate(1);
        call.name = format!("SHA{bits}");
        match super::find(&call.name) {
            Some(function) if bits > 2 => function(call),
            _ => fail!("`SHA2` gives 224, 256, 384 or 512 bits"),
        }
    }),
    ("UUID", |call| {
        call.takes(&[], &[])?.volatile().gives(Text, |_, out| {
            let (a, b, c) = (fastrand::u32(..), fastrand::u16(..), fastrand::u16(0x4000..0x5000));
            let (d, e) = (fastrand::u16(0x8000..0xC000), fastrand::u64(..1 << 48));
            Ok(formatted(format_args!("{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}"), out))
        })
    }),
];

fn character(call: Call) -> Result<Typed> {
    let call = call.takes(&[BIGINT], &[])?;
    call.gives(Text, |args, out| Ok(spelled((args[0].int() >= 0).then_some(char::from(args[0].int() as u8)), out)))
}

/// For a value and the name of its encoding.
fn in_utf8(call: Call, ty: Type) -> Result<Call> {
    let call = call.takes(&[ty, Text], &[])?;
    if !call.constant(1)?.text().replace('-', "").eq_ignore_ascii_case("UTF8") {
        fail!("`{}` supports only 'UTF-8'", call.name);
    }
    Ok(call)
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The first so many characters, and the rest.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(offset, _)| offset))
}

fn position(text: &str, wanted: &str, from: i64) -> Value<'static> {
    let (skipped, rest) = split(text, from.saturating_sub(1));
    Value::Int(rest.find(wanted).map_or(0, |offset| length(&text[..skipped.len() + offset]) + 1))
}

pub(super) fn within_limit(size: usize) -> Result<usize, Fault> {
    if size <= MAX_RECORD_BYTES { Ok(size) } else { Err(format!("the result is over {} MiB", MAX_RECORD_BYTES >> 20)) }
}

pub(super) fn joined<'a, 'b>(
    pieces: impl IntoIterator<Item = &'b str>,
    between: &str,
    out: &'a mut Vec<u8>,
) -> Result<Value<'a>, Fault> {
    for (nth, piece) in pieces.into_iter().enumerate() {
        out.extend_from_slice(if nth > 0 { between.as_bytes() } else { b"" });
        out.extend_from_slice(piece.as_bytes());
        within_limit(out.len())?;
    }
    Ok(Value::Bytes(out))
}

fn spelled(chars: impl IntoIterator<Item = char>, out: &mut Vec<u8>) -> Value<'_> {
    chars.into_iter().for_each(|c| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()));
    Value::Bytes(out)
}

pub(super) fn formatted<'a>(text: std::fmt::Arguments<'_>, out: &'a mut Vec<u8>) -> Value<'a> {
    _ = out.write_fmt(text);
    Value::Bytes(out)
}

fn recase(call: Call, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> Result<Typed> {
    call.takes(&[Text], &[])?.gives(Text, move |args, out| {
        if !args[0].bytes().is_ascii() {
            return joined([&*unicode(args[0].text())], "", out);
        }
        out.extend_from_slice(args[0].bytes());
        ascii(out);
        Ok(Value::Bytes(out))
    })
}

fn trim(call: Call, start: bool, end: bool) -> Result<Typed> {
    call.or_default(1, Typed::text(" ")).gives(Text, move |args, _| {
        let (text, unwanted) = (args[0].text(), args[1].text());
        let text = if start { text.trim_start_matches(|c| unwanted.contains(c)) } else { text };
        Ok(Value::of_text(if end { text.trim_end_matches(|c| unwanted.contains(c)) } else { text }))
    })
}

fn consists_of(call: Call, test: fn(char) -> bool) -> Result<Typed> {
    let call = call.takes(&[Text], &[])?.seeing_nulls();
    call.gives(Boolean, move |args, _| Ok(Value::Bool(!args[0].bytes().is_empty() && args[0].text().chars().all(test))))
}

fn as_text(mut call: Call) -> Result<Call> {
    let zone = call.zone;
    let converted =
        call.args.drain(..).map(|arg| if arg.ty.is_nested() { Ok(arg) } else { cast::implicit(arg, &Text, zone) });
    call.args = converted.collect::<Result<_>>()?;
    call.takes_many(1, &Text)
}

fn of_bytes(call: Call) -> Result<Call> {
    let ty = if call.ty(0) == Bytes { Bytes } else { Text };
    call.takes(&[ty], &[])
}

fn digest<D: Digest + 'static>(call: Call) -> Result<Typed> {
    of_bytes(call)?.gives(Text, |args, out| {
        let digest = D::digest(args[0].bytes());
        out.resize(digest.len() * 2, 0);
        hex::encode_to_slice(digest, out).map_err(|cause| cause.to_string())?;
        Ok(Value::Bytes(out))
    })
}
