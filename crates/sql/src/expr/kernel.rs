//! Functions of one row's values, as DataFusion functions of arrays.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::datatypes::DataType;
use datafusion_common::DataFusionError;
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use super::arrays::{Builder, Reader, storage};
use super::{Typed, cast};
use crate::error::fail;
use crate::types::{Type, listed};
use crate::value::time::Zone;
use crate::value::{Fault, Value};
use crate::{Error, Result};

/// Makes a value from the arguments. One with bytes may borrow them from those, or from the empty buffer.
pub(crate) trait Kernel:
    for<'a> Fn(&[Value<'a>], &'a mut Vec<u8>) -> Result<Value<'a>, Fault> + Send + Sync + 'static
{
}

impl<F> Kernel for F where
    F: for<'a> Fn(&[Value<'a>], &'a mut Vec<u8>) -> Result<Value<'a>, Fault> + Send + Sync + 'static
{
}

/// A function or operator with its arguments, on its way to being an expression.
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) args: Vec<Typed>,
    pub(crate) zone: Zone,
    sees_nulls: bool,
    volatility: Volatility,
}

impl Call {
    pub(crate) fn new(name: &str, args: Vec<Typed>, zone: Zone) -> Self {
        Self { name: name.to_owned(), args, zone, sees_nulls: false, volatility: Volatility::Immutable }
    }

    /// The error for arguments of the wrong number or types.
    pub(crate) fn misfit(&self) -> Error {
        Error::new(format_args!("`{}` cannot take ({})", self.name, listed(self.args.iter().map(|arg| &arg.ty))))
    }

    /// Widens the arguments to these types. The optional ones may be left out.
    pub(crate) fn takes(mut self, required: &[Type], optional: &[Type]) -> Result<Self> {
        let wanted = || required.iter().chain(optional);
        if !(required.len()..=required.len() + optional.len()).contains(&self.args.len())
            || !self.args.iter().zip(wanted()).all(|(arg, ty)| cast::widens(&arg.ty, ty))
        {
            let optional = if optional.is_empty() { String::new() } else { format!(" [, {}]", listed(optional)) };
            fail!("{}; it takes ({}{optional})", self.misfit(), listed(required));
        }
        let args = self.args.drain(..).zip(wanted()).map(|(arg, ty)| cast::implicit(arg, ty, self.zone));
        Ok(Self { args: args.collect::<Result<_>>()?, ..self })
    }

    /// Widens at least so many arguments to one type.
    pub(crate) fn takes_many(self, least: usize, ty: &Type) -> Result<Self> {
        let types = vec![ty.clone(); self.args.len().max(least)];
        self.takes(&types, &[])
    }

    /// Widens the arguments to the type that they have in common, and returns that too.
    pub(crate) fn alike(self) -> Result<(Self, Type)> {
        let ty = self.args.iter().try_fold(Type::Null, |ty, arg| ty.common(&arg.ty)).ok_or_else(|| self.misfit())?;
        Ok((self.takes_many(1, &ty)?, ty))
    }

    pub(crate) fn ty(&self, nth: usize) -> Type {
        self.args.get(nth).map_or(Type::Null, |arg| arg.ty.clone())
    }

    /// An argument that must be the same for every row.
    pub(crate) fn constant(&self, nth: usize) -> Result<Value<'_>> {
        let value = self.args.get(nth).ok_or_else(|| self.misfit())?.constant();
        value.ok_or_else(|| Error::new(format_args!("argument {} of `{}` must be a constant", nth + 1, self.name)))
    }

    /// Adds an argument if only so many were given.
    pub(crate) fn or_default(mut self, given: usize, default: Typed) -> Self {
        self.args.extend((self.args.len() == given).then_some(default));
        self
    }

    /// Prepares a pattern: now if it is a constant, and otherwise for each row.
    pub(crate) fn pattern<T, C: Fn(&str) -> Result<T, Fault>>(&self, nth: usize, compile: C) -> Result<Pattern<T, C>> {
        let constant = self.args[nth].constant().filter(|value| !value.is_null());
        Ok(Pattern { ready: constant.map(|text| compile(text.text())).transpose().map_err(Error::new)?, compile })
    }

    /// Otherwise a null argument makes the result null.
    pub(crate) fn seeing_nulls(self) -> Self {
        Self { sees_nulls: true, ..self }
    }

    /// For a function whose result may differ each time.
    pub(crate) fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    /// Keeps it a call even if its arguments are constants, so that the call around it can recognize it.
    pub(crate) fn unfolded(self) -> Self {
        Self { volatility: Volatility::Stable, ..self }
    }

    /// The expression, or its value if that is known already.
    pub(crate) fn gives(
        self,
        ty: Type,
        kernel: impl for<'a> Fn(&[Value<'a>], &'a mut Vec<u8>) -> Result<Value<'a>, Fault> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.finish(ty, Box::new(kernel))
    }

    fn finish(self, ty: Type, kernel: Box<dyn Kernel>) -> Result<Typed> {
        let function = Function {
            identity: (self.name, self.args.iter().map(|arg| arg.ty.clone()).collect(), ty.clone()),
            signature: Signature::user_defined(self.volatility),
            sees_nulls: self.sees_nulls,
            kernel,
        };
        let constants: Option<Vec<_>> = self.args.iter().map(Typed::constant).collect();
        // One that fails may be in a branch that no row takes.
        if let Some(args) = constants.filter(|_| self.volatility == Volatility::Immutable)
            && let Ok(value) = function.apply(&args, &mut Vec::new())
        {
            return Ok(Typed::literal(value, ty));
        }
        let args = self.args.into_iter().map(|arg| arg.expr).collect();
        Ok(Typed { expr: ScalarUDF::from(function).call(args), ty })
    }
}

pub(crate) struct Pattern<T, C> {
    ready: Option<T>,
    compile: C,
}

impl<T: Clone, C: Fn(&str) -> Result<T, Fault>> Pattern<T, C> {
    #[inline]
    pub(crate) fn get(&self, text: Value<'_>) -> Result<Cow<'_, T>, Fault> {
        self.ready.as_ref().map_or_else(|| (self.compile)(text.text()).map(Cow::Owned), |it| Ok(Cow::Borrowed(it)))
    }
}

struct Function {
    /// Its name, and the types of its arguments and result.
    identity: (String, Vec<Type>, Type),
    signature: Signature,
    sees_nulls: bool,
    kernel: Box<dyn Kernel>,
}

impl Function {
    #[inline]
    fn apply<'a>(&self, args: &[Value<'a>], buffer: &'a mut Vec<u8>) -> Result<Value<'a>, Fault> {
        buffer.clear();
        if self.sees_nulls || !args.iter().any(|arg| arg.is_null()) {
            (self.kernel)(args, buffer)
        } else {
            Ok(Value::Null)
        }
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.identity.0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(storage(&self.identity.2))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        let readers: Vec<_> = call.args.iter().map(Reader::of).collect();
        let mut results = Builder::new(call.return_field.data_type(), call.number_rows);
        let (mut args, mut buffer) = (vec![Value::Null; readers.len()], Vec::new());
        let failed = |fault| DataFusionError::Execution(format!("`{}`: {fault}", self.name()));
        for row in 0..call.number_rows {
            args.iter_mut().zip(&readers).for_each(|(arg, reader)| *arg = reader.get(row));
            results.push(self.apply(&args, &mut buffer).map_err(failed)?)?;
        }
        results.finish().map(ColumnarValue::Array)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(f)
    }
}
