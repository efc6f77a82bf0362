use serde::Serialize;

use super::walk::{self, Fault, Fields, Value};
use crate::dialect::{Dialect, TableName, join};
use crate::table::same_words;

/// A `CREATE TABLE` that holds records like this one. A field that is null here is taken for text.
pub(crate) fn create_table<T: Serialize>(
    record: &T,
    dialect: Dialect,
    table: &TableName,
    key: &[String],
) -> Result<String, Fault> {
    let mut sketch = Sketch { dialect, key, columns: Vec::new(), key_columns: Vec::new() };
    walk::fields(record, &mut sketch)?;
    let primary_key = (!sketch.key_columns.is_empty()).then(|| format!("PRIMARY KEY ({})", join(sketch.key_columns)));
    Ok(format!(
        "CREATE TABLE {} ({});",
        dialect.quote_table(table),
        join(sketch.columns.into_iter().chain(primary_key))
    ))
}

struct Sketch<'a> {
    dialect: Dialect,
    key: &'a [String],
    columns: Vec<String>,
    key_columns: Vec<String>,
}

impl Fields for Sketch<'_> {
    fn field<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<(), Fault> {
        let dialect = self.dialect;
        let in_key = self.key.iter().any(|key| same_words(key, name));
        let mut declared = dialect.either("JSON", "JSONB");
        let walked = walk::values(value, &mut |value| {
            declared = match value {
                Value::Bool(_) => "BOOLEAN",
                Value::Int(_) => "BIGINT",
                Value::Unsigned(_) => dialect.either("BIGINT UNSIGNED", "NUMERIC(20)"),
                Value::Wide(_) => "NUMERIC(39)",
                Value::Float(_) => "DOUBLE PRECISION",
                // MySQL indexes no unbounded text, and by default takes "a" and "A" for one key.
                Value::Text(_) | Value::Null if in_key => {
                    dialect.either("VARCHAR(255) COLLATE utf8mb4_0900_bin", "TEXT")
                }
                Value::Text(_) | Value::Null => dialect.either("MEDIUMTEXT", "TEXT"),
                Value::Bytes(_) => dialect.either(if in_key { "VARBINARY(255)" } else { "MEDIUMBLOB" }, "BYTEA"),
                Value::List => return Err(Fault::Nested),
            };
            Ok(())
        });
        self.columns.push(format!("{} {declared}", dialect.quote(name)));
        self.key_columns.extend(in_key.then(|| dialect.quote(name)));
        walked.or_else(|fault| if matches!(fault, Fault::Nested) { Ok(()) } else { Err(fault) })
    }
}
