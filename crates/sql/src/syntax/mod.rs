//! From a script's text to statements. `sqlparser` reads queries, `dialect` teaches it Flink's expressions, and
//! `statement` and `types` read what it does not know.

mod dialect;
mod statement;
mod types;

use sqlparser::ast::{Expr, Ident, ObjectName};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use self::dialect::Flink;
pub(crate) use self::statement::{ColumnDef, ColumnKind, Insert, Statement, TableDef};
use crate::error::{At, Place};
use crate::types::Type;
use crate::{Error, Result};

/// How deep brackets, expressions and types may nest.
pub(crate) const MAX_DEPTH: usize = 100;
/// In one statement.
const MAX_TOKENS: usize = 100_000;

type Parsed<T> = Result<T, ParserError>;

/// Each statement, with where it starts.
pub(crate) fn parse_script(script: &str) -> Result<Vec<(Place, Statement)>> {
    let tokens = tokenize(script)?;
    let mut statements = tokens.split_inclusive(|token| token.token == Token::SemiColon);
    let mut parsed = Vec::new();
    while let Some(tokens) = statements.next() {
        if let Some(statement) = parse_tokens(tokens, statement::parse)? {
            let statement = match statement {
                statement::Start::Whole(statement) => statement,
                statement::Start::Set { explain, mut inserts } => {
                    loop {
                        let tokens =
                            statements.next().ok_or(Error::new("the statement set has no END")).at(tokens[0].span)?;
                        match parse_tokens(tokens, statement::parse_in_set)?.flatten() {
                            Some(insert) => inserts.push(insert),
                            None => break,
                        }
                    }
                    if explain {
                        Statement::Explain(Box::new(Statement::Inserts(inserts)))
                    } else {
                        Statement::Inserts(inserts)
                    }
                }
            };
            parsed.push((tokens[0].span.into(), statement));
        }
    }
    Ok(parsed)
}

pub(crate) fn parse_type(text: &str) -> Result<Type> {
    parse_tokens(&tokenize(text)?, types::parse)?.ok_or_else(|| Error::new("expected a type"))
}

/// Reads what stands between the brackets of `CREATE TABLE`.
pub(crate) fn parse_columns(name: &str, text: &str) -> Result<TableDef> {
    let table = parse_tokens(&tokenize(text)?, |parser| statement::columns(parser, Ident::new(name)))?;
    table.ok_or_else(|| Error::new("expected columns"))
}

fn tokenize(script: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens =
        Tokenizer::new(&Flink, script.trim_start_matches('\u{feff}')).tokenize_with_location().map_err(|error| {
            Error::new(lower_first(&error.message))
                .at(Place { line: error.location.line, column: error.location.column })
        })?;
    let (mut depth, mut kept) = (0_usize, Vec::new());
    for TokenWithSpan { token, span } in tokens {
        match &token {
            Token::LParen | Token::LBracket if depth == MAX_DEPTH => return Err(too_deep().at(span)),
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                let follows_a_table = kept.iter().rev().nth(1).is_some_and(|before: &TokenWithSpan| {
                    matches!(&*before.to_string().to_uppercase(), "FROM" | "JOIN" | "INTO" | "," | ".")
                });
                let tokens = hint(&comment[1..], follows_a_table).map_err(|error| Error::new(error).at(span))?;
                kept.extend(tokens.into_iter().map(|token| TokenWithSpan { token, span }));
            }
            Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("MATCH_RECOGNIZE") => {
                return Err(Error::unsupported("MATCH_RECOGNIZE").at(span));
            }
            _ => {}
        }
        kept.extend((!matches!(token, Token::Whitespace(_))).then_some(TokenWithSpan { token, span }));
    }
    Ok(kept)
}

/// The hint `OPTIONS(…)` becomes its table's argument. Most others choose among plans, and change no result.
fn hint(text: &str, follows_a_table: bool) -> Result<Vec<Token>, String> {
    let tokens = Tokenizer::new(&Flink, text).tokenize().unwrap_or_default();
    let tokens = Vec::from_iter(tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_))));
    let has = |name: &&str| text.to_uppercase().replace(' ', "").contains(&format!("{name}("));
    match (["STATE_TTL", "LOOKUP", "OPTIONS"].into_iter().find(has), &tokens[..]) {
        (None, _) => Ok(Vec::new()),
        (Some("OPTIONS"), [_, Token::LParen, inside @ .., Token::RParen])
            if follows_a_table && !inside.contains(&Token::LParen) =>
        {
            Ok([&[Token::LParen], &tokens[..], &[Token::RParen]].concat())
        }
        (Some("OPTIONS"), _) => Err("the hint OPTIONS must stand alone, after a table's name".to_owned()),
        (Some(name), _) => Err(format!("the hint {name} is not supported")),
    }
}

pub(crate) fn too_deep() -> Error {
    Error::new(format_args!("the query is nested too deeply; the limit is {MAX_DEPTH} levels"))
}

fn parser(tokens: &[TokenWithSpan]) -> Parser<'static> {
    Parser::new(&Flink).with_recursion_limit(3 * MAX_DEPTH).with_tokens_with_locations(tokens.to_vec())
}

