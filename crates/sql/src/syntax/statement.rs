//! Statements, other than their queries and expressions.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, bracketed, eat, expect, next_word, peek, plain_name, refuse, string, types};
use crate::types::Type;

#[derive(Clone)]
pub(crate) enum Statement {
    CreateTable {
        table: Box<TableDef>,
        if_absent: bool,
    },
    /// A table with the columns of a query, which is inserted into it.
    CreateAs {
        table: Box<TableDef>,
        query: Box<Query>,
    },
    CreateView {
        name: Ident,
        columns: Vec<Ident>,
        query: Box<Query>,
        if_absent: bool,
    },
    Drop {
        name: Ident,
        if_present: bool,
    },
    Set {
        key: Ident,
        value: Ident,
    },
    /// Of one key, or of all.
    Reset(Option<Ident>),
    Query(Box<Query>),
    Inserts(Vec<Insert>),
    Explain(Box<Statement>),
}

#[derive(Clone)]
pub(crate) struct Insert {
    pub(crate) table: Ident,
    /// `OPTIONS(…)`.
    pub(crate) hint: Option<Expr>,
    pub(crate) columns: Vec<Ident>,
    pub(crate) query: Box<Query>,
}

#[derive(Clone)]
pub(crate) struct TableDef {
    pub(crate) name: Ident,
    pub(crate) columns: Vec<ColumnDef>,
    pub(crate) watermark: Option<(Ident, Expr)>,
    pub(crate) primary_key: Vec<Ident>,
    pub(crate) options: Vec<(Ident, Ident)>,
    /// The table of `LIKE`, and clauses such as `EXCLUDING OPTIONS`.
    pub(crate) like: Option<(Ident, Vec<String>)>,
}

#[derive(Clone)]
pub(crate) struct ColumnDef {
    pub(crate) name: Ident,
    pub(crate) kind: ColumnKind,
}

#[derive(Clone)]
pub(crate) enum ColumnKind {
    Physical { ty: Type, not_null: bool },
    Metadata { ty: Type, key: String, is_virtual: bool },
    Computed(Box<Expr>),
}

/// What the text up to the first semicolon is.
pub(super) enum Start {
    Whole(Statement),
    /// The start of a statement set.
    Set {
        explain: bool,
        inserts: Vec<Insert>,
    },
}

pub(super) fn parse(parser: &mut Parser<'_>) -> Parsed<Start> {
    let explain = eat(parser, "EXPLAIN PLAN FOR") || eat(parser, "EXPLAIN");
    eat(parser, "EXECUTE");
    if eat(parser, "STATEMENT SET BEGIN") {
        return Ok(Start::Set { explain, inserts: vec![insert(parser)?] });
    } else if eat(parser, "BEGIN STATEMENT SET") {
        return Ok(Start::Set { explain, inserts: Vec::new() });
    }
    let statement = match next_word(parser, 0).as_deref() {
        Some("SELECT" | "WITH" | "VALUES") | None => Statement::Query(parser.parse_query()?),
        Some("INSERT") => Statement::Inserts(vec![insert(parser)?]),
        _ if explain => return parser.expected("a query or INSERT", parser.peek_token()),
        Some("CREATE") => create(parser)?,
        Some("DROP") => {
            parser.advance_token();
            eat(parser, "TEMPORARY");
            if !eat(parser, "VIEW") {
                expect(parser, "TABLE")?;
            }
            Statement::Drop { if_present: eat(parser, "IF EXISTS"), name: name(parser)? }
        }
        Some("SET") => {
            parser.advance_token();
            option(parser).map(|(key, value)| Statement::Set { key, value })?
        }
        Some("RESET") => {
            parser.advance_token();
            Statement::Reset(parser.maybe_parse(string)?)
        }
        Some(word) => return refuse(parser, format_args!("a statement that starts with {word} is not supported")),
    };
    Ok(Start::Whole(if explain { Statement::Explain(statement.into()) } else { statement }))
}

/// The next statement of a set, or `None` at its end.
pub(super) fn parse_in_set(parser: &mut Parser<'_>) -> Parsed<Option<Insert>> {
    (!eat(parser, "END")).then(|| insert(parser)).transpose()
}

fn name(parser: &mut Parser<'_>) -> Parsed<Ident> {
    let name = parser.parse_object_name(false)?;
    plain_name(&name)
        .cloned()
        .or_else(|_| refuse(parser, "a catalog or database other than the default is not supported"))
}

fn names(parser: &mut Parser<'_>) -> Parsed<Vec<Ident>> {
    bracketed(parser, |parser| parser.parse_comma_separated(Parser::parse_identifier))
}

/// The names in brackets, unless those hold a query.
fn optional_names(parser: &mut Parser<'_>) -> Parsed<Vec<Ident>> {
    let is_query = matches!(next_word(parser, 1).as_deref(), Some("SELECT" | "WITH" | "VALUES"));
    if parser.peek_token_ref().token == Token::LParen && !is_query { names(parser) } else { Ok(Vec::new()) }
}

fn option(parser: &mut Parser<'_>) -> Parsed<(Ident, Ident)> {
    Ok((string(parser)?, parser.expect_token(&Token::Eq).and_then(|_| string(parser))?))
}

fn comment(parser: &mut Parser<'_>) -> Parsed<()> {
    eat(parser, "COMMENT").then(|| string(parser)).transpose().map(drop)
}

