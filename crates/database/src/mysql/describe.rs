//! A table's definition, from `information_schema`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use sluiceway_connector::{Error, MAX_RECORD_BYTES};

use crate::dialect::{Dialect, TableName};
use crate::session::Failure;
use crate::table::{Charset, Column, Fallback, Kind, Table, TextLimits};

const TABLE: &str = "SELECT table_schema, table_name, COALESCE(t.engine, 'a view'), \
        COALESCE(e.transactions = 'YES', 0), @@max_allowed_packet \
    FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine \
    WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?";

const COLUMNS: &str = "SELECT column_name, column_type, data_type, is_nullable = 'YES', column_default IS NOT NULL, \
        COALESCE(extra, ''), character_set_name, COALESCE(character_maximum_length, 0), \
        COALESCE(numeric_precision, datetime_precision, 0), numeric_scale \
    FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";

/// A part of an index that is an expression, or only the start of a column, has no name here.
const UNIQUE_INDEXES: &str = "SELECT index_name, IF(sub_part IS NULL, column_name, NULL) \
    FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND non_unique = 0";

/// The years 1000 to 9999.
const DATETIME: RangeInclusive<i64> = -30_610_224_000_000_000..=*Kind::CALENDAR.end();
const TIMESTAMP: RangeInclusive<i64> = 1_000_000..=i32::MAX as i64 * 1_000_000 + 999_999;

pub(super) async fn describe(connection: &mut Conn, name: &TableName) -> Result<Option<Table>, Failure> {
    let found: Option<(String, String, String, bool, usize)> =
        connection.exec_first(TABLE, (&name.schema, &name.name)).await?;
    let Some((schema, name, engine, transactional, max_packet)) = found else { return Ok(None) };
    if !transactional {
        return Err(Error::lasting(format_args!(
            "it is {engine}, which cannot roll back, so a crash could leave rows half written; use an InnoDB table"
        ))
        .into());
    }
    let columns = connection.exec_map(COLUMNS, (&schema, &name), column).await?;
    let parts: Vec<(String, Option<String>)> = connection.exec(UNIQUE_INDEXES, (&schema, &name)).await?;
    let mut indexes = BTreeMap::<_, Vec<_>>::new();
    parts.into_iter().for_each(|(index, column)| indexes.entry(index).or_default().push(column));
    Ok(Some(Table {
        dialect: Dialect::MySql,
        name: TableName { schema: Some(schema), name },
        columns,
        key_len: 0,
        unique_indexes: indexes.into_values().map(|parts| Option::from_iter(parts).unwrap_or_default()).collect(),
        // Half leaves room for the packet's own framing.
        max_bytes: MAX_RECORD_BYTES.min(max_packet / 2),
    }))
}

type ColumnRow = (String, String, String, bool, bool, String, Option<String>, usize, u32, Option<i32>);

fn column((name, declared, base, nullable, has_default, extra, charset, length, digits, scale): ColumnRow) -> Column {
    let unsigned = declared.contains(" unsigned");
    let step = Kind::step(digits);
    let kind = match (base.as_str(), scale) {
        ("tinyint", _) => Kind::integer(8, unsigned),
        ("smallint", _) => Kind::integer(16, unsigned),
        ("mediumint", _) => Kind::integer(24, unsigned),
        ("int", _) => Kind::integer(32, unsigned),
        ("bigint", _) => Kind::integer(64, unsigned),
        ("bit", _) => Kind::integer(digits, true),
        ("year", _) => Kind::Integer(1901..=2155),
        ("float" | "double", None) => Kind::Float { single: base == "float", finite: true, unsigned },
        // FLOAT(M,D) and DOUBLE(M,D) round to D places, and are exact only with few enough digits.
        ("decimal", Some(scale)) => Kind::Decimal { precision: digits as i32, scale, unsigned },
        ("float", Some(scale)) => Kind::Decimal { precision: digits.min(f32::DIGITS) as i32, scale, unsigned },
        ("double", Some(scale)) => Kind::Decimal { precision: digits.min(f64::DIGITS) as i32, scale, unsigned },
        ("char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext", _) => {
            Kind::Text(text_limits(&base, charset.as_deref().unwrap_or_default(), length))
        }
        ("binary", _) => Kind::Bytes(length..=length),
        ("varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob", _) => Kind::Bytes(0..=length),
        ("enum", _) => Kind::Enum(labels(&declared)),
        ("date", _) => Kind::Instant { range: DATETIME, step: Kind::DAY },
        ("datetime", _) => Kind::Instant { range: DATETIME, step },
        ("timestamp", _) => Kind::Instant { range: TIMESTAMP, step },
        ("time", _) => Kind::TimeOfDay { step },
        ("json", _) => Kind::Json { max_depth: 99, nul: true },
        _ => Kind::Unsupported,
    };
    let fallback = match extra {
        _ if extra.contains("auto_increment") => Fallback::Serial,
        _ if extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED") => Fallback::Computed,
        _ if has_default => Fallback::Default,
        _ => Fallback::Null,
    };
    // Text would be compared with a decimal as a double.
    let cast = scale.filter(|_| base == "decimal").map(|scale| format!("DECIMAL({digits}, {scale})"));
    Column { name, declared, cast, kind, nullable, fallback }
}

fn text_limits(base: &str, charset: &str, length: usize) -> TextLimits {
    TextLimits {
        chars: length,
        // The TEXT types count bytes, which can be foreseen only for UTF-8.
        bytes: if base.ends_with("text") && charset.starts_with("utf8") { length } else { usize::MAX },
        charset: match charset {
            "ascii" => Charset::Ascii,
            "latin1" => Charset::Windows1252,
            "utf8" | "utf8mb3" | "ucs2" => Charset::BasicPlane,
            _ => Charset::Any,
        },
        nul: true,
    }
}

/// The labels in `enum('a','it''s')`.
fn labels(declared: &str) -> Vec<String> {
    let mut labels = Vec::new();
    let mut letters = declared.chars().peekable();
    while letters.any(|letter| letter == '\'') {
        let mut label = String::new();
        while let Some(letter) = letters.next() {
            label.push(match letter {
                '\'' if letters.next_if_eq(&'\'').is_none() => break,
                '\\' => match letters.next() {
                    Some('0') => '\0',
                    Some('n') => '\n',
                    Some('r') => '\r',
                    _ => '\\',
                },
                _ => letter,
            });
        }
        labels.push(label);
    }
    labels
}
