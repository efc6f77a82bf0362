//! Flink's expressions. Each special form becomes a plain call, with its keywords and types as text arguments.

use sqlparser::ast::{
    Array, CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    ObjectName, Value,
};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, bracketed, eat, expect, next_word, peek, string, types};

#[derive(Debug)]
pub(super) struct Flink;

macro_rules! supported {
    ($($feature:ident),*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Flink {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || matches!(c, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    supported!(
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_table_versioning,
        supports_unicode_string_literal,
        supports_parens_around_table_factor,
        supports_window_function_null_treatment_arg
    );

    fn parse_infix(&self, parser: &mut Parser<'_>, expr: &Expr, _: u8) -> Option<Parsed<Expr>> {
        let is_outside = eat(parser, "NOT BETWEEN SYMMETRIC");
        if is_outside || eat(parser, "BETWEEN SYMMETRIC") {
            let name = Ident::with_span(parser.get_current_token().span, "BETWEEN SYMMETRIC");
            return Some(parser.parse_between(expr.clone(), false).map(|between| {
                let Expr::Between { expr, low, high, .. } = between else { return between };
                call(name, vec![*expr, *low, *high, Expr::value(Value::Boolean(is_outside))])
            }));
        }
        // The parser's own form would take a following `AND` for part of the second operand.
        let name = Ident::with_span(parser.peek_token_ref().span, "IS DISTINCT FROM");
        let negated = eat(parser, "IS NOT DISTINCT FROM");
        (negated || eat(parser, "IS DISTINCT FROM")).then(|| {
            let other = parser.parse_subexpr(self.prec_value(Precedence::Between))?;
            Ok(call(name, vec![expr.clone(), other, Expr::value(Value::Boolean(negated))]))
        })
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
        let word = next_word(parser, 0)?;
        let form: fn(&mut Parser<'_>) -> Parsed<Vec<Expr>> = match (&*word, &parser.peek_nth_token_ref(1).token) {
            // The parser would take a fault in one of these to mean that the word is a name.
            ("CASE" | "NOT", _) => {
                parser.advance_token();
                return Some(if word == "CASE" { case(parser) } else { parser.parse_not() });
            }
            ("CAST" | "TRY_CAST", Token::LParen) => |parser| bracketed(parser, cast),
            ("EXTRACT", Token::LParen) => |parser| {
                bracketed(parser, |parser| {
                    Ok(vec![unit(parser)?, expect(parser, "FROM").and_then(|()| parser.parse_expr())?])
                })
            },
            ("FLOOR" | "CEIL" | "CEILING", Token::LParen) => |parser| {
                bracketed(parser, |parser| {
                    [Some(parser.parse_expr()), eat(parser, "TO").then(|| unit(parser))].into_iter().flatten().collect()
                })
            },
            ("TIMESTAMPADD" | "TIMESTAMPDIFF", Token::LParen) => |parser| {
                bracketed(parser, |parser| {
                    let unit = unit(parser)?;
                    parser.expect_token(&Token::Comma)?;
                    Ok([vec![unit], parser.parse_comma_separated(Parser::parse_expr)?].concat())
                })
            },
            ("POSITION", Token::LParen) => |parser| bracketed(parser, position),
            ("TRIM", Token::LParen) => |parser| bracketed(parser, trim),
            ("JSON_VALUE" | "JSON_QUERY" | "JSON_EXISTS", Token::LParen) => |parser| bracketed(parser, json_lookup),
            ("JSON_OBJECT" | "JSON_ARRAY" | "JSON_OBJECTAGG" | "JSON_ARRAYAGG", Token::LParen) => {
                |parser| bracketed(parser, json_parts)
            }
            ("ARRAY" | "MAP", Token::LBracket) => |parser| {
                parser.advance_token();
                let items = parser.parse_comma_separated(Parser::parse_expr)?;
                parser.expect_token(&Token::RBracket).map(|_| items)
            },
            ("INTERVAL", Token::SingleQuotedString(_) | Token::Minus | Token::Number(..)) => interval,
            ("DATE" | "TIME" | "TIMESTAMP", Token::SingleQuotedString(_)) => {
                |parser| Ok(vec![text(string(parser)?.value)])
            }
            ("TABLE", Token::Word(_)) => table,
            ("TABLE", Token::LParen) => |parser| Ok(vec![Expr::Subquery(bracketed(parser, |it| it.parse_query())?)]),
            ("CURRENT_TIMESTAMP" | "CURRENT_TIME" | "CURRENT_DATE" | "LOCALTIME" | "LOCALTIMESTAMP", _) => {
                |parser| types::sizes(parser).map(|_| Vec::new())
            }
            ("USER", _) => return Some(parser.parse_identifier().map(Expr::Identifier)),
            ("FROM" | "WHERE" | "SELECT" | "THEN" | "AND" | "OR", _) => {
                return Some(parser.expected("an expression", parser.peek_token()));
            }
            _ => return None,
        };
        let name = Ident::with_span(parser.next_token().span, word);
        Some(form(parser).map(|args| call(name, args)))
    }
}

fn call(name: Ident, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// What follows `CASE`. After an operand, each `WHEN` has a list of values, which is given as an array.
fn case(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let case_token = parser.get_current_token().clone().into();
    let operand = (!peek(parser, "WHEN")).then(|| parser.parse_expr()).transpose()?.map(Box::new);
    let mut conditions = Vec::new();
    while conditions.is_empty() || peek(parser, "WHEN") {
        expect(parser, "WHEN")?;
        let condition = match operand {
            Some(_) => Expr::Array(Array { elem: parser.parse_comma_separated(Parser::parse_expr)?, named: false }),
            None => parser.parse_expr()?,
        };
        expect(parser, "THEN")?;
        conditions.push(CaseWhen { condition, result: parser.parse_expr()? });
    }
    let else_result = eat(parser, "ELSE").then(|| parser.parse_expr()).transpose()?.map(Box::new);
    expect(parser, "END")?;
    Ok(Expr::Case {
        case_token,
        end_token: parser.get_current_token().clone().into(),
        operand,
        conditions,
        else_result,
    })
}

/// What is sought, the text, and perhaps where to start.
fn position(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let sought = parser.parse_subexpr(Flink.prec_value(Precedence::Between))?;
    expect(parser, "IN")?;
    let text = parser.parse_expr()?;
    [Ok(sought), Ok(text)].into_iter().chain(eat(parser, "FROM").then(|| parser.parse_expr())).collect()
}

/// The value and the type, and for text of a stated length also that length and whether it is padded.
fn cast(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let value = parser.parse_expr()?;
    expect(parser, "AS")?;
    let padded = eat(parser, "CHAR");
    if padded || eat(parser, "VARCHAR") {
        let length = types::sizes(parser)?.first().copied().or(padded.then_some(1));
        let limit = length.map(|length| [Value::Number(length.to_string(), false), Value::Boolean(padded)]);
        return Ok([value, text("STRING")].into_iter().chain(limit.into_iter().flatten().map(Expr::value)).collect());
    }
    let ty = types::parse(parser)?;
    eat(parser, "NOT NULL");
    Ok(vec![value, text(ty.to_string())])
}

fn unit(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let Some(word) = next_word(parser, 0) else { return parser.expected("a unit of time", parser.peek_token()) };
    parser.advance_token();
    Ok(text(word.strip_suffix('S').unwrap_or(&word)))
}

/// The text, and its first and last unit.
fn interval(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
    let value = match parser.peek_token().token {
        Token::Number(..) => parser.next_token().to_string(),
        _ => string(parser)?.value,
    };
    let value = text(format!("{sign}{value}"));
    let sized_unit = |parser: &mut Parser<'_>| unit(parser).and_then(|unit| types::sizes(parser).map(|_| unit));
    let first = sized_unit(parser)?;
    let last = if eat(parser, "TO") { sized_unit(parser)? } else { first.clone() };
    Ok(vec![value, first, last])
}

/// The text, the characters and the side.
fn trim(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let side = text(["LEADING", "TRAILING", "BOTH"].into_iter().find(|side| eat(parser, side)).unwrap_or("BOTH"));
    let first = if peek(parser, "FROM") { text(" ") } else { parser.parse_expr()? };
    Ok(if eat(parser, "FROM") { vec![parser.parse_expr()?, first, side] } else { vec![first, text(" "), side] })
}

/// The name, and then the columns of `PARTITION BY`.
fn table(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let name = parser.parse_object_name(false)?;
    let mut args = vec![Expr::CompoundIdentifier(name.0.iter().filter_map(|part| part.as_ident().cloned()).collect())];
    if eat(parser, "PARTITION BY") {
        if parser.peek_token_ref().token == Token::LParen {
            args.extend(bracketed(parser, |parser| parser.parse_comma_separated(Parser::parse_expr))?);
        } else {
            args.push(parser.parse_expr()?);
        }
    }
    Ok(args)
}

/// The text, the path, the type, the wrapper, and then the word and default value for an empty result and an error.
fn json_lookup(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let (json, path) = (parser.parse_expr()?, parser.expect_token(&Token::Comma).and_then(|_| parser.parse_expr())?);
    let ty = if eat(parser, "RETURNING") { types::parse(parser)?.to_string() } else { "STRING".to_owned() };
    let wrapper = ["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"].into_iter().find(|it| eat(parser, it));
    if wrapper.is_some() {
        eat(parser, "ARRAY");
        expect(parser, "WRAPPER")?;
    }
    let null = || Expr::value(Value::Null);
    let mut args = vec![json, path, text(ty), text(wrapper.unwrap_or("WITHOUT")), text(""), null(), text(""), null()];
    let behaviours = ["NULL", "ERROR", "DEFAULT", "EMPTY ARRAY", "EMPTY OBJECT", "TRUE", "FALSE", "UNKNOWN"];
    while let Some(behaviour) = behaviours.into_iter().find(|behaviour| eat(parser, behaviour)) {
        let default = if behaviour == "DEFAULT" { parser.parse_expr()? } else { null() };
        let position = if eat(parser, "ON EMPTY") { 4 } else { expect(parser, "ON ERROR").map(|()| 6)? };
        (args[position], args[position + 1]) = (text(behaviour), default);
    }
    Ok(args)
}

/// What becomes of nulls, if that is said, and then the values, or the keys and values in turn.
fn json_parts(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let mut args = vec![text("")];
    while parser.peek_token_ref().token != Token::RParen && (args.len() == 1 || parser.consume_token(&Token::Comma)) {
        eat(parser, "KEY");
        let has_colon = parser.peek_nth_token_ref(1).token == Token::Colon;
        args.push(if has_colon { parser.parse_prefix()? } else { parser.parse_expr()? });
        if eat(parser, "VALUE") || parser.consume_token(&Token::Colon) {
            args.push(parser.parse_expr()?);
        }
    }
    if let Some(rule) = ["NULL ON NULL", "ABSENT ON NULL"].into_iter().find(|rule| eat(parser, rule)) {
        args[0] = text(rule);
    }
    Ok(args)
}
