//! A table's definition, from the catalog.

use sluiceway_connector::{Error, MAX_RECORD_BYTES};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use crate::dialect::{Dialect, TableName};
use crate::session::Failure;
use crate::table::{Charset, Column, Fallback, Kind, Table, TextLimits};

/// A table that was created without quotes has its name in lower case.
const TABLE: &str = "SELECT c.oid, nspname::text, relname::text, relkind IN ('r', 'p') AND relpersistence = 'p', \
        current_setting('server_encoding') \
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE c.oid = COALESCE(to_regclass($1), to_regclass(lower($1)))";

/// `layers` goes down through domains and arrays to the type of a single value.
const COLUMNS: &str = "WITH RECURSIVE layers AS ( \
        SELECT attnum, atttypid AS type, atttypmod AS modifier, attnotnull AS not_null, atthasdef AS has_default, \
            0 AS arrays, 0 AS depth \
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped \
      UNION ALL \
        SELECT attnum, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, GREATEST(modifier, typtypmod), \
            not_null OR (typnotnull AND arrays = 0), has_default OR (typdefault IS NOT NULL AND arrays = 0), \
            arrays + (typtype <> 'd')::int, depth + 1 \
        FROM layers JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A') \
    SELECT DISTINCT ON (attnum) attname::text AS name, format_type(atttypid, atttypmod) AS declared, \
        format_type(type, -1) AS bare, typname::text AS base, modifier, arrays, not_null, has_default, \
        attgenerated <> '' AS computed, \
        attidentity <> '' OR pg_get_serial_sequence($1::regclass::text, attname) IS NOT NULL AS serial, \
        CASE typtype WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = type) END AS labels \
    FROM layers JOIN pg_attribute USING (attnum) JOIN pg_type t ON t.oid = type \
    WHERE attrelid = $1 ORDER BY attnum, depth DESC";

/// Only those that `ON CONFLICT` can use.
const UNIQUE_INDEXES: &str = "SELECT ARRAY(SELECT attname::text FROM pg_attribute \
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) \
    FROM pg_index \
    WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL";

pub(super) async fn describe(client: &Client, name: &TableName) -> Result<Option<Table>, Failure> {
    let quoted = Dialect::Postgres.quote_table(name);
    let Some(table) = client.query_typed(TABLE, &[(&quoted, Type::TEXT)]).await?.pop() else { return Ok(None) };
    if !table.try_get::<_, bool>(3)? {
        let cause = "it is a view, or a foreign or unlogged table, so a crash could lose rows; use an ordinary table";
        return Err(Error::lasting(cause).into());
    }
    let charset = if table.try_get::<_, &str>(4)? == "LATIN1" { Charset::Latin1 } else { Charset::Any };
    let oid: u32 = table.try_get(0)?;
    let columns = client.query_typed(COLUMNS, &[(&oid, Type::OID)]).await?;
    let indexes = client.query_typed(UNIQUE_INDEXES, &[(&oid, Type::OID)]).await?;
    Ok(Some(Table {
        dialect: Dialect::Postgres,
        name: TableName { schema: table.try_get(1)?, name: table.try_get(2)? },
        columns: columns.iter().map(|row| column(row, charset)).collect::<Result<_, _>>()?,
        key_len: 0,
        unique_indexes: indexes.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?,
        max_bytes: MAX_RECORD_BYTES,
    }))
}

fn column(row: &Row, charset: Charset) -> Result<Column, tokio_postgres::Error> {
    let flag = |name| row.try_get::<_, bool>(name);
    let single = match row.try_get("labels")? {
        Some(labels) => Kind::Enum(labels),
        None => kind(row.try_get("base")?, row.try_get("modifier")?, charset),
    };
    // With no length or scale, because an explicit cast cuts a value where an assignment would refuse it.
    let bare: String = row.try_get("bare")?;
    let (kind, cast) = match (row.try_get("arrays")?, single) {
        (0, single) => (single, bare),
        (_, Kind::Bytes(_) | Kind::Json { .. } | Kind::Unsupported) | (2.., _) => (Kind::Unsupported, bare),
        (_, element) => (Kind::Array(Box::new(element)), bare + "[]"),
    };
    let fallback = match (flag("computed")?, flag("serial")?, flag("has_default")?) {
        (true, ..) => Fallback::Computed,
        (_, true, _) => Fallback::Serial,
        (_, _, true) => Fallback::Default,
        _ => Fallback::Null,
    };
    let (name, declared) = (row.try_get("name")?, row.try_get("declared")?);
    Ok(Column { name, declared, cast: Some(cast), kind, nullable: !flag("not_null")?, fallback })
}

/// `modifier` packs what is in the type's parentheses, or is -1.
fn kind(base: &str, modifier: i32, charset: Charset) -> Kind {
    let text = TextLimits { chars: usize::MAX, bytes: usize::MAX, charset, nul: false };
    let step = Kind::step(modifier.try_into().unwrap_or(6));
    let packed = modifier - 4;
    match base {
        "bool" => Kind::Bool,
        "int2" => Kind::integer(16, false),
        "int4" => Kind::integer(32, false),
        "int8" => Kind::integer(64, false),
        "float4" | "float8" => Kind::Float { single: base == "float4", finite: false, unsigned: false },
        "numeric" if modifier < 0 => Kind::Decimal { precision: 131_072 + 16_383, scale: 16_383, unsigned: false },
        // The scale is a signed number of 11 bits.
        "numeric" => Kind::Decimal { precision: packed >> 16, scale: (packed << 21) >> 21, unsigned: false },
        "varchar" | "bpchar" => Kind::Text(TextLimits { chars: packed.try_into().unwrap_or(usize::MAX), ..text }),
        "bytea" => Kind::Bytes(0..=usize::MAX),
        "uuid" => Kind::Uuid,
        "date" => Kind::Instant { range: Kind::CALENDAR, step: Kind::DAY },
        "timestamp" | "timestamptz" => Kind::Instant { range: Kind::CALENDAR, step },
        "time" => Kind::TimeOfDay { step },
        "json" | "jsonb" => Kind::Json { max_depth: 1000, nul: base == "json" },
        "money" | "name" | "char" | "interval" | "timetz" => Kind::Unsupported,
        // Text, and types such as `inet` that the server reads from text and refuses rather than alters.
        _ => Kind::Text(text),
    }
}
