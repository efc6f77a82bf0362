use std::fmt;

/// Which server it is, for the SQL that both share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    MySql,
    Postgres,
}

impl Dialect {
    /// Picks between what is said to MySQL and to PostgreSQL.
    pub(crate) fn either<T>(self, mysql: T, postgres: T) -> T {
        match self {
            Self::MySql => mysql,
            Self::Postgres => postgres,
        }
    }

    /// The URI scheme, which is also the Cargo feature.
    pub(crate) fn scheme(self) -> &'static str {
        self.either("mysql", "postgres")
    }

    pub(crate) fn quote(self, name: &str) -> String {
        let mark = self.either("`", "\"");
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    pub(crate) fn quote_all<'a>(self, names: impl IntoIterator<Item = &'a str>) -> String {
        join(names.into_iter().map(|name| self.quote(name)))
    }

    pub(crate) fn quote_table(self, table: &TableName) -> String {
        match &table.schema {
            Some(schema) => format!("{}.{}", self.quote(schema), self.quote(&table.name)),
            None => self.quote(&table.name),
        }
    }

    /// Stands for a statement's parameter. They count from 1, and must appear in order.
    pub(crate) fn parameter(self, number: usize) -> String {
        self.either("?".to_owned(), format!("${number}"))
    }
}

pub(crate) fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// `name` or `schema.name`.
#[derive(Clone, Debug)]
pub(crate) struct TableName {
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

impl From<&str> for TableName {
    fn from(text: &str) -> Self {
        match text.split_once('.') {
            Some((schema, name)) => Self { schema: Some(schema.to_owned()), name: name.to_owned() },
            None => Self { schema: None, name: text.to_owned() },
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}