/// Reads all of the tokens but a closing semicolon, unless there are none.
fn parse_tokens<T>(tokens: &[TokenWithSpan], parse: impl FnOnce(&mut Parser<'_>) -> Parsed<T>) -> Result<Option<T>> {
    let (Some(first), Some(last)) = (tokens.first().filter(|first| first.token != Token::SemiColon), tokens.last())
    else {
        return Ok(None);
    };
    if tokens.len() > MAX_TOKENS {
        return Err(Error::new(format_args!("the statement has more than {MAX_TOKENS} words and signs")).at(first.span));
    }
    let mut parser = parser(tokens);
    let parsed = parse(&mut parser).and_then(|parsed| match parser.peek_token().token {
        Token::SemiColon | Token::EOF => Ok(parsed),
        _ => parser.expected("the end of the statement", parser.peek_token()),
    });
    match parsed {
        Ok(parsed) => Ok(Some(parsed)),
        Err(ParserError::RecursionLimitExceeded) => Err(too_deep().at(first.span)),
        Err(error) => Err(explain(in_subquery(tokens).unwrap_or(error)).at(last.span)),
    }
}

/// The parser tries a subquery that fails as something else, and then blames its start. This finds the true fault.
fn in_subquery(tokens: &[TokenWithSpan]) -> Option<ParserError> {
    let mut open = Vec::new();
    tokens.iter().enumerate().find_map(|(position, token)| {
        open.extend((token.token == Token::LParen).then_some(position + 1));
        let mut parser = parser(&tokens[open.pop_if(|_| token.token == Token::RParen)?..=position]);
        let is_query = ["SELECT", "WITH", "VALUES"].iter().any(|word| peek(&parser, word));
        is_query.then(|| parser.parse_query().and_then(|_| parser.expect_token(&Token::RParen)).err())?
    })
}

/// The parser gives a place only as the end of its message.
fn explain(error: ParserError) -> Error {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else { return too_deep() };
    let (message, place) = text.rsplit_once(" at Line: ").unwrap_or((&text, ""));
    let place = place.split_once(", Column: ").and_then(|(line, column)| line.parse().ok().zip(column.parse().ok()));
    let message = match message.split_once(", found: ") {
        // It may be a password.
        Some((expected, found)) if found.starts_with(['\'', '"']) => format!("{expected}, found a quoted text"),
        Some((expected, "EOF")) => format!("{expected}, found the end"),
        Some((expected, found)) => format!("{expected}, found `{found}`"),
        None => message.to_owned(),
    };
    let (line, column) = place.unwrap_or_default();
    Error::new(message.replace("Expected: ", "expected ")).at(Place { line, column })
}

fn lower_first(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_lowercase).chain(text.chars().skip(1)).collect()
}

/// The next word in upper case, unless it is quoted. Many of Flink's keywords are none of the parser's.
fn next_word(parser: &Parser<'_>, nth: usize) -> Option<String> {
    match &parser.peek_nth_token_ref(nth).token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_uppercase()),
        _ => None,
    }
}

fn peek(parser: &Parser<'_>, words: &str) -> bool {
    words.split(' ').enumerate().all(|(nth, word)| next_word(parser, nth).is_some_and(|next| next == word))
}

/// Takes these words if they all come next.
fn eat(parser: &mut Parser<'_>, words: &str) -> bool {
    let found = peek(parser, words);
    words.split(' ').filter(|_| found).for_each(|_| parser.advance_token());
    found
}

fn expect(parser: &mut Parser<'_>, words: &str) -> Parsed<()> {
    if eat(parser, words) { Ok(()) } else { parser.expected(words, parser.peek_token()) }
}

fn refuse<T>(parser: &Parser<'_>, message: impl std::fmt::Display) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{message}{}", parser.peek_token().span.start)))
}

fn bracketed<T>(parser: &mut Parser<'_>, inside: impl FnOnce(&mut Parser<'_>) -> Parsed<T>) -> Parsed<T> {
    parser.expect_token(&Token::LParen)?;
    let parsed = inside(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(parsed)
}

fn string(parser: &mut Parser<'_>) -> Parsed<Ident> {
    match parser.next_token() {
        TokenWithSpan { token: Token::SingleQuotedString(text), span } => Ok(Ident::with_span(span, text)),
        other => parser.expected("text in single quotes", other),
    }
}

/// A name without its catalog and database, which can only be the default ones.
pub(crate) fn plain_name(name: &ObjectName) -> Result<&Ident> {
    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    let (last, before) = parts.split_last().ok_or_else(|| Error::new("expected a name"))?;
    match before
        .iter()
        .rev()
        .map(|part| &part.value)
        .eq(["default_database", "default_catalog"].iter().take(before.len()))
    {
        true => Ok(last),
        false => Err(Error::unsupported("a catalog or database other than the default").at(before[0].span)),
    }
}

/// Where an expression starts, or nearly. Unlike the parser's own spans, this does not recurse.
pub(crate) fn place(mut expr: &Expr) -> Place {
    loop {
        expr = match expr {
            Expr::Identifier(name) => return name.span.into(),
            Expr::CompoundIdentifier(names) => return names[0].span.into(),
            Expr::Value(value) => return value.span.into(),
            Expr::Case { case_token, .. } => return case_token.0.span.into(),
            Expr::Function(call) => return call.name.0[0].as_ident().map(|name| name.span.into()).unwrap_or_default(),
            Expr::Tuple(items) if !items.is_empty() => &items[0],
            Expr::BinaryOp { left: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::InList { expr: first, .. }
            | Expr::InSubquery { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Trim { expr: first, .. }
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::Nested(first) => first,
            _ => return Place::default(),
        };
    }
}
