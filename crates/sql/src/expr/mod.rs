//! Expressions: DataFusion's, with a Flink type beside each.
//!
//! Logic, `CASE` and most comparisons are DataFusion's own. Whatever Flink does differently is a `kernel`. Arrow sees
//! only how values are stored (`arrays`), and a `Program` runs expressions over batches of rows.

mod arrays;
pub(crate) mod cast;
mod kernel;
pub(crate) mod operators;
mod program;

use std::fmt;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::Expr;

pub(crate) use self::arrays::storage;
pub(crate) use self::kernel::Call;
pub(crate) use self::program::Program;
use crate::Result;
use crate::error::fail;
use crate::types::{Type, listed};
use crate::value::Value;

/// The most parts in an expression that must be written out twice, which nesting would otherwise double without end.
const MAX_REPEATED: usize = 2000;

/// The function that gives its argument, and fails on a null.
pub(crate) const NOT_NULL: &str = "NOT NULL";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Typed {
    pub(crate) expr: Expr,
    pub(crate) ty: Type,
}

impl Typed {
    pub(crate) fn literal(value: Value<'_>, ty: Type) -> Self {
        Self { expr: Expr::Literal(arrays::scalar(value, &ty), None), ty }
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::literal(Value::of_text(text), Type::Text)
    }

    pub(crate) fn null(ty: Type) -> Self {
        Self::literal(Value::Null, ty)
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self { expr, ty: Type::Boolean }
    }

    /// Its value, if that is the same for every row.
    pub(crate) fn constant(&self) -> Option<Value<'_>> {
        if let Expr::Literal(scalar, _) = &self.expr { Some(arrays::value(scalar)) } else { None }
    }

    /// A copy for another place in the same expression.
    pub(crate) fn repeated(&self) -> Result<Self> {
        let mut parts = 0;
        self.expr.apply(|_| {
            parts += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if parts > MAX_REPEATED {
            fail!("the expression is too large; give a part of it a name in a subquery");
        }
        Ok(self.clone())
    }
}

/// A column of a plan. Its `id` is its name and a number that no other column has, so plans need no qualifiers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub(crate) struct Field {
    pub(crate) id: String,
    pub(crate) ty: Type,
}

impl Field {
    pub(crate) fn name(&self) -> &str {
        name_in(&self.id)
    }

    pub(crate) fn expr(&self) -> Expr {
        Expr::Column(Column::new_unqualified(&self.id))
    }

    pub(crate) fn typed(&self) -> Typed {
        Typed { expr: self.expr(), ty: self.ty.clone() }
    }

    pub(crate) fn arrow(&self) -> arrow::datatypes::Field {
        arrow::datatypes::Field::new(&self.id, storage(&self.ty), true)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name(), self.ty)
    }
}

pub(crate) fn name_in(id: &str) -> &str {
    id.rsplit_once('#').map_or(id, |(name, _)| name)
}

/// The column that an expression merely names.
pub(crate) fn column_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column(column) => Some(&column.name),
        Expr::Alias(alias) => column_of(&alias.expr),
        _ => None,
    }
}

/// As `EXPLAIN` and checkpoints spell it.
pub(crate) fn show(expr: &Expr) -> String {
    let operand =
        |expr: &Expr| if matches!(expr, Expr::BinaryExpr(_)) { format!("({})", show(expr)) } else { show(expr) };
    match expr {
        Expr::Column(column) => name_in(&column.name).to_owned(),
        Expr::Alias(alias) => show(&alias.expr),
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => format!("'{text}'"),
        Expr::Literal(ScalarValue::Binary(Some(_)), _) => "[…]".to_owned(),
        Expr::Literal(scalar, _) => scalar.to_string(),
        Expr::BinaryExpr(binary) => format!("{} {} {}", operand(&binary.left), binary.op, operand(&binary.right)),
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            (sign, [left, right]) if !sign.starts_with(char::is_alphabetic) => {
                format!("({} {sign} {})", operand(left), operand(right))
            }
            (name, args) => format!("{name}({})", listed(args.iter().map(show))),
        },
        _ => {
            let spelled = |part: Expr| Ok(Transformed::yes(Expr::Column(Column::new_unqualified(show(&part)))));
            expr.clone().map_children(spelled).map(|shown| shown.data.to_string()).unwrap_or_default()
        }
    }
}
