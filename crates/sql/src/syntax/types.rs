//! The names of types.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, bracketed, eat, next_word, refuse, string};
use crate::Error;
use crate::types::{BIGINT, INT, MAX_DIGITS, Type};

const NAMES: &str = "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL STRING VARCHAR CHAR BYTES DATE TIME \
                     TIMESTAMP TIMESTAMP_LTZ ARRAY MAP MULTISET ROW";
const MAX_DEPTH: usize = 32;

/// Leaves a `NOT NULL` after it to the caller.
pub(super) fn parse(parser: &mut Parser<'_>) -> Parsed<Type> {
    Reader { closed: false }.read(parser, 0)
}

struct Reader {
    /// Whether half of a `>>` is still to be used.
    closed: bool,
}

impl Reader {
    fn read(&mut self, parser: &mut Parser<'_>, depth: usize) -> Parsed<Type> {
        let Some(name) = next_word(parser, 0) else { return parser.expected("a type", parser.peek_token()) };
        if depth > MAX_DEPTH {
            return refuse(parser, format_args!("a type can nest at most {MAX_DEPTH} deep"));
        }
        parser.advance_token();
        let mut ty = match &*name {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::Integer(8),
            "SMALLINT" => Type::Integer(16),
            "INT" | "INTEGER" => INT,
            "BIGINT" => BIGINT,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => {
                eat(parser, "PRECISION");
                Type::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => match sizes(parser)?[..] {
                [] => Type::Decimal(10, 0),
                [precision @ 1..=38] => Type::Decimal(precision as u8, 0),
                [precision @ 1..=38, scale] if scale <= precision => Type::Decimal(precision as u8, scale as u8),
                _ => return refuse(parser, format_args!("a DECIMAL has 1 to {MAX_DIGITS} digits, and no more places")),
            },
            "STRING" | "VARCHAR" | "CHAR" => sizes(parser).map(|_| Type::Text)?,
            "BYTES" | "VARBINARY" | "BINARY" => sizes(parser).map(|_| Type::Bytes)?,
            "DATE" => Type::Date,
            "TIME" | "TIMESTAMP" | "TIMESTAMP_LTZ" => {
                let digits = match sizes(parser)?[..] {
                    [] => 6 * u8::from(name != "TIME"),
                    [digits @ ..=6] => digits as u8,
                    _ => return refuse(parser, "a time with more than 6 digits in its fraction is not supported"),
                };
                eat(parser, "WITHOUT TIME ZONE");
                match &*name {
                    "TIME" => Type::Time(digits),
                    "TIMESTAMP" if !eat(parser, "WITH LOCAL TIME ZONE") => Type::Timestamp(digits),
                    _ => Type::Instant(digits),
                }
            }
            "ARRAY" | "MULTISET" | "MAP" => {
                parser.expect_token(&Token::Lt)?;
                let first = self.inner(parser, depth)?.into();
                let ty = match &*name {
                    "ARRAY" => Type::Array(first),
                    "MULTISET" => Type::Map(first, INT.into()),
                    _ => Type::Map(
                        first,
                        parser.expect_token(&Token::Comma).and_then(|_| self.inner(parser, depth))?.into(),
                    ),
                };
                self.close(parser).map(|()| ty)?
            }
            "ROW" if parser.consume_token(&Token::Lt) => {
                let fields = self.fields(parser, depth)?;
                self.close(parser).map(|()| fields)?
            }
            "ROW" => bracketed(parser, |parser| self.fields(parser, depth))?,
            _ => {
                parser.prev_token();
                return refuse(parser, Error::unknown("type", &name, NAMES.split(' ')));
            }
        };
        if !self.closed && eat(parser, "ARRAY") {
            ty = Type::Array(ty.into());
        }
        Ok(ty)
    }

    fn inner(&mut self, parser: &mut Parser<'_>, depth: usize) -> Parsed<Type> {
        let ty = self.read(parser, depth + 1)?;
        _ = self.closed || eat(parser, "NOT NULL") || eat(parser, "NULL");
        Ok(ty)
    }

    fn fields(&mut self, parser: &mut Parser<'_>, depth: usize) -> Parsed<Type> {
        let mut fields = Vec::new();
        loop {
            fields.push((parser.parse_identifier()?.value, self.inner(parser, depth)?));
            if !self.closed && matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
                string(parser)?;
            }
            if self.closed || !parser.consume_token(&Token::Comma) {
                return Ok(Type::Row(fields));
            }
        }
    }

    fn close(&mut self, parser: &mut Parser<'_>) -> Parsed<()> {
        if !std::mem::take(&mut self.closed) {
            self.closed = parser.consume_token(&Token::ShiftRight);
            if !self.closed {
                parser.expect_token(&Token::Gt)?;
            }
        }
        Ok(())
    }
}

/// The numbers in brackets, if any come next.
pub(super) fn sizes(parser: &mut Parser<'_>) -> Parsed<Vec<u64>> {
    match parser.peek_token_ref().token {
        Token::LParen => bracketed(parser, |parser| parser.parse_comma_separated(Parser::parse_literal_uint)),
        _ => Ok(Vec::new()),
    }
}
