//! What a script has declared: tables, views, functions and settings.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use datafusion_expr::Expr;

use crate::Result;
use crate::bind::Relation;
use crate::connectors::Connector;
use crate::expr::{Call, Field, Typed};
use crate::syntax::TableDef;
use crate::types::Type;
use crate::value::time::Zone;

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) names: Names,
    pub(crate) entries: BTreeMap<String, Entry>,
    /// By name in upper case.
    pub(crate) functions: BTreeMap<String, UserFunction>,
    pub(crate) config: Config,
}

pub(crate) type UserFunction = Arc<dyn Fn(Call) -> Result<Typed> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Entry {
    Table(TableRef),
    View(Relation),
}

/// The settings that can change a result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Config {
    pub(crate) zone: Zone,
    /// How long a key's state is kept after its last row.
    pub(crate) ttl: Option<Duration>,
    /// Whether a table's changes may come twice, so that they count only as upserts.
    pub(crate) changes_repeat: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { zone: Zone::UTC, ttl: None, changes_repeat: false }
    }
}

/// Numbers every column, and remembers the types that Arrow's schemas leave out.
#[derive(Default)]
pub(crate) struct Names(Vec<Type>);

impl Names {
    pub(crate) fn fresh(&mut self, name: &str, ty: Type) -> Field {
        self.0.push(ty.clone());
        Field { id: format!("{name}#{}", self.0.len() - 1), ty }
    }

    pub(crate) fn find(&self, id: &str) -> Field {
        let ty = id.rsplit_once('#').and_then(|(_, number)| self.0.get(number.parse::<usize>().ok()?));
        Field { id: id.to_owned(), ty: ty.expect("every column of a plan is from `fresh`").clone() }
    }
}

pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) watermark: Option<Watermark>,
    pub(crate) primary_key: Vec<usize>,
    /// A table that only serves `LIKE` has none, and neither has one whose rows the program gives.
    pub(crate) connector: Option<Box<dyn Connector>>,
    pub(crate) definition: TableDef,
}

pub(crate) struct TableColumn {
    pub(crate) field: Field,
    pub(crate) origin: Origin,
}

pub(crate) enum Origin {
    Physical { not_null: bool },
    Metadata { key: String, is_virtual: bool },
    Computed(Expr),
}

#[derive(Clone, Copy)]
pub(crate) struct Watermark {
    pub(crate) column: usize,
    /// It has none if the records come with times and watermarks of their own.
    pub(crate) delay: Option<Duration>,
}

impl Table {
    pub(crate) fn connector(&self) -> Result<&dyn Connector> {
        let missing = || crate::Error::new(format_args!("`{}` needs the option 'connector'", self.name));
        self.connector.as_deref().ok_or_else(|| missing().at(self.definition.name.span))
    }

    /// The columns that its format holds, with their positions.
    pub(crate) fn physical(&self) -> impl Iterator<Item = (usize, &Field)> {
        let columns = self.columns.iter().enumerate();
        columns
            .filter(|(_, column)| matches!(column.origin, Origin::Physical { .. }))
            .map(|(nth, column)| (nth, &column.field))
    }

    /// The key and the column of each piece of metadata.
    pub(crate) fn metadata(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.columns.iter().filter_map(|column| match &column.origin {
            Origin::Metadata { key, .. } => Some((&**key, &column.field)),
            _ => None,
        })
    }
}

/// A table, equal only to itself.
#[derive(Clone)]
pub(crate) struct TableRef(pub(crate) Arc<Table>);

impl Deref for TableRef {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.0
    }
}

impl PartialEq for TableRef {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for TableRef {}

impl Hash for TableRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