fn refuse_clauses(parser: &Parser<'_>, clauses: &[&str]) -> Parsed<()> {
    let clause = clauses.iter().find(|clause| peek(parser, clause));
    clause.map_or(Ok(()), |clause| refuse(parser, format_args!("{clause} is not supported here")))
}

fn insert(parser: &mut Parser<'_>) -> Parsed<Insert> {
    refuse_clauses(parser, &["INSERT OVERWRITE"])?;
    expect(parser, "INSERT INTO")?;
    let table = name(parser)?;
    let is_hinted = next_word(parser, 1).is_some_and(|word| word == "OPTIONS")
        && parser.peek_token_ref().token == Token::LParen
        && parser.peek_nth_token_ref(2).token == Token::LParen;
    let hint = is_hinted.then(|| bracketed(parser, |parser| parser.parse_expr())).transpose()?;
    refuse_clauses(parser, &["PARTITION"])?;
    Ok(Insert { table, hint, columns: optional_names(parser)?, query: parser.parse_query()? })
}

fn create(parser: &mut Parser<'_>) -> Parsed<Statement> {
    parser.advance_token();
    eat(parser, "TEMPORARY");
    let is_view = eat(parser, "VIEW");
    if !is_view && !eat(parser, "TABLE") {
        return refuse(parser, format_args!("CREATE {} is not supported", next_word(parser, 0).unwrap_or_default()));
    }
    let (if_absent, name) = (eat(parser, "IF NOT EXISTS"), name(parser)?);
    if is_view {
        let columns = optional_names(parser)?;
        comment(parser)?;
        expect(parser, "AS")?;
        return Ok(Statement::CreateView { name, columns, query: parser.parse_query()?, if_absent });
    }
    let mut table = match parser.peek_token_ref().token {
        Token::LParen => bracketed(parser, |parser| columns(parser, name))?,
        _ => TableDef::named(name),
    };
    comment(parser)?;
    refuse_clauses(parser, &["PARTITIONED BY", "DISTRIBUTED"])?;
    if eat(parser, "WITH") {
        table.options = bracketed(parser, |parser| parser.parse_comma_separated0(option, Token::RParen))?;
    }
    if table.columns.is_empty() && !if_absent && eat(parser, "AS") {
        return Ok(Statement::CreateAs { table: table.into(), query: parser.parse_query()? });
    }
    if eat(parser, "LIKE") {
        table.like = Some((self::name(parser)?, like_clauses(parser)?));
    }
    Ok(Statement::CreateTable { table: table.into(), if_absent })
}

fn like_clauses(parser: &mut Parser<'_>) -> Parsed<Vec<String>> {
    let mut clauses = Vec::new();
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            let how = ["INCLUDING", "EXCLUDING", "OVERWRITING"].into_iter().find(|word| eat(parser, word));
            let parts = ["ALL", "CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS"];
            match how.zip(parts.into_iter().find(|word| eat(parser, word))) {
                Some((how, part)) => clauses.push(format!("{how} {part}")),
                None => return parser.expected("a clause such as EXCLUDING OPTIONS", parser.peek_token()),
            }
            _ = parser.consume_token(&Token::Comma);
        }
    }
    Ok(clauses)
}

impl TableDef {
    pub(crate) fn named(name: Ident) -> Self {
        Self { name, columns: Vec::new(), watermark: None, primary_key: Vec::new(), options: Vec::new(), like: None }
    }
}

pub(super) fn columns(parser: &mut Parser<'_>, name: Ident) -> Parsed<TableDef> {
    let mut table = TableDef::named(name);
    parser.parse_comma_separated(|parser| {
        if table.watermark.is_some() && peek(parser, "WATERMARK FOR") {
            return refuse(parser, "a table can have only one watermark");
        } else if eat(parser, "WATERMARK FOR") {
            let column = parser.parse_identifier()?;
            expect(parser, "AS")?;
            table.watermark = Some((column, parser.parse_expr()?));
        } else if !primary_key(parser, &mut table, names)? {
            let name = parser.parse_identifier()?;
            let kind = column_kind(parser, &name)?;
            primary_key(parser, &mut table, |_| Ok(vec![name.clone()]))?;
            table.columns.push(ColumnDef { name, kind });
        }
        comment(parser)
    })?;
    Ok(table)
}

/// Says whether one came next.
fn primary_key(
    parser: &mut Parser<'_>,
    table: &mut TableDef,
    columns: impl FnOnce(&mut Parser<'_>) -> Parsed<Vec<Ident>>,
) -> Parsed<bool> {
    if eat(parser, "CONSTRAINT") {
        parser.parse_identifier()?;
    } else if !peek(parser, "PRIMARY KEY") {
        return Ok(false);
    }
    if !table.primary_key.is_empty() {
        return refuse(parser, "a table can have only one primary key");
    }
    expect(parser, "PRIMARY KEY")?;
    table.primary_key = columns(parser)?;
    expect(parser, "NOT ENFORCED").map(|()| true)
}

fn column_kind(parser: &mut Parser<'_>, name: &Ident) -> Parsed<ColumnKind> {
    if eat(parser, "AS") {
        return Ok(ColumnKind::Computed(parser.parse_expr()?.into()));
    }
    let (ty, not_null) = (types::parse(parser)?, !eat(parser, "NULL") && eat(parser, "NOT NULL"));
    if !eat(parser, "METADATA") {
        return Ok(ColumnKind::Physical { ty, not_null });
    }
    let key = if eat(parser, "FROM") { string(parser)?.value } else { name.value.clone() };
    Ok(ColumnKind::Metadata { ty, key, is_virtual: eat(parser, "VIRTUAL") })
}
