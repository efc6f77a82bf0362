//! One column, whose value is the whole record.

use sluiceway::connector::Cause;

use super::{Codec, Columns, utf8};
use crate::Result;
use crate::connectors::Options;
use crate::error::fail;
use crate::types::Type;
use crate::value::{Op, Row, Value, text};

pub(super) struct Raw {
    ty: Type,
    /// Of a number, in bytes.
    size: Option<usize>,
    big_endian: bool,
}

impl Raw {
    pub(super) fn from_options(options: &Options, columns: Columns) -> Result<Self> {
        options.choice("charset", &[("UTF-8", ())])?;
        let big_endian =
            options.choice("endianness", &[("big-endian", true), ("little-endian", false)])?.unwrap_or(true);
        let size = match columns[..] {
            [(_, Type::Text | Type::Bytes)] => None,
            [(_, Type::Boolean)] => Some(1),
            [(_, Type::Integer(bits))] => Some(usize::from(bits / 8)),
            [(_, Type::Float)] => Some(4),
            [(_, Type::Double)] => Some(8),
            _ => fail!("the format `raw` takes one column: text, bytes, a boolean, an integer or a float"),
        };
        Ok(Self { ty: columns[0].1.clone(), size, big_endian })
    }

    /// How far each of a number's bytes is shifted.
    fn shifts(&self, size: usize) -> impl Iterator<Item = usize> {
        (0..size).map(move |nth| 8 * if self.big_endian { size - 1 - nth } else { nth })
    }
}

impl Codec for Raw {
    fn decode(&self, bytes: &[u8], wanted: &[bool], out: &mut Vec<u8>) -> Result<bool, Cause> {
        let bits =
            || bytes.iter().zip(self.shifts(bytes.len())).map(|(&byte, shift)| u64::from(byte) << shift).sum::<u64>();
        let value = match (&self.ty, self.size) {
            (ty, Some(size)) if size != bytes.len() => {
                return Err(format!("{ty} takes {size} bytes, not {}", bytes.len()).into());
            }
            (Type::Text, _) => Value::of_text(utf8(bytes)?),
            (Type::Boolean, _) => Value::Bool(bits() != 0),
            (&Type::Integer(width), _) => Value::Int(text::wrap(bits() as i64, width)),
            (Type::Float, _) => Value::Float(f32::from_bits(bits() as u32).into()),
            (Type::Double, _) => Value::Float(f64::from_bits(bits())),
            _ => Value::Bytes(bytes),
        };
        wanted[0].then(|| value.write(out));
        Ok(true)
    }

    fn encode(&self, _: Op, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        let bits = match row.get(0) {
            Value::Bool(truth) => truth.into(),
            Value::Int(number) => number as u64,
            Value::Float(number) if self.ty == Type::Float => (number as f32).to_bits().into(),
            Value::Float(number) => number.to_bits(),
            other => {
                out.extend_from_slice(other.bytes());
                return Ok(());
            }
        };
        out.extend(self.shifts(self.size.unwrap_or(0)).map(|shift| (bits >> shift) as u8));
        Ok(())
    }
}
