//! `LIKE`, regular expressions and URLs.

use std::sync::LazyLock;

use regex::Regex;

use super::Family;
use super::text::{joined, within_limit};
use crate::Result;
use crate::expr::{Call, Typed};
use crate::types::Type::{self, Boolean, Text};
use crate::types::{BIGINT, INT};
use crate::value::{Fault, Value};

const POSIX_CLASSES: &str = "ASCII Alnum Alpha Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";

pub(super) const ALL: Family = &[
    ("REGEXP", |call| search(call, Boolean, |regex, text| Value::Bool(regex.is_match(text)))),
    ("REGEXP_COUNT", |call| search(call, INT, |regex, text| Value::Int(regex.find_iter(text).count() as i64))),
    ("REGEXP_SUBSTR", |call| search(call, Text, |regex, text| or_null(regex.find(text).map(|it| it.as_str())))),
    ("REGEXP_INSTR", |call| {
        search(call, INT, |regex, text| {
            Value::Int(regex.find(text).map_or(0, |it| text[..it.start()].chars().count() as i64 + 1))
        })
    }),
    ("REGEXP_EXTRACT", |call| {
        let call = call.takes(&[Text, Text], &[BIGINT])?.or_default(2, Typed::literal(Value::Int(0), BIGINT));
        let regex = call.pattern(1, compile)?;
        call.gives(Text, move |args, _| {
            let found = regex.get(args[1])?.captures(args[0].text());
            Ok(or_null(found.and_then(|groups| groups.get(args[2].int() as usize)).map(|it| it.as_str())))
        })
    }),
    ("REGEXP_EXTRACT_ALL", |call| {
        let call = call.takes(&[Text, Text], &[BIGINT])?.or_default(2, Typed::literal(Value::Int(1), BIGINT));
        let regex = call.pattern(1, compile)?;
        call.gives(Type::Array(Text.into()), move |args, out| {
            let (regex, group) = (regex.get(args[1])?, args[2].int() as usize);
            regex
                .captures_iter(args[0].text())
                .for_each(|groups| or_null(groups.get(group).map(|it| it.as_str())).write(out));
            Ok(if group < regex.captures_len() { Value::Nested(out) } else { Value::Null })
        })
    }),
    ("REGEXP_REPLACE", |call| {
        let call = call.takes(&[Text, Text, Text], &[])?;
        let regex = call.pattern(1, compile)?;
        call.gives(Text, move |args, out| joined(regex.get(args[1])?.split(args[0].text()), args[2].text(), out))
    }),
    ("STR_TO_MAP", |call| {
        let call = call.takes(&[Text], &[Text, Text])?.or_default(1, Typed::text(",")).or_default(2, Typed::text("="));
        let (between, within) = (call.pattern(1, compile)?, call.pattern(2, compile)?);
        call.gives(Type::Map(Text.into(), Text.into()), move |args, out| {
            let (between, within) = (between.get(args[1])?, within.get(args[2])?);
            let entries = between.split(args[0].text()).filter(|_| !args[0].bytes().is_empty()).map(|pair| {
                let mut parts = within.splitn(pair, 2);
                (or_null(parts.next()), or_null(parts.next()))
            });
            Ok(super::collections::map_of(entries, out))
        })
    }),
    ("PARSE_URL", |call| {
        call.takes(&[Text, Text], &[Text])?.gives(Text, |args, _| {
            let part = url_part(args[0].text(), args[1].text());
            Ok(or_null(match args.get(2) {
                Some(key) => part.filter(|_| args[1].text() == "QUERY").and_then(|query| {
                    query.split('&').find_map(|pair| pair.strip_prefix(key.text())?.strip_prefix('='))
                }),
                None => part,
            }))
        })
    }),
    ("URL_ENCODE", |call| {
        call.takes(&[Text], &[])?.gives(Text, |args, out| {
            for &byte in args[0].bytes() {
                match byte {
                    b' ' => out.push(b'+'),
                    _ if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) => out.push(byte),
                    _ => drop(super::text::formatted(format_args!("%{byte:02X}"), out)),
                }
            }
            within_limit(out.len()).map(|_| Value::Bytes(out))
        })
    }),
    ("URL_DECODE", |call| {
        call.takes(&[Text], &[])?.gives(Text, |args, out| {
            let text = args[0].text().replace('+', " ");
            let mut pieces = text.as_bytes().split(|&byte| byte == b'%');
            let mut bytes = pieces.next().unwrap_or_default().to_vec();
            for piece in pieces {
                let Some(Ok(byte)) = piece.get(..2).map(hex::decode) else { return Ok(Value::Null) };
                bytes.extend(byte.iter().chain(&piece[2..]));
            }
            joined([&*String::from_utf8_lossy(&bytes)], "", out)
        })
    }),
];

fn or_null(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::of_text)
}

fn search(call: Call, ty: Type, answer: for<'a> fn(&Regex, &'a str) -> Value<'a>) -> Result<Typed> {
    let call = call.takes(&[Text, Text], &[])?;
    let regex = call.pattern(1, compile)?;
    call.gives(ty, move |args, _| Ok(answer(&*regex.get(args[1])?, args[0].text())))
}

/// Java's `\d`, `\w`, `\s` and classes such as `\p{Alpha}` are ASCII, unlike this library's.
fn compile(pattern: &str) -> Result<Regex, Fault> {
    let (mut translated, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('d') => translated += "[0-9]",
            Some('D') => translated += "[^0-9]",
            Some('w') => translated += "[[:word:]]",
            Some('W') => translated += "[[:^word:]]",
            Some('s') => translated += "[[:space:]]",
            Some('S') => translated += "[[:^space:]]",
            Some('Q') => {
                let (quoted, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
                translated += &regex::escape(quoted);
                chars = rest.chars();
            }
            Some(letter @ ('p' | 'P')) => {
                let named = chars.as_str().strip_prefix('{').and_then(|rest| rest.split_once('}'));
                match named.filter(|(name, _)| POSIX_CLASSES.split(' ').any(|known| known == *name)) {
                    Some((name, rest)) => {
                        translated += &format!("[[:{}{}:]]", if letter == 'P' { "^" } else { "" }, name.to_lowercase());
                        chars = rest.chars();
                    }
                    None => translated.extend([c, letter]),
                }
            }
            Some(sign) if !sign.is_ascii_alphanumeric() => translated += &regex::escape(sign.encode_utf8(&mut [0; 4])),
            escaped => translated.extend([c].into_iter().chain(escaped)),
        }
    }
    build(&translated)
}

fn build(pattern: &str) -> Result<Regex, Fault> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        format!("the pattern is not valid: {}", error.rsplit("error: ").next().unwrap_or_default())
    })
}

/// `LIKE` or `SIMILAR TO`, of the text, the pattern and perhaps an escape character.
pub(crate) fn like(call: Call) -> Result<Typed> {
    let call = call.takes(&[Text, Text], &[Text])?;
    let escape = if call.args.len() > 2 { call.constant(2)?.text().chars().next() } else { None };
    let special = if call.name == "LIKE" { "" } else { "|*+?{}()[]^-" };
    let compile = move |pattern: &str| {
        let (mut regex, mut chars) = (String::new(), pattern.chars());
        while let Some(c) = chars.next() {
            match c {
                _ if Some(c) == escape => regex += &regex::escape(&chars.next().unwrap_or(c).to_string()),
                '%' => regex += ".*",
                '_' => regex.push('.'),
                _ if special.contains(c) => regex.push(c),
                _ => regex += &regex::escape(&c.to_string()),
            }
        }
        build(&format!("^(?s:{regex})$"))
    };
    let regex = call.pattern(1, compile)?;
    call.gives(Boolean, move |args, _| Ok(Value::Bool(regex.get(args[1])?.is_match(args[0].text()))))
}

/// As Java's `URL` has it: nothing is decoded or normalized, and only its schemes are known.
fn url_part<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let authority = r"(?<AUTHORITY>(?:(?<USERINFO>[^/?#]*)@)?(?<HOST>\[[^/?#]*\]|[^:/?#]*)(?::[0-9]*)?)";
        let file = r"(?<FILE>(?<PATH>[^?#]*)(?:\?(?<QUERY>[^#]*))?)";
        Regex::new(&format!("^(?<PROTOCOL>(?i:https?|ftp|file|jar|mailto)):(?://{authority})?{file}(?:#(?<REF>.*))?$"))
            .expect("the pattern is valid")
    });
    URL.captures(url.trim())?.name(part).map(|found| found.as_str())
}
